/* All that parking needs from a vendor's driver. Each step returns 0 or the driver's error. */
#pragma once

#include "core/base.h"

enum checkpoint_state { PROCESS_RUNNING, PROCESS_LOCKED, PROCESS_SAVED, PROCESS_FAILED };
enum checkpoint_state checkpoint_state(void);

/* Why the driver could not restore this process, as words to follow "because". NULL if it could. */
const char *checkpoint_obstacle(void);

unsigned checkpoint_lock(int64_t within_ns, bool *timed_out);
unsigned checkpoint_save(void);
unsigned checkpoint_restore(void);
unsigned checkpoint_unlock(void);

/* Follows a wake, or an attempt to park that failed. Makes the calls that were put off, and frees
 * what was set aside for the parked process. */
void checkpoint_catch_up(void);

void checkpoint_driver_code(uintptr_t *from, uintptr_t *until);
