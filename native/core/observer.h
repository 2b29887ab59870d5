#pragma once
static inline void observer_start(void) {}
