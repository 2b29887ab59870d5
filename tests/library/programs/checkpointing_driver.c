/* A driver that checkpoints, with faults that the simulator lacks. MPS=1 puts it under MPS, and
 * UNLOCK_FAILURES says how many times unlocking fails. */
#include <stdlib.h>

#include "sparse_driver.c"

enum { RUNNING, LOCKED, CHECKPOINTED };
enum { MPS_ENABLED = 133 };

static int state, unlocks;

static int setting(const char *name) { return getenv(name) ? atoi(getenv(name)) : 0; }

int cuDeviceGetAttribute(int *value, int attribute)
{
    return *value = attribute == MPS_ENABLED && setting("MPS"), 0;
}

int cuCheckpointProcessGetState(int pid, int *out) { return (void)pid, *out = state, 0; }
int cuCheckpointProcessLock(void) { return state = LOCKED, 0; }
int cuCheckpointProcessCheckpoint(void) { return state = CHECKPOINTED, 0; }
int cuCheckpointProcessRestore(void) { return state = LOCKED, 0; }

int cuCheckpointProcessUnlock(void)
{
    return unlocks++ < setting("UNLOCK_FAILURES") ? 304 : (state = RUNNING, 0);
}
