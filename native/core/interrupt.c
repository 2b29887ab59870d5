#include "core/interrupt.h"

#include <signal.h>

/* A handler without SA_SIGINFO takes the first of these arguments alone, and ignores the rest. */
typedef void (*handler)(int, siginfo_t *, void *);

static _Atomic int64_t interrupted_at;

/* Each of the program's handlers keeps a relay of its own for good. So a program that saves our
 * relay, and later restores or calls it, gets the handler that it meant. */
#define EACH_RELAY(apply) apply(0) apply(1) apply(2) apply(3) apply(4) apply(5) apply(6) apply(7)
static _Atomic handler relayed_to[8];

#define DEFINE_RELAY(index)                                                                        \
    static void relay_##index(int number, siginfo_t *details, void *context)                       \
    {                                                                                              \
        poke(&interrupted_at, now_ns());                                                           \
        relayed_to[index](number, details, context);                                               \
    }
EACH_RELAY(DEFINE_RELAY)

#define NAME_RELAY(index) relay_##index,
static const handler relays[COUNT_OF(relayed_to)] = {EACH_RELAY(NAME_RELAY)};

/* NULL if it is a relay itself, or if none is left. */
static handler relay_for(handler theirs)
{
    for (size_t index = 0; index < COUNT_OF(relays); index++) {
        if (theirs == relays[index])
            return NULL;
    }
    for (size_t index = 0; index < COUNT_OF(relays); index++) {
        handler found = NULL;
        if (atomic_compare_exchange_strong(&relayed_to[index], &found, theirs) || found == theirs)
            return relays[index];
    }
    return NULL;
}

void interrupt_watch(void)
{
    struct sigaction theirs, replaced;
    if (sigaction(SIGINT, NULL, &theirs) || theirs.sa_handler == SIG_DFL ||
        theirs.sa_handler == SIG_IGN)
        return;
    struct sigaction ours = theirs;
    if (!(ours.sa_sigaction = relay_for(theirs.sa_sigaction)))
        return;
    /* If another thread set a handler just now, that one stands. */
    if (!sigaction(SIGINT, &ours, &replaced) && replaced.sa_sigaction != theirs.sa_sigaction)
        sigaction(SIGINT, &replaced, NULL);
}

int64_t interrupt_moment(void) { return peek(&interrupted_at); }
