/* Code on the card: modules, libraries and executable graphs. The driver never says what they take.
 *
 * So they are not charged here, but once the agent has seen them. What can be done at once is to
 * refuse them, as a full card would: in a full slice, and when one is seen to be larger than the
 * room that is left.
 */
#pragma once

#include "cuda/driver.h"

struct loading {
    uint64_t room_bytes;
    int64_t card_free_bytes; /* Before the driver was asked, or -1. */
    int64_t taken_bytes;
};

/* False if the slice is full, which is noted as a refusal. */
bool code_begin(struct loading *loading);

/* Whether the card has lost more than the slice's room since then, which a neighbour may explain. */
bool code_seems_too_large(struct loading *loading);

/* After unloading it: whether just as much came back, which a neighbour would not explain. */
bool code_was_too_large(const struct loading *loading);

/* The whole of a hook. `load` is the driver's call, and `unload` undoes it. */
#define LOAD_IF_IT_FITS(load, unload)                                                              \
    struct loading loading;                                                                        \
    if (!code_begin(&loading))                                                                     \
        return CUDA_ERROR_OUT_OF_MEMORY;                                                           \
    CUresult loaded = load;                                                                        \
    if (loaded || !code_seems_too_large(&loading) || unload)                                       \
        return loaded;                                                                             \
    return code_was_too_large(&loading) ? CUDA_ERROR_OUT_OF_MEMORY : load
