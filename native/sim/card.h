/* A simulated card: one file that every process maps, and no daemon.
 *
 * Nothing here takes a lock that another process could wait for, so a process that is stopped or
 * killed at any instruction holds up no other, as with a real driver.
 */
#ifndef SIM_CARD_H
#define SIM_CARD_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define UNUSED __attribute__((unused))
#define MIB (UINT64_C(1) << 20)
#define MS UINT64_C(1000000)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

enum {
    MAX_CARDS = 64,
    MAX_CLIENTS = 256,
    CHANNELS = 8, /* A process's queues to the card, over which its streams are spread. */
    QUEUE_DEPTH = 1024,
    DEPARTED = 1024,
    SAMPLES = 72,
    CLOCK_MHZ = 1500,
};
#define SAMPLE_NS (1000 * MS / 6)
#define PENDING (UINT64_C(1) << 63)
#define NEVER UINT64_MAX

enum pids { PIDS_TRANSLATED, PIDS_HOST, PIDS_HIDDEN };
enum checkpoints { CHECKPOINTS_WORK, CHECKPOINTS_OFF, CHECKPOINTS_REFUSED, CHECKPOINTS_KEEP_MEMORY,
                   CHECKPOINTS_LOSE_CONTENTS };

/* Mirrored by fracspawner/simulator/control.py. `speed_percent` and what follows may change. */
struct spec {
    char name[96];
    uint8_t uuid[16];
    uint64_t vram_bytes, reserved_bytes, context_bytes, unlisted_bytes, slice_ns, switch_ns;
    uint64_t launch_call_ns, event_call_ns;
    uint32_t multiprocessors, threads_per_multiprocessor, major, minor, cuda_version;
    uint32_t instant, pools, pids, process_memory, mig, virtualization, integrated;
    uint32_t driver_version, persistence;
    _Atomic uint32_t speed_percent, slow_reason, lost, nvml_error;
    _Atomic uint32_t checkpoints, checkpoint_ms, restore_ms;
    char failing_calls[64]; /* `nvml_error` answers the calls whose names start with this. */
};

/* Where the card had got to at one moment. */
struct timeline {
    uint64_t at_ns, turn_left_ns, switch_left_ns, busy_ns, switching_ns, busy_at_sample_ns;
    uint32_t current, last_ran, count;
    struct lane {
        uint64_t delivered_ns;
        uint64_t head[CHANNELS], progress_ns[CHANNELS];
    } lanes[MAX_CLIENTS];
};

struct work {
    _Atomic uint64_t submitted_ns, length_ns;
    _Atomic uint64_t finished_ns; /* PENDING and its number, until then. */
    _Atomic uint64_t released_ns; /* When the host let it end early, or NEVER. */
    /* It starts only once that channel has finished so many pieces. */
    _Atomic uint64_t after_count;
    _Atomic uint32_t after_channel;
    _Atomic uint32_t multiprocessors; /* How much of the card it occupies. */
};

/* What is asked of the card: the fields of `struct work` that its process chooses. */
struct piece {
    uint64_t length_ns, after_count;
    uint32_t after_channel, multiprocessors;
};

/* One process on one card. Only the process writes here, but for `owner` and `finished_ns`. */
struct client {
    _Alignas(64) _Atomic uint64_t owner; /* 0 when free; never the same value twice. */
    _Atomic uint64_t used_bytes;
    _Atomic uint64_t first[CHANNELS], tail[CHANNELS]; /* The numbers of this owner's work. */
    _Atomic uint64_t delivered_before_ns;             /* To earlier owners. */
    _Atomic uint32_t pid;
};

struct account {
    uint64_t pid, used_bytes, delivered_ns;
};

/* Totals since the card was made. Mirrored by fracspawner/simulator/control.py. */
struct counts {
    _Atomic uint64_t peak_used_bytes, refused_allocations;
    _Atomic uint64_t checkpoints, restores, fatal_checkpoints, fatal_restores, blocked_calls;
};

struct card_file {
    struct spec spec;
    _Atomic uint32_t client_count;
    _Atomic uint64_t owners, reaped_ns, departures;
    _Alignas(64) _Atomic uint64_t event_calls, failed_kernel_queries;
    _Alignas(64) struct counts counts;
    _Alignas(64) _Atomic uint64_t latest; /* A version, and in the low 16 bits which timeline. */
    _Atomic uint64_t samples[SAMPLES];
    struct client clients[MAX_CLIENTS];
    struct account departed[DEPARTED];
    struct timeline timelines[2 * MAX_CLIENTS];
    struct work queues[MAX_CLIENTS][CHANNELS][QUEUE_DEPTH];
};

/* A card as one process has it open. */
struct card {
    struct card_file *file;
    int alive_fd;
    int client; /* -1 until it joins. */
    int index;
};

/* A point in a process's work: the count of pieces that each channel must have finished. */
struct ticket {
    uint64_t counts[CHANNELS];
};

static inline bool ticket_reached(const struct ticket *ticket, const uint64_t finished[CHANNELS]) {
    for (int channel = 0; channel < CHANNELS; channel++)
        if (finished[channel] < ticket->counts[channel]) return false;
    return true;
}

static inline void ticket_merge(struct ticket *ticket, const struct ticket *other) {
    for (int channel = 0; channel < CHANNELS; channel++)
        ticket->counts[channel] = MAX(ticket->counts[channel], other->counts[channel]);
}

struct sample {
    uint32_t owner, percent;
};

static inline uint64_t round_up(uint64_t value, uint64_t unit) {
    return (value + unit - 1) / unit * unit;
}

/* card.c */
uint64_t now_ns(void);
bool card_open(struct card *card, const char *folder, int index);
int cards_open(struct card cards[MAX_CARDS]);
void card_uuid(const struct card *card, char text[41]);
bool card_lock_client(const struct card *card, uint32_t client);
int card_visible_pid(const struct card *card, uint32_t client);
void card_reap(const struct card *card);
uint64_t card_used_bytes(const struct card *card);
bool card_take(const struct card *card, uint64_t bytes);
void card_give(const struct card *card, uint64_t bytes);

/* schedule.c */
bool schedule_join(struct card *card);
void schedule_read(const struct card *card, struct timeline *timeline);
void schedule_advance(const struct card *card, struct timeline *timeline);
uint64_t schedule_submit(const struct card *card, int channel, struct piece piece);
struct work *schedule_work(const struct card *card, int channel, uint64_t count);
uint64_t schedule_predict(const struct card *card, struct timeline *timeline,
                          const struct ticket *ticket);
struct sample schedule_sample(const struct card *card, uint64_t tick);

#endif
