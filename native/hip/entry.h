/* A process joins its slice the first time that it speaks to AMD's kernel driver. */
#pragma once

#include "core/base.h"

/* False too in the child of a process that had joined. The driver refuses such a child, and so do
 * the hooks, which never touch a lock that the fork caught in use, nor the parent's slot. */
extern INTERNAL atomic_bool in_slice;

bool join_slowly(void);

/* False if the process is to have no card. */
static inline bool join_slice(void) { return likely(in_slice) || join_slowly(); }
