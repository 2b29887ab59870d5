/* What the process has done that the driver could not undo and redo for a checkpoint. */
#pragma once

#include "core/base.h"

/* The reason, or NULL. It stands for the rest of the process's life. */
extern INTERNAL const char *_Atomic obstacle;

#define MANAGED_MEMORY "it has used managed memory"
#define SHARED_MEMORY "it has shared GPU memory with another process or API"
#define USES_NCCL "it uses NCCL"
#define UNGATED_CALL "this driver has more entry points than the slice library can guard"
