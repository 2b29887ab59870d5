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
    int agreeing_trials;
    bool accepted; /* The next load stands, whatever the card shows. */
};

/* False if the slice is full, which is noted as a refusal. */
bool code_begin(struct loading *loading);

/* Whether the card has lost more than the slice's room since then, which a neighbour may explain. */
bool code_seems_too_large(struct loading *loading);

/* After unloading it: whether just that much has now gone and come back too often to be a
 * neighbour's doing. If not, it is loaded again. */
bool code_was_too_large(struct loading *loading);

/* The whole of a hook. `load` is the driver's call, and `unload` undoes it. */
#define LOAD_IF_IT_FITS(load, unload)                                                              \
    struct loading loading;                                                                        \
    if (!code_begin(&loading))                                                                     \
        return CUDA_ERROR_OUT_OF_MEMORY;                                                           \
    CUresult loaded;                                                                               \
    while (!(loaded = load) && code_seems_too_large(&loading) && !(unload)) {                      \
        if (code_was_too_large(&loading))                                                          \
            return CUDA_ERROR_OUT_OF_MEMORY;                                                       \
    }                                                                                              \
    return loaded
