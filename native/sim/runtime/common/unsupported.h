/* For the generated file that names everything that NVIDIA's library exports. Each definition is
 * weak, so it is used only where the stand-in has none of its own. It fails, and says so once.
 */
#pragma once

#include <stdio.h>

#define UNSUPPORTED(name, status)                                                                  \
    __attribute__((weak)) int name(void) {                                                         \
        static _Atomic int calls;                                                                  \
        if (calls++ == 0) fputs("fracspawner: the simulator has no " #name "\n", stderr);          \
        return status;                                                                             \
    }
