/* Time-slicing: processes with work take turns on the whole card, and each switch costs time.
 * Within a turn, the process's channels run side by side for as long as they fit on the card.
 *
 * Nothing runs while a kernel "runs". Submitting only notes the work and the time. Whoever wants
 * to know what has finished replays the card from the latest timeline up to now, so the result
 * does not depend on when the host let anybody run. A replay works on a copy and is published by
 * one compare-and-swap; its side effects are written so that the first to write one wins.
 */
#include "card.h"

#include <string.h>
#include <unistd.h>

#define REAP_EVERY_NS (50 * MS)
#define HORIZON_NS (50 * MS)

static size_t timeline_size(uint32_t count) {
    return offsetof(struct timeline, lanes) + MIN(count, MAX_CLIENTS) * sizeof(struct lane);
}

/* The pieces at the front of one client's channels. */
struct front {
    int count;
    struct ready {
        int channel;
        struct work *work;
        uint64_t order; /* Those that have begun come first, and then the oldest. */
    } ready[CHANNELS];
    uint64_t next_arrival_ns; /* When the first of the others was submitted, or NEVER. */
};

static void add_ready(struct front *front, struct ready ready) {
    int place = front->count++;
    for (; place && front->ready[place - 1].order > ready.order; place--)
        front->ready[place] = front->ready[place - 1];
    front->ready[place] = ready;
}

static void find_front(struct card_file *file, struct timeline *timeline, uint32_t index,
                       struct front *front) {
    struct client *client = &file->clients[index];
    struct lane *lane = &timeline->lanes[index];
    front->count = 0;
    front->next_arrival_ns = NEVER;
    if (!client->owner) return;
    for (int channel = 0; channel < CHANNELS; channel++) {
        uint64_t first = client->first[channel];
        if (lane->head[channel] >= first) continue;
        lane->head[channel] = first; /* Past what an earlier owner left unfinished. */
        lane->progress_ns[channel] = 0;
    }
    for (int channel = 0; channel < CHANNELS; channel++) {
        if (lane->head[channel] >= client->tail[channel]) continue;
        struct work *work = &file->queues[index][channel][lane->head[channel] % QUEUE_DEPTH];
        if (lane->head[work->after_channel] < work->after_count) continue;
        uint64_t submitted_ns = work->submitted_ns;
        if (submitted_ns > timeline->at_ns)
            front->next_arrival_ns = MIN(front->next_arrival_ns, submitted_ns);
        else
            add_ready(front,
                      (struct ready){channel, work, lane->progress_ns[channel] ? 0 : submitted_ns});
    }
}

/* Gives the turn to the next client that has work. Returns when there is something to run. */
static uint64_t next_turn(struct card_file *file, struct timeline *timeline, struct front *front) {
    uint64_t soonest_ns = NEVER;
    timeline->turn_left_ns = timeline->switch_left_ns = 0;
    for (uint32_t step = 1; step <= timeline->count; step++) {
        uint32_t index = (timeline->current + step) % timeline->count;
        find_front(file, timeline, index, front);
        if (front->count) {
            if (index != timeline->current) timeline->switch_left_ns = file->spec.switch_ns;
            timeline->current = index;
            timeline->turn_left_ns = file->spec.slice_ns;
            return timeline->at_ns;
        }
        soonest_ns = MIN(soonest_ns, front->next_arrival_ns);
    }
    return soonest_ns;
}

/* Keeps the pieces that run now: each does if those ahead of it leave a multiprocessor free. */
static void keep_what_fits(const struct spec *spec, struct front *front) {
    uint64_t occupied = 0;
    int kept = 0;
    for (int index = 0; index < front->count; index++) {
        uint32_t needed = front->ready[index].work->multiprocessors;
        if (needed && occupied >= spec->multiprocessors) continue;
        occupied += needed;
        front->ready[kept++] = front->ready[index];
    }
    front->count = kept;
}

static uint64_t time_left_ns(const struct spec *spec, const struct timeline *timeline,
                             struct ready piece) {
    uint64_t length_ns = piece.work->length_ns * 100 / spec->speed_percent;
    uint64_t progress_ns = timeline->lanes[timeline->current].progress_ns[piece.channel];
    uint64_t released_ns = piece.work->released_ns;
    uint64_t until_release_ns = released_ns - MIN(released_ns, timeline->at_ns);
    return MIN(length_ns - MIN(length_ns, progress_ns), until_release_ns);
}

/* Runs the current client until a piece ends or arrives, its turn ends, or `limit_ns` comes. */
static void run(struct card_file *file, struct timeline *timeline, struct front *front,
                uint64_t limit_ns, bool real) {
    uint64_t span_ns = limit_ns - timeline->at_ns;
    if (timeline->switch_left_ns) {
        span_ns = MIN(span_ns, timeline->switch_left_ns);
        timeline->switch_left_ns -= span_ns;
        timeline->switching_ns += span_ns;
        timeline->at_ns += span_ns;
        return;
    }
    keep_what_fits(&file->spec, front);
    span_ns = MIN(span_ns, MIN(timeline->turn_left_ns, front->next_arrival_ns - timeline->at_ns));
    uint64_t left_ns[CHANNELS];
    for (int index = 0; index < front->count; index++) {
        left_ns[index] = time_left_ns(&file->spec, timeline, front->ready[index]);
        span_ns = MIN(span_ns, left_ns[index]);
    }
    struct lane *lane = &timeline->lanes[timeline->current];
    timeline->at_ns += span_ns;
    timeline->busy_ns += span_ns;
    timeline->turn_left_ns -= span_ns;
    if (span_ns) timeline->last_ran = timeline->current;
    lane->delivered_ns += span_ns;
    for (int index = 0; index < front->count; index++) {
        struct ready piece = front->ready[index];
        lane->progress_ns[piece.channel] += span_ns;
        if (span_ns < left_ns[index]) continue;
        uint64_t pending = PENDING | lane->head[piece.channel]++;
        lane->progress_ns[piece.channel] = 0;
        if (real)
            atomic_compare_exchange_strong(&piece.work->finished_ns, &pending, timeline->at_ns);
    }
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
    struct front front;
    front.count = 0;
    if (timeline->turn_left_ns) find_front(file, timeline, timeline->current, &front);
    if (!front.count) start_ns = next_turn(file, timeline, &front);
    if (start_ns > timeline->at_ns)
        timeline->at_ns = MIN(start_ns, until_ns);
    else
        run(file, timeline, &front, MIN(until_ns, tick * SAMPLE_NS), real);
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

/* The piece with which this process's channel comes to `count` pieces. */
struct work *schedule_work(const struct card *card, int channel, uint64_t count) {
    return &card->file->queues[card->client][channel][(count - 1) % QUEUE_DEPTH];
}

/* Queues work, for which the caller has made room. Returns the count that `head` must reach. */
uint64_t schedule_submit(const struct card *card, int channel, struct piece piece) {
    _Atomic uint64_t *tail = &card->file->clients[card->client].tail[channel];
    uint64_t number = *tail;
    struct work *work = schedule_work(card, channel, number + 1);
#define SET(field, value) atomic_store_explicit(&work->field, value, memory_order_relaxed)
    SET(finished_ns, PENDING | number);
    SET(released_ns, NEVER);
    SET(length_ns, MIN(piece.length_ns, NEVER / 200));
    SET(after_count, piece.after_count);
    SET(after_channel, piece.after_channel);
    SET(multiprocessors, piece.multiprocessors);
    SET(submitted_ns, now_ns());
#undef SET
    atomic_store_explicit(tail, number + 1, memory_order_release);
    return number + 1;
}

/* When to look again for the ticket to be reached. It spoils the timeline. */
uint64_t schedule_predict(const struct card *card, struct timeline *timeline,
                          const struct ticket *ticket) {
    uint64_t until_ns = timeline->at_ns + HORIZON_NS;
    const uint64_t *finished = timeline->lanes[card->client].head;
    while (timeline->at_ns < until_ns && !ticket_reached(ticket, finished))
        step(card->file, timeline, until_ns, false);
    return timeline->at_ns;
}

bool schedule_join(struct card *card) {
    struct card_file *file = card->file;
    for (uint32_t index = 0; card->client < 0 && index < MAX_CLIENTS; index++) {
        if (!card_lock_client(card, index)) continue;
        struct client *client = &file->clients[index];
        client->owner = 0;
        uint32_t count = file->client_count;
        while (count <= index &&
               !atomic_compare_exchange_weak(&file->client_count, &count, index + 1)) {
        }
        card->client = (int)index;
        for (int channel = 0; channel < CHANNELS; channel++)
            client->first[channel] = client->tail[channel];
        struct timeline timeline;
        schedule_advance(card, &timeline);
        uint64_t total_ns = timeline.lanes[index].delivered_ns;
        if (total_ns > client->delivered_before_ns)
            file->departed[file->departures++ % DEPARTED] =
                (struct account){client->pid, 0, total_ns - client->delivered_before_ns};
        client->delivered_before_ns = total_ns;
        client->used_bytes = 0;
        client->pid = (uint32_t)getpid();
        client->owner = ++file->owners;
    }
    return card->client >= 0;
}
