/* The limits file that fracspawner/slice/limits.py writes beside the library. */
#pragma once

#include "core/base.h"

#define WORD_SIZE 128
#define PATH_SIZE 4096
#define MASK_WORDS 32
#define MOST_MIB (64 * 1024 * 1024)

struct limits {
    char card[WORD_SIZE]; /* A UUID, "any" for the first that the driver shows, or "none". */
    uint64_t vram_bytes;
    int64_t compute_bp;    /* 0: launches never wait. */
    int64_t context_bytes; /* Negative: estimate it. */
    /* On an AMD card, a bit for each of the slice's compute units. With none it has them all. */
    uint32_t compute_mask[MASK_WORDS], compute_unit_count;
    bool burst;
    bool timed;
    bool on_demand;
    char lease[WORD_SIZE];
    char agent[WORD_SIZE];
    char key[WORD_SIZE];
    char counters[PATH_SIZE];
};

/* Returns NULL, or what is wrong with the file. */
const char *limits_read(const char *folder, struct limits *limits);
