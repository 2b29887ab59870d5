/* How much more RAM this process can take without being ended for it. */
#pragma once

#include "core/base.h"

/* The least that the machine and each cgroup above the process have left. Cached files count as
 * free, and swap does not. `root` goes before each path, and is empty but in tests. */
uint64_t ram_available_bytes(const char *root);
