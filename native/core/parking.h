/* The thread that moves an on-demand process's GPU state to RAM, and brings it back.
 *
 * It parks only behind a shut gate, with no call inside the driver. It restores only after the
 * agent's `go`, and with the memory claimed under the ceiling, since a failed restore is fatal.
 */
#pragma once

#include "core/base.h"

bool parking_start(void);
