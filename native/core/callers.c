#include "core/callers.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

atomic_bool gate_is_open;
_Thread_local struct caller *this_caller;

static struct caller *_Atomic first;
static pthread_key_t key;
static bool has_key;
/* Shared by the threads for which there was no memory. Its depth then means nothing. */
static struct caller untracked;

#define EACH_CALLER(caller) (struct caller *caller = first; caller; caller = caller->next)

static void give_up_record(void *record)
{
    struct caller *caller = record;
    this_caller = NULL;
    caller->depth = 0;
    caller->behind = false;
    caller->taken = false;
}

static void make_key(void) { has_key = pthread_key_create(&key, give_up_record) == 0; }

static struct caller *find_or_make_record(void)
{
    for EACH_CALLER(caller) {
        if (!atomic_exchange(&caller->taken, true))
            return caller;
    }
    struct caller *made = aligned_alloc(_Alignof(struct caller), sizeof *made);
    if (!made)
        return NULL;
    memset(made, 0, sizeof *made);
    made->taken = true;
    made->next = first;
    while (!atomic_compare_exchange_weak(&first, &made->next, made)) {
    }
    return made;
}

COLD struct caller *callers_add_this_thread(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_key);
    struct caller *caller = find_or_make_record();
    if (!caller)
        (caller = &untracked)->taken = true;
    else if (has_key)
        pthread_setspecific(key, caller);
    return this_caller = caller;
}

bool callers_take_use(void)
{
    bool used = false;
    for EACH_CALLER(caller)
        used |= peek(&caller->used) && atomic_exchange(&caller->used, false);
    return used;
}

bool callers_fence(void)
{
    return syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0 &&
           syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0;
}

bool callers_are_inside(void)
{
    for EACH_CALLER(caller) {
        if (caller->depth)
            return true;
    }
    return untracked.taken;
}

bool callers_are_stuck(void)
{
    bool stuck = false;
    for EACH_CALLER(caller) {
        uint32_t calls = caller->depth ? caller->parked_calls : 0;
        stuck |= calls && calls == caller->parked_calls_seen;
        caller->parked_calls_seen = calls;
    }
    return stuck;
}
