/* core/checkpoint.h for CUDA. A process may checkpoint itself with no privilege. */
#include <string.h>

#include "core/checkpoint.h"
#include "core/slice.h"
#include "cuda/context_list.h"
#include "cuda/obstacles.h"
#include "cuda/parked_events.h"
#include "interpose/symbols.h"

static bool restore_ran_out_of_memory;

enum checkpoint_state checkpoint_state(void)
{
    CUprocessState state;
    /* After that the driver refuses every restore, whichever state it names. */
    if (restore_ran_out_of_memory || REAL(cuCheckpointProcessGetState, getpid(), &state))
        return PROCESS_FAILED;
    return state == CU_PROCESS_STATE_RUNNING        ? PROCESS_RUNNING
           : state == CU_PROCESS_STATE_LOCKED       ? PROCESS_LOCKED
           : state == CU_PROCESS_STATE_CHECKPOINTED ? PROCESS_SAVED
                                                    : PROCESS_FAILED;
}

static const char *obstacle_of_card(void)
{
    if (!real.cuCheckpointProcessLock || !real.cuCheckpointProcessCheckpoint ||
        !real.cuCheckpointProcessRestore || !real.cuCheckpointProcessUnlock ||
        !real.cuCheckpointProcessGetState)
        return "this driver has no checkpoint calls";
    char name[256] = "";
    int under_mps = 0;
    REAL(cuDeviceGetName, name, sizeof name - 1, own_device);
    REAL(cuDeviceGetAttribute, &under_mps, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, own_device);
    if (strncmp(slice.limits.card, "MIG-", 4) == 0 || strstr(name, " MIG "))
        return "its card is a MIG partition";
    return under_mps ? "it runs under MPS" : NULL;
}

const char *checkpoint_obstacle(void)
{
    static bool asked;
    static const char *of_card;
    if (!asked)
        of_card = obstacle_of_card();
    asked = true;
    return of_card ? of_card : obstacle;
}

unsigned checkpoint_lock(int64_t within_ns, bool *timed_out)
{
    parked_remember();
    for (struct context *context = &primary; context; context = context->next) {
        bool is_primary = context == &primary;
        if (context->live)
            parked_events_make_spares(is_primary ? primary_handle : context->handle, is_primary);
    }
    CUcheckpointLockArgs arguments = {.timeoutMs = (unsigned)(within_ns / MILLISECOND) + 1};
    int64_t began_at = now_ns();
    CUresult result = REAL(cuCheckpointProcessLock, getpid(), &arguments);
    *timed_out = result == CUDA_ERROR_NOT_READY || (result && now_ns() >= began_at + within_ns);
    return result;
}

unsigned checkpoint_save(void) { return REAL(cuCheckpointProcessCheckpoint, getpid(), NULL); }

unsigned checkpoint_restore(void)
{
    CUresult result = REAL(cuCheckpointProcessRestore, getpid(), NULL);
    restore_ran_out_of_memory = result == CUDA_ERROR_OUT_OF_MEMORY;
    return result;
}

unsigned checkpoint_unlock(void) { return REAL(cuCheckpointProcessUnlock, getpid(), NULL); }

void checkpoint_catch_up(void)
{
    /* Events come first, while their streams and contexts still exist. */
    parked_events_catch_up();
    parked_make_postponed_calls();
}

void checkpoint_driver_code(uintptr_t *from, uintptr_t *until)
{
    symbols_segment_of((void *)real.cuInit, from, until);
}
