#include "cuda/admission.h"

_Atomic enum mode mode;

CUresult admission_result(enum verdict verdict)
{
    switch (verdict) {
    case ADMITTED:
        return CUDA_SUCCESS;
    case NO_ROOM:
        return CUDA_ERROR_OUT_OF_MEMORY;
    case LOST:
        return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    case EXITING:
        return CUDA_ERROR_DEINITIALIZED;
    default:
        /* What a card in exclusive mode gives while another process has it, so callers expect it to
         * pass. For want of memory, PyTorch would empty its cache and wait a second time. */
        return CUDA_ERROR_DEVICE_UNAVAILABLE;
    }
}

static enum verdict catch_up_if_admitted(enum verdict verdict)
{
    if (verdict == ADMITTED && this_caller->behind && this_caller->depth == 1)
        parked_catch_up_thread();
    return verdict;
}

COLD enum verdict admission_ask(enum call_kind kind)
{
    return catch_up_if_admitted(attach_admit(kind));
}

COLD enum verdict admission_wake(bool may_fail)
{
    return catch_up_if_admitted(may_fail ? attach_admit(USES_CARD) : attach_insist());
}
