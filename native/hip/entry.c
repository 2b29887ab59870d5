#include "hip/entry.h"

#include <pthread.h>

#include "core/link.h"
#include "core/slice.h"
#include "hip/watcher.h"

atomic_bool in_slice;

static atomic_bool forked;

static void leave_in_child(void)
{
    forked = true;
    in_slice = false;
    link_drop_in_child();
}

static void join(void)
{
    pthread_atfork(NULL, NULL, leave_in_child);
    if (!slice_take_slot())
        return;
    watcher_start();
    in_slice = true;
}

COLD bool join_slowly(void)
{
    static pthread_once_t joined = PTHREAD_ONCE_INIT;
    if (!forked && slice_open())
        pthread_once(&joined, join);
    return in_slice;
}
