#pragma once
#include "core/base.h"
static inline void costs_forget(uint64_t key) { (void)key; }
