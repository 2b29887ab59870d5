#include "core/blocked.h"

#include <dirent.h>
#include <execinfo.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Ignored by default, so one that comes late does no harm. */
#define TRACE_SIGNAL SIGURG
#define TRACE_PATIENCE_NS (250 * MILLISECOND)
#define STACK_WORDS 128
#define MOST_FRAMES 64
/* Below the first function of one of the driver's own threads: start_thread and clone. */
#define THREAD_START_FRAMES 2

static uintptr_t code_from, code_until;
static _Atomic pid_t traced_thread;
static _Atomic uint32_t finding;
enum { UNKNOWN, ELSEWHERE, IN_DRIVER };

/* Stacks that have been traced, and need not be again while they stay as they are. */
static uint64_t cleared[256];
static unsigned cleared_count;

static bool is_drivers(uintptr_t address) { return address >= code_from && address < code_until; }

void blocked_prepare(void) { backtrace((void *[1]){NULL}, 1); }

static void trace_self(int number)
{
    (void)number;
    if (syscall(SYS_gettid) != traced_thread)
        return;
    void *frames[MOST_FRAMES];
    int count = backtrace(frames, MOST_FRAMES), outermost = count - 1;
    while (outermost >= 0 && !is_drivers((uintptr_t)frames[outermost]))
        outermost--;
    bool called_in = outermost >= 0 && count - 1 - outermost > THREAD_START_FRAMES;
    finding = called_in ? IN_DRIVER : ELSEWHERE;
    futex_wake_all(&finding);
}

/* A thread that takes no signal, such as the library's own, cannot be traced. */
static bool takes_the_signal(pid_t thread)
{
    char line[256];
    snprintf(line, sizeof line, "/proc/self/task/%d/status", (int)thread);
    FILE *file = fopen(line, "re");
    unsigned long long masked = ~0ULL;
    while (file && fgets(line, sizeof line, file) && sscanf(line, "SigBlk: %llx", &masked) != 1) {
    }
    if (file)
        fclose(file);
    return !(masked >> (TRACE_SIGNAL - 1) & 1);
}

static unsigned trace(pid_t thread)
{
    struct sigaction theirs, ours = {.sa_handler = trace_self, .sa_flags = SA_RESTART};
    if (!takes_the_signal(thread) || sigaction(TRACE_SIGNAL, NULL, &theirs) ||
        theirs.sa_handler != SIG_DFL)
        return UNKNOWN;
    finding = UNKNOWN;
    traced_thread = thread;
    sigaction(TRACE_SIGNAL, &ours, NULL);
    if (syscall(SYS_tgkill, getpid(), thread, TRACE_SIGNAL) == 0)
        futex_wait(&finding, UNKNOWN, TRACE_PATIENCE_NS);
    traced_thread = 0;
    sigaction(TRACE_SIGNAL, &theirs, NULL);
    return finding;
}

/* The end of a sleeping thread's stack, or 0. It follows the call and its six arguments. */
static uintptr_t stack_if_asleep(pid_t thread)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", (int)thread);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    long call;
    unsigned long stack;
    bool parsed = fscanf(file, "%ld %*s %*s %*s %*s %*s %*s %lx", &call, &stack) == 2;
    fclose(file);
    return parsed && (call == SYS_futex || call == SYS_read) ? stack : 0;
}

static bool is_blocked(pid_t thread, int memory)
{
    uintptr_t stack = stack_if_asleep(thread), words[STACK_WORDS] = {0};
    if (!stack || pread(memory, words, sizeof words, (off_t)stack) <= 0)
        return false;
    uint64_t start = hash_mix((uint64_t)thread, stack), digest = start;
    for (size_t index = 0; index < STACK_WORDS; index++) {
        if (is_drivers(words[index]))
            digest = hash_mix(hash_mix(digest, index), words[index]);
    }
    if (digest == start)
        return false;
    for (size_t index = 0; index < COUNT_OF(cleared); index++) {
        if (cleared[index] == digest)
            return false;
    }
    unsigned found = trace(thread);
    if (found == ELSEWHERE)
        cleared[cleared_count++ % COUNT_OF(cleared)] = digest;
    return found == IN_DRIVER;
}

bool blocked_thread_exists(uintptr_t from, uintptr_t until)
{
    code_from = from;
    code_until = until;
    int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    DIR *threads = memory < 0 ? NULL : opendir("/proc/self/task");
    bool found = false;
    for (struct dirent *entry; threads && !found && (entry = readdir(threads));)
        found = is_blocked((pid_t)atoi(entry->d_name), memory);
    if (threads)
        closedir(threads);
    if (memory >= 0)
        close(memory);
    return found;
}
