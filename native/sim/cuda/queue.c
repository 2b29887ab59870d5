/* A process's work on one card. Each stream feeds one of the card's channels, which run in order
 * and side by side. A stream that must wait for another puts an empty piece in its own channel.
 */
#include "driver.h"

#include <time.h>

/* When a channel is full a launch blocks, as a real one does, until this much room is free. */
enum { ROOM = 64, SPIN_NS = 3000, FLAG_POLL_NS = 50000 };

/* A kernel that ends when the host writes a flag. Only its own process can read that. */
struct waiting_kernel {
    struct waiting_kernel *next;
    struct task task;
    int channel;
    uint64_t count;
};

void occupy_host(uint64_t duration_ns) {
    if (!duration_ns) return;
    for (uint64_t until_ns = now_ns() + duration_ns; now_ns() < until_ns;) {
    }
}

/* The legacy stream and the blocking streams wait for each other. */
struct ticket stream_ticket(const struct stream *stream) {
    const struct context *context = stream->object.context;
    struct ticket ticket = stream->ticket;
    if (stream == context->legacy)
        ticket_merge(&ticket, &context->blocking_ticket);
    else if (!stream->flags)
        ticket_merge(&ticket, &context->legacy->ticket);
    return ticket;
}

static bool flag_is_written(const struct task *task) {
    struct block *block = block_find(task->flag);
    if (!block) return false;
    uint32_t *flag = (uint32_t *)(block_contents(block) + (task->flag - block->start));
    return __atomic_load_n(flag, __ATOMIC_RELAXED) == task->flag_value;
}

static void release_waiting_kernels(struct device *device) {
    for (struct waiting_kernel **link = &device->waiting_kernels, *kernel; (kernel = *link);) {
        if (kernel->count > device->finished.counts[kernel->channel]) {
            if (!flag_is_written(&kernel->task)) {
                link = &kernel->next;
                continue;
            }
            schedule_work(&device->card, kernel->channel, kernel->count)->released_ns = now_ns();
        }
        *link = kernel->next;
        free(kernel);
    }
}

/* Catches up with the card, and gives their times to the events that have been reached. */
static void catch_up(struct device *device, struct timeline *timeline) {
    const struct card *card = &device->card;
    release_waiting_kernels(device);
    schedule_advance(card, timeline);
    struct ticket before = device->finished, reached;
    memcpy(reached.counts, timeline->lanes[card->client].head, sizeof reached.counts);
    ticket_merge(&device->finished, &reached);
    for (struct event **link = &device->unstamped, *event; (event = *link);) {
        for (int channel = 0; channel < CHANNELS; channel++) {
            uint64_t count = event->ticket.counts[channel];
            if (count > before.counts[channel] && count <= reached.counts[channel])
                event->stamp_ns =
                    MAX(event->stamp_ns, schedule_work(card, channel, count)->finished_ns);
        }
        event->listed = !ticket_reached(&event->ticket, device->finished.counts);
        if (event->listed)
            link = &event->next_unstamped;
        else
            *link = event->next_unstamped;
    }
}

bool queue_finished(struct device *device, struct ticket ticket) {
    if (ticket_reached(&ticket, device->finished.counts)) return true;
    struct timeline timeline;
    catch_up(device, &timeline);
    return ticket_reached(&ticket, device->finished.counts);
}

result queue_wait(struct device *device, struct ticket ticket) {
    while (!ticket_reached(&ticket, device->finished.counts)) {
        REQUIRE(!device->spec->lost, UNKNOWN);
        struct timeline timeline;
        catch_up(device, &timeline);
        if (ticket_reached(&ticket, device->finished.counts)) break;
        uint64_t wake_ns = schedule_predict(&device->card, &timeline, &ticket);
        if (device->waiting_kernels) wake_ns = MIN(wake_ns, now_ns() + FLAG_POLL_NS);
        if (wake_ns < now_ns() + SPIN_NS) continue;
        struct timespec wake = {(time_t)(wake_ns / (1000 * MS)), (long)(wake_ns % (1000 * MS))};
        calls_under_way++;
        pthread_mutex_unlock(&lock);
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
        pthread_mutex_lock(&lock);
        calls_under_way--;
    }
    return SUCCESS;
}

/* Waits until the stream's channel can take a piece, and an empty one for each other channel. */
static result make_room(struct stream *stream) {
    struct device *device = stream->object.context->device;
    const uint64_t *submitted = &device->submitted.counts[stream->channel];
    while (*submitted + CHANNELS > device->finished.counts[stream->channel] + QUEUE_DEPTH) {
        struct ticket enough = {0};
        enough.counts[stream->channel] = *submitted + ROOM - QUEUE_DEPTH;
        TRY(queue_wait(device, enough));
        REQUIRE(IS(stream, STREAM), INVALID_HANDLE);
    }
    return SUCCESS;
}

static void await_other_channels(struct device *device, int own, const struct ticket *ticket) {
    for (int other = 0; other < CHANNELS; other++) {
        uint64_t count = ticket->counts[other], *awaited = &device->awaited[own].counts[other];
        if (other == own || count <= *awaited || count <= device->finished.counts[other]) continue;
        *awaited = count;
        schedule_submit(&device->card, own,
                        (struct piece){.after_count = count, .after_channel = (uint32_t)other});
    }
}

result queue_submit(struct stream *stream, struct task task) {
    struct context *context = stream->object.context;
    struct device *device = context->device;
    if (device->spec->instant) return SUCCESS;
    TRY(make_room(stream));
    int channel = stream->channel;
    struct ticket earlier = stream_ticket(stream);
    await_other_channels(device, channel, &earlier);
    struct piece piece = {
        .length_ns = task.length_ns,
        .multiprocessors = (uint32_t)MIN(task.blocks, device->spec->multiprocessors)};
    uint64_t count = schedule_submit(&device->card, channel, piece);
    device->submitted.counts[channel] = count;
    stream->ticket.counts[channel] = context->ticket.counts[channel] = count;
    if (!stream->flags) context->blocking_ticket.counts[channel] = count;
    if (task.flag) {
        struct waiting_kernel *kernel = need(malloc(sizeof *kernel));
        *kernel = (struct waiting_kernel){device->waiting_kernels, task, channel, count};
        device->waiting_kernels = kernel;
    }
    return SUCCESS;
}

void queue_forget(struct event *event) {
    struct event **link = &event->object.context->device->unstamped;
    while (event->listed && *link != event) link = &(*link)->next_unstamped;
    if (event->listed) *link = event->next_unstamped;
    event->listed = false;
}

void queue_stamp_after(struct event *event, struct ticket ticket) {
    struct device *device = event->object.context->device;
    queue_forget(event);
    event->recorded = true;
    event->capture_id = 0;
    event->stamp_ns = now_ns();
    event->ticket = ticket;
    if (ticket_reached(&ticket, device->finished.counts)) return;
    event->listed = true;
    event->next_unstamped = device->unstamped;
    device->unstamped = event;
}

/* The card writes an event's time, so a stream with nothing queued must first get a turn. */
result queue_stamp(struct event *event, struct stream *stream) {
    struct device *device = stream->object.context->device;
    if (queue_finished(device, stream_ticket(stream))) TRY(queue_submit(stream, (struct task){0}));
    queue_stamp_after(event, stream_ticket(stream));
    return SUCCESS;
}
