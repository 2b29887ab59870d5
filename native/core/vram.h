/* The slice's VRAM ceiling.
 *
 * A process writes only to its own slot, and the slice's use is the sum of the live slots. A claim
 * is published before that sum is checked, so two racing claims cannot both pass the ceiling. There
 * is no total to repair when a process dies, and nothing for a stopped one to hold.
 *
 * Reading a figure that another core keeps writing is slow. So a claim or a peak is first checked
 * against the most that each other process has ever held, and exactly only if that leaves a doubt.
 */
#pragma once

#include "core/base.h"

/* Bytes set aside before the driver is asked for them. Every claim must be settled. */
struct claim {
    uint64_t bytes;
};

/* `vram_counted` is what the library has charged. `vram_used` adds the unseen bytes, which only the
 * agent finds, and is what the ceiling limits. */
uint64_t vram_used(void);
uint64_t vram_counted(void);

/* What is left below the ceiling. */
uint64_t vram_available(void);

/* The most that was counted since any process last asked. */
uint64_t vram_take_recent_peak(void);

bool vram_claim(struct claim *claim, uint64_t bytes);

/* Enlarges a claim to `bytes` if that fits. */
bool vram_extend(struct claim *claim, uint64_t bytes);

/* Replaces a claim with what the driver really took, which is 0 if it failed. */
void vram_settle(struct claim *claim, uint64_t taken_bytes);

/* For memory that is already taken, whether it fits or not. */
void vram_charge(uint64_t bytes);
void vram_refund(uint64_t bytes);

void vram_note_refusal(uint64_t bytes);
