#include "cuda/wrappers.h"

#include <string.h>

#include "core/slice.h"
#include "cuda/admission.h"
#include "cuda/obstacles.h"
#include "cuda/parked_events.h"
#include "interpose/symbols.h"

/* Several times what the driver has. */
#define MOST_WRAPPERS 2048
#define WRAPPER_SIZE 32
#define TEXT_OF(number) #number
#define AS_TEXT(number) TEXT_OF(number)

/* Each wrapper puts its index where a third floating-point argument would go, which no call has,
 * and jumps to `wrapped_call`. */
#if defined(__x86_64__)
#define ONE_WRAPPER "endbr64\n mov $wrapper_index, %eax\n movq %rax, %xmm2\n jmp wrapped_call\n"
#else
#define ONE_WRAPPER "hint 34\n mov x16, wrapper_index\n fmov d2, x16\n b wrapped_call\n"
#endif

__asm__(".pushsection .text\n .balign " AS_TEXT(WRAPPER_SIZE) "\n"
        ".globl first_wrapper\n .hidden first_wrapper\n first_wrapper:\n .set wrapper_index, 0\n"
        ".rept " AS_TEXT(MOST_WRAPPERS) "\n" ONE_WRAPPER ".balign " AS_TEXT(WRAPPER_SIZE) "\n"
        ".set wrapper_index, wrapper_index + 1\n .endr\n .popsection\n");
extern INTERNAL char first_wrapper[];

/* No call has more arguments than this, counting a structure passed by value as its words. Those
 * that a call lacks are whatever lies in the registers and on the stack, and go unread. */
#define ARGUMENTS                                                                                  \
    WORDS_9, uintptr_t a10, uintptr_t a11, uintptr_t a12, uintptr_t a13, uintptr_t a14,            \
        uintptr_t a15, uintptr_t a16, double f1, double f2
#define PASSED a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, f1, f2

enum treatment {
    WAKES_IT,
    SHARES_MEMORY, /* It wakes the process, which then cannot park again. */
    GIVES_BACK,
    MAKES_EVENT,
    INSISTS, /* Destructors make it, and it can be neither answered nor put off. */
    NEEDS_NO_CARD, /* It has a stand-in, or the driver answers it while locked. */
};

static struct wrapped {
    CUresult (*function)(ARGUMENTS);
    enum treatment treatment;
    stand_in *stand_in;
} wrapped[MOST_WRAPPERS];
static size_t wrapped_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Each is the start of the names that it covers. */
static const char *const sharing[] = {
    "cuIpcGet", "cuIpcOpen", "cuMemExport", "cuMemImport", "cuMemPoolExport", "cuMemPoolImport",
    "cuMemGetHandleForAddressRange", "cuImportExternal", "cuMulticast", "cuLogicalEndpoint",
    "cuGraphics", "cuGL", "cuEGL", "cuVDPAU", NULL,
};
static const char *const giving_back[] = {
    "cuMemFreeHost", "cuMemAddressFree", "cuGraphDestroy", "cuTexObjectDestroy", "cuTexRefDestroy",
    "cuSurfObjectDestroy", "cuUserObjectRelease", NULL,
};
static const char *const needing_no_card[] = {
    "cuGetError", "cuDriverGetVersion", "cuGetExportTable", "cuCheckpoint",
    "cuThreadExchangeStreamCaptureMode", NULL,
};

static bool is_among(const char *name, const char *const starts[])
{
    for (; *starts; starts++) {
        if (strncmp(name, *starts, strlen(*starts)) == 0)
            return true;
    }
    return false;
}

static stand_in *find_stand_in(const char *name, const struct named_stand_in *each)
{
    for (; each->name; each++) {
        size_t length = strlen(each->name);
        if (strncmp(name, each->name, each->name[length - 1] == '*' ? length - 1 : length + 1) == 0)
            break;
    }
    return each->function;
}

static stand_in *stand_in_for(const char *name)
{
    stand_in *found = find_stand_in(name, parked_stand_ins);
    return found ? found : find_stand_in(name, parked_event_stand_ins);
}

static enum treatment treatment_of(const char *name)
{
    if (strcmp(name, "cuEventCreate") == 0)
        return MAKES_EVENT;
    /* Its caller goes on to free the memory, so it cannot be put off. */
    if (strcmp(name, "cuMemHostUnregister") == 0)
        return INSISTS;
    if (is_among(name, sharing))
        return SHARES_MEMORY;
    /* What is done to a graph's node may not wait, since the graph is still in use. */
    if (is_among(name, giving_back) && !strstr(name, "Node"))
        return GIVES_BACK;
    return is_among(name, needing_no_card) || stand_in_for(name) ? NEEDS_NO_CARD : WAKES_IT;
}

typedef CUresult two_word_call(uintptr_t, uintptr_t);

/* The calls of a process that has lost its GPU state never reach the driver again. Its destructors
 * must succeed all the same, so that the user can save what is on the CPU. */
static CUresult wake_and_call(const struct wrapped *call, bool may_fail, uintptr_t first,
                              uintptr_t second)
{
    static _Atomic uintptr_t events_when_lost;
    enum verdict verdict = admission_wake(may_fail);
    if (verdict == ADMITTED)
        return ((two_word_call *)(void *)call->function)(first, second);
    if (verdict == LOST && call->treatment == MAKES_EVENT)
        *(uintptr_t *)first = ++events_when_lost;
    return verdict == LOST ? CUDA_SUCCESS : admission_result(verdict);
}

/* For GIVES_BACK, MAKES_EVENT and INSISTS, none of which has more than two arguments. */
static COLD CUresult call_when_parked(const struct wrapped *call, uintptr_t first, uintptr_t second)
{
    if (call->treatment == GIVES_BACK)
        return parked_postpone(call->function, first, second);
    CUresult result = CUDA_ERROR_NOT_READY;
    if (call->treatment == MAKES_EVENT)
        result = parked_event_create((CUevent *)first, (unsigned)second);
    if (result != CUDA_ERROR_NOT_READY)
        return result;
    /* No destructor makes an event for another process. */
    bool may_fail = call->treatment == MAKES_EVENT && (unsigned)second >= CU_EVENT_INTERPROCESS;
    return wake_and_call(call, may_fail, first, second);
}

__attribute__((used)) INTERNAL CUresult wrapped_call(ARGUMENTS, double index_bits)
{
    uint64_t index;
    memcpy(&index, &index_bits, sizeof index);
    const struct wrapped *call = &wrapped[index];
    DECLARE_CALLER;
    PASS_GATE(call->treatment <= SHARES_MEMORY ? USES_CARD : SPARES_CARD,
              call->treatment != NEEDS_NO_CARD ? call_when_parked(call, a1, a2)
              : call->stand_in                 ? call->stand_in(a1, a2, a3)
                                               : call->function(PASSED))
    CUresult result = call->function(PASSED);
    if (unlikely(call->treatment == SHARES_MEMORY) && result == CUDA_SUCCESS)
        obstacle = SHARED_MEMORY;
    return result;
}

static void *find_or_add(void *function, const char *name)
{
    pthread_mutex_lock(&lock);
    size_t index = 0;
    while (index < wrapped_count && wrapped[index].function != function)
        index++;
    if (index == wrapped_count && name && index < MOST_WRAPPERS)
        wrapped[wrapped_count++] =
            (struct wrapped){function, treatment_of(name), stand_in_for(name)};
    bool found = index < wrapped_count;
    pthread_mutex_unlock(&lock);
    if (!found && name)
        obstacle = UNGATED_CALL;
    return found ? first_wrapper + index * WRAPPER_SIZE : function;
}

static void *wrap_unless_hooked(const char *name, void *function)
{
    bool is_call = name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z';
    return is_call && !driver_is_hooked(name) ? find_or_add(function, name) : function;
}

static void *wrapper_if_any(void *function) { return find_or_add(function, NULL); }

/* Threads may race here and all do the same work, as in driver_bind. */
void wrappers_install(void)
{
    static atomic_bool installed;
    if (installed || !driver_bind(CUDA, NULL) || !slice_is_on_demand())
        return;
    symbols_redirect(driver_bind(CUDA, NULL), wrap_unless_hooked);
    symbols_rebind((void *)real.cuInit, wrapper_if_any);
    installed = true;
}

void *wrapper_for(void *function, const char *name)
{
    wrappers_install();
    uintptr_t offset = (uintptr_t)function - (uintptr_t)first_wrapper;
    bool is_wrapper = offset < MOST_WRAPPERS * WRAPPER_SIZE;
    return slice_is_on_demand() && !is_wrapper ? find_or_add(function, name) : function;
}
