#pragma once
#include "core/base.h"
static inline bool meter_wanted(void) { return false; }
static inline void meter_pause(void) {}
static inline void meter_resume(void) {}
