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

/* Makes the calls that were put off while the process was parked. */
void checkpoint_catch_up(void);

void checkpoint_driver_code(uintptr_t *from, uintptr_t *until);
