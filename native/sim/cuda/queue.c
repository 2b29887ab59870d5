/* A process's work on one card, which runs in the order submitted whatever its stream. */
#include "driver.h"

#include <time.h>

/* When the queue is full a launch blocks, as a real one does, until this much room is free. */
enum { ROOM = 64, SPIN_NS = 3000 };

/* Catches up with the card, and gives their times to the events that have been reached. */
static void catch_up(struct device *device, struct timeline *timeline) {
    const struct card *card = &device->card;
    schedule_advance(card, timeline);
    device->finished = MAX(device->finished, timeline->lanes[card->client].head);
    for (struct event **link = &device->unstamped, *event; (event = *link);) {
        if (event->ticket > device->finished) {
            link = &event->next_unstamped;
            continue;
        }
        struct work *work = &card->file->queues[card->client][(event->ticket - 1) % QUEUE_DEPTH];
        event->stamp_ns = MAX(event->stamp_ns, work->finished_ns);
        event->listed = false;
        *link = event->next_unstamped;
    }
}

bool queue_finished(struct device *device, uint64_t ticket) {
    if (ticket <= device->finished) return true;
    struct timeline timeline;
    catch_up(device, &timeline);
    return ticket <= device->finished;
}

result queue_wait(struct device *device, uint64_t ticket) {
    while (ticket > device->finished) {
        REQUIRE(!device->spec->lost, UNKNOWN);
        struct timeline timeline;
        catch_up(device, &timeline);
        if (ticket <= device->finished) break;
        uint64_t wake_ns = schedule_predict(&device->card, &timeline, ticket);
        if (wake_ns < now_ns() + SPIN_NS) continue;
        struct timespec wake = {(time_t)(wake_ns / (1000 * MS)), (long)(wake_ns % (1000 * MS))};
        pthread_mutex_unlock(&lock);
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
        pthread_mutex_lock(&lock);
    }
    return SUCCESS;
}

result queue_submit(struct stream *stream, uint64_t length_ns) {
    struct context *context = stream->object.context;
    struct device *device = context->device;
    if (device->spec->instant) return SUCCESS;
    while (device->submitted - device->finished >= QUEUE_DEPTH) {
        TRY(queue_wait(device, device->submitted - QUEUE_DEPTH + ROOM));
        REQUIRE(IS(stream, STREAM), INVALID_HANDLE);
    }
    device->submitted = schedule_submit(&device->card, length_ns);
    stream->ticket = context->ticket = device->submitted;
    if (!stream->flags) context->blocking_ticket = device->submitted;
    return SUCCESS;
}

void queue_forget(struct event *event) {
    struct event **link = &event->object.context->device->unstamped;
    while (event->listed && *link != event) link = &(*link)->next_unstamped;
    if (event->listed) *link = event->next_unstamped;
    event->listed = false;
}

void queue_stamp_after(struct event *event, uint64_t ticket) {
    struct device *device = event->object.context->device;
    queue_forget(event);
    event->recorded = true;
    event->capture_id = 0;
    event->stamp_ns = now_ns();
    event->ticket = ticket;
    if (ticket <= device->finished) return;
    event->listed = true;
    event->next_unstamped = device->unstamped;
    device->unstamped = event;
}

/* The card writes an event's time, so a process with nothing queued must first get a turn. */
result queue_stamp(struct event *event, struct stream *stream) {
    struct device *device = stream->object.context->device;
    if (queue_finished(device, device->submitted)) TRY(queue_submit(stream, 0));
    queue_stamp_after(event, stream_ticket(stream));
    return SUCCESS;
}
