/* Time-slicing: processes with work take turns on the whole card, and each switch costs time.
 *
 * Nothing runs while a kernel "runs". Submitting only notes the work and the time. Whoever wants
 * to know what has finished replays the card from the latest timeline up to now, so the result
 * does not depend on when the host let anybody run. A replay works on a copy and is published by
 * one compare-and-swap; its side effects are written so that the first to write one wins.
 */
#include "card.h"

#include <string.h>

#define REAP_EVERY_NS (50 * MS)
#define HORIZON_NS (50 * MS)
#define NEVER UINT64_MAX

static size_t timeline_size(uint32_t count) {
    return offsetof(struct timeline, lanes) + MIN(count, MAX_CLIENTS) * sizeof(struct lane);
}

/* When the client's next piece of work was submitted. */
static uint64_t ready_at(struct card_file *file, struct timeline *timeline, uint32_t index) {
    struct client *client = &file->clients[index];
    struct lane *lane = &timeline->lanes[index];
    uint64_t first = client->first;
    if (lane->head < first) {
        lane->head = first;
        lane->progress_ns = 0;
    }
    if (!client->owner || lane->head >= client->tail) return NEVER;
    return file->queues[index][lane->head % QUEUE_DEPTH].submitted_ns;
}

/* Gives the turn to the next client that has work. Returns when there is something to run. */
static uint64_t next_turn(struct card_file *file, struct timeline *timeline) {
    uint64_t soonest_ns = NEVER;
    timeline->turn_left_ns = timeline->switch_left_ns = 0;
    for (uint32_t step = 1; step <= timeline->count; step++) {
        uint32_t index = (timeline->current + step) % timeline->count;
        uint64_t ready_ns = ready_at(file, timeline, index);
        if (ready_ns <= timeline->at_ns) {
            if (index != timeline->current) timeline->switch_left_ns = file->spec.switch_ns;
            timeline->current = index;
            timeline->turn_left_ns = file->spec.slice_ns;
            return timeline->at_ns;
        }
        soonest_ns = MIN(soonest_ns, ready_ns);
    }
    return soonest_ns;
}

/* Runs the current client until its piece of work, its turn or `limit_ns` ends. */
static void run(struct card_file *file, struct timeline *timeline, uint64_t limit_ns, bool real) {
    uint64_t span_ns = limit_ns - timeline->at_ns;
    if (timeline->switch_left_ns) {
        span_ns = MIN(span_ns, timeline->switch_left_ns);
        timeline->switch_left_ns -= span_ns;
        timeline->switching_ns += span_ns;
        timeline->at_ns += span_ns;
        return;
    }
    struct lane *lane = &timeline->lanes[timeline->current];
    struct work *work = &file->queues[timeline->current][lane->head % QUEUE_DEPTH];
    uint64_t length_ns = work->length_ns * 100 / file->spec.speed_percent;
    uint64_t left_ns = length_ns - MIN(length_ns, lane->progress_ns);
    span_ns = MIN(span_ns, MIN(left_ns, timeline->turn_left_ns));
    timeline->at_ns += span_ns;
    timeline->busy_ns += span_ns;
    timeline->turn_left_ns -= span_ns;
    if (span_ns) timeline->last_ran = timeline->current;
    lane->progress_ns += span_ns;
    lane->delivered_ns += span_ns;
    if (span_ns < left_ns) return;
    uint64_t pending = PENDING | lane->head++;
    lane->progress_ns = 0;
    if (real) atomic_compare_exchange_strong(&work->finished_ns, &pending, timeline->at_ns);
}

/* As in the real driver, a sample gives the whole card's use to the one process that ran last. */
static void take_sample(struct card_file *file, struct timeline *timeline, uint64_t tick) {
    uint64_t busy_ns = timeline->busy_ns - timeline->busy_at_sample_ns;
    timeline->busy_at_sample_ns = timeline->busy_ns;
    uint64_t percent = MIN(100, (busy_ns * 100 + SAMPLE_NS / 2) / SAMPLE_NS);
    uint64_t owner = file->clients[timeline->last_ran].owner & 0xffffff;
    uint64_t old = file->samples[tick % SAMPLES], new = tick << 32 | owner << 8 | percent;
    if (old >> 32 < tick) atomic_compare_exchange_strong(&file->samples[tick % SAMPLES], &old, new);
}

struct sample schedule_sample(const struct card *card, uint64_t tick) {
    uint64_t packed = card->file->samples[tick % SAMPLES];
    if (packed >> 32 != tick) return (struct sample){0, 0};
    return (struct sample){packed >> 8 & 0xffffff, packed & 0xff};
}

static void step(struct card_file *file, struct timeline *timeline, uint64_t until_ns, bool real) {
    uint64_t tick = timeline->at_ns / SAMPLE_NS + 1, start_ns = timeline->at_ns;
    if (!timeline->turn_left_ns || ready_at(file, timeline, timeline->current) > timeline->at_ns)
        start_ns = next_turn(file, timeline);
    if (start_ns > timeline->at_ns)
        timeline->at_ns = MIN(start_ns, until_ns);
    else
        run(file, timeline, MIN(until_ns, tick * SAMPLE_NS), real);
    if (real && timeline->at_ns >= tick * SAMPLE_NS) take_sample(file, timeline, tick);
}

/* Brings a copy of the latest timeline up to now, and returns the version that it began from. */
static uint64_t replay(const struct card *card, struct timeline *timeline) {
    struct card_file *file = card->file;
    uint64_t latest;
    do {
        latest = file->latest;
        const struct timeline *source = &file->timelines[latest & 0xffff];
        memcpy(timeline, source, timeline_size(source->count));
        atomic_thread_fence(memory_order_seq_cst);
    } while (latest != file->latest);
    while (timeline->count < file->client_count)
        timeline->lanes[timeline->count++] = (struct lane){0};
    uint64_t until_ns = now_ns();
    if (until_ns > file->reaped_ns + REAP_EVERY_NS) card_reap(card);
    while (timeline->at_ns < until_ns) step(file, timeline, until_ns, true);
    return latest;
}

/* The card now, for a process that has not joined it. */
void schedule_read(const struct card *card, struct timeline *timeline) {
    /* Once another timeline is published, the queues that this replay read may be reused. */
    for (int attempt = 0; attempt < 100; attempt++)
        if (replay(card, timeline) == card->file->latest) return;
}

/* The card now, published for the others. One thread of a process may be here at a time. */
void schedule_advance(const struct card *card, struct timeline *timeline) {
    struct card_file *file = card->file;
    for (;;) {
        uint64_t latest = replay(card, timeline), spare = 2 * (uint64_t)card->client;
        if (spare == (latest & 0xffff)) spare++;
        memcpy(&file->timelines[spare], timeline, timeline_size(timeline->count));
        uint64_t next = ((latest >> 16) + 1) << 16 | spare;
        if (atomic_compare_exchange_strong(&file->latest, &latest, next)) return;
    }
}

/* Queues work, for which the caller has made room. Returns the count that `head` must reach. */
uint64_t schedule_submit(const struct card *card, uint64_t length_ns) {
    struct client *client = &card->file->clients[card->client];
    uint64_t number = client->tail;
    struct work *work = &card->file->queues[card->client][number % QUEUE_DEPTH];
    atomic_store_explicit(&work->finished_ns, PENDING | number, memory_order_relaxed);
    atomic_store_explicit(&work->length_ns, MIN(length_ns, NEVER / 200), memory_order_relaxed);
    atomic_store_explicit(&work->submitted_ns, now_ns(), memory_order_relaxed);
    atomic_store_explicit(&client->tail, number + 1, memory_order_release);
    return number + 1;
}

/* When to look again for `head` to reach `done`. It spoils the timeline. */
uint64_t schedule_predict(const struct card *card, struct timeline *timeline, uint64_t done) {
    uint64_t until_ns = timeline->at_ns + HORIZON_NS;
    while (timeline->at_ns < until_ns && timeline->lanes[card->client].head < done)
        step(card->file, timeline, until_ns, false);
    return timeline->at_ns;
}
