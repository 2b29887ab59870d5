#include "core/slice.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

struct slice slice;

static pthread_once_t opened = PTHREAD_ONCE_INIT;
static const char *_Atomic library_path;
static char folder[PATH_SIZE];
static char problem[PATH_SIZE + 256];
static sem_t slot_claimed;

static const char *map_counters(void)
{
    int file = open(slice.limits.counters, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0)
        return strerror(errno);
    /* Taking the blocks now turns a full disk into an error here and not a SIGBUS later. */
    int error = fallocate(file, 0, 0, sizeof(struct counters)) == 0 ? 0 : errno;
    if (error == EOPNOTSUPP || error == ENOSYS || error == EINTR)
        error = ftruncate(file, sizeof(struct counters)) == 0 ? 0 : errno;
    if (!error) {
        void *map =
            mmap(NULL, sizeof(struct counters), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        if (map == MAP_FAILED)
            error = errno;
        else
            slice.counters = map;
    }
    close(file);
    return error ? strerror(error) : NULL;
}

static void open_once(void)
{
    const char *path = library_path, *slash = strrchr(path, '/'), *why;
    snprintf(folder, sizeof folder, "%.*s", slash ? (int)(slash - path) : 1, slash ? path : ".");
    if ((why = limits_read(folder, &slice.limits)))
        snprintf(problem, sizeof problem, "cannot read the slice's limits %s/limits: %s", folder,
                 why);
    else if (strcmp(slice.limits.card, "none") != 0 && (why = map_counters()))
        snprintf(problem, sizeof problem, "cannot open the slice's counters %s: %s",
                 slice.limits.counters, why);
}

static void open_quietly(void)
{
    /* dladdr takes the loader's lock, which a caller may hold while it waits for `opened`. */
    if (!library_path) {
        Dl_info library;
        library_path = dladdr(&slice, &library) ? library.dli_fname : "";
    }
    pthread_once(&opened, open_once);
}

bool slice_open(void)
{
    static atomic_flag told = ATOMIC_FLAG_INIT;
    open_quietly();
    if (problem[0] && !atomic_flag_test_and_set(&told))
        dprintf(STDERR_FILENO, "fracspawner: no GPU is available: %s\n", problem);
    return slice.counters != NULL;
}

bool slice_has_any_card(void) { return strcmp(slice.limits.card, "any") == 0; }

bool slice_is_on_demand(void)
{
    open_quietly();
    return slice.counters && slice.limits.on_demand;
}

/* The slice's folder, or NULL if the slice is broken. */
EXPORTED const char *fracspawner_slice(void)
{
    open_quietly();
    return problem[0] ? NULL : folder;
}

EXPORTED const char *fracspawner_problem(void)
{
    open_quietly();
    return problem;
}

static struct slot *claim_slot(void)
{
    /* The kernel walks this list when the thread ends, however it ends. */
    static struct robust_list_head head;
    static struct robust_list entry;
    head.list.next = &entry;
    entry.next = &head.list;
    if (syscall(SYS_set_robust_list, &head, sizeof head) != 0)
        return NULL;

    uint64_t thread = (uint64_t)syscall(SYS_gettid);
    for (unsigned index = 0; index < SLOT_COUNT; index++) {
        struct slot *slot = &slice.counters->slots[index];
        uint64_t owner = atomic_load(&slot->owner);
        if (owner & FUTEX_TID_MASK)
            continue;
        head.futex_offset = (long)((uintptr_t)&slot->owner - (uintptr_t)&entry);
        if (!atomic_compare_exchange_strong(&slot->owner, &owner, thread))
            continue;
        atomic_store(&slot->bytes, 0);
        atomic_store(&slot->active_unix_ns, 0);
        atomic_store(&slot->most_bytes, 0);
        atomic_store(&slot->unseen_bytes, 0);
        atomic_store(&slot->demand_state, 0);
        atomic_store(&slot->parked_bytes, 0);
        atomic_raise(&slice.counters->slots_used, index + 1);
        atomic_store(&slot->owner, thread | (uint64_t)getpid() << 32);
        return slot;
    }
    return NULL;
}

/* This thread gave up glibc's robust list for ours, so it must never call into the driver. */
static void *keep_slot(void *unused)
{
    struct slot *slot = slice.slot = claim_slot();
    sem_post(&slot_claimed);
    while (slot)
        pause();
    return unused;
}

bool slice_take_slot(void)
{
    sem_init(&slot_claimed, 0, 0);
    if (start_thread(keep_slot, "fracspawn-slot")) {
        while (sem_wait(&slot_claimed) != 0) {
        }
    }
    if (!slice.slot)
        dprintf(STDERR_FILENO, "fracspawner: no GPU is available: this process cannot start a "
                               "thread or set a robust futex list, or too many in the slice use "
                               "the GPU already\n");
    return slice.slot != NULL;
}

bool start_thread(void *(*body)(void *), const char *name)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, body, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started) {
        pthread_setname_np(thread, name);
        pthread_detach(thread);
    }
    return started;
}
