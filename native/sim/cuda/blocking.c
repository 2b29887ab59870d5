/* Holds a process's calls back while it is locked or checkpointed. Each function needs the lock. */
#include "driver.h"

_Atomic bool calls_are_blocked;
_Atomic int calls_under_way;

static pthread_cond_t unblocked = PTHREAD_COND_INITIALIZER;
static struct counts *counted_in;

void calls_block(struct counts *counts) {
    counted_in = counts;
    calls_are_blocked = true;
}

void calls_unblock(void) {
    calls_are_blocked = false;
    pthread_cond_broadcast(&unblocked);
}

void calls_wait_until_unblocked(void) {
    counted_in->blocked_calls++;
    while (calls_are_blocked) pthread_cond_wait(&unblocked, &lock);
}
