/* The thread of an on-demand process that hears the agent at once, and ends the process when its
 * time to leave is up. It never calls the driver, so nothing that the driver does can hold it up.
 */
#pragma once

#include "core/base.h"

bool listener_start(void);
