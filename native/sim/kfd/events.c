/* Events, on which a thread sleeps until the card or another thread sets one. */
#include <errno.h>
#include <pthread.h>
#include <time.h>

#include "driver.h"

#define FOREVER UINT32_MAX

static struct event {
    bool used, is_set, resets_itself;
    uint64_t age; /* Rises each time that it is set. */
} events[KFD_SIGNAL_EVENT_LIMIT];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

int event_create(struct kfd_ioctl_create_event_args *arguments) {
    pthread_mutex_lock(&lock);
    uint32_t id = 1;
    while (id < KFD_SIGNAL_EVENT_LIMIT && events[id].used) id++;
    if (id < KFD_SIGNAL_EVENT_LIMIT)
        events[id] = (struct event){true, false, arguments->auto_reset, 1};
    pthread_mutex_unlock(&lock);
    arguments->event_id = arguments->event_slot_index = arguments->event_trigger_data = id;
    arguments->event_page_offset = 1; /* HSA has the page already, and asks only that it is not 0. */
    return id < KFD_SIGNAL_EVENT_LIMIT ? 0 : ENOSPC;
}

static int change(uint32_t id, bool used, bool is_set) {
    pthread_mutex_lock(&lock);
    bool exists = id < KFD_SIGNAL_EVENT_LIMIT && events[id].used;
    if (exists) {
        events[id] = (struct event){used, is_set, events[id].resets_itself, events[id].age + is_set};
        pthread_cond_broadcast(&changed);
    }
    pthread_mutex_unlock(&lock);
    return exists ? 0 : EINVAL;
}

int event_destroy(uint32_t id) { return change(id, false, false); }
int event_set(uint32_t id) { return change(id, true, true); }
int event_reset(uint32_t id) { return change(id, true, false); }

static struct event *event_of(const struct kfd_event_data *awaited) {
    return &events[awaited->event_id % KFD_SIGNAL_EVENT_LIMIT];
}

int events_wait(struct kfd_ioctl_wait_events_args *arguments) {
    struct kfd_event_data *awaited = (void *)arguments->events_ptr;
    uint32_t count = arguments->num_events;
    if (!count || count > KFD_SIGNAL_EVENT_LIMIT) return EINVAL;
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    uint64_t until_ns = (uint64_t)until.tv_nsec + arguments->timeout * MS;
    until = (struct timespec){until.tv_sec + (time_t)(until_ns / (1000 * MS)), until_ns % (1000 * MS)};

    pthread_mutex_lock(&lock);
    uint64_t ages[count];
    for (uint32_t index = 0; index < count; index++)
        ages[index] = awaited[index].last_event_age ?: event_of(&awaited[index])->age;
    bool complete = false;
    for (bool late = false; !complete && !late;) {
        uint32_t ready = 0;
        for (uint32_t index = 0; index < count; index++) {
            struct event *event = event_of(&awaited[index]);
            ready += event->is_set || !event->used || event->age != ages[index];
        }
        complete = ready >= (arguments->wait_for_all ? count : 1);
        if (!complete && arguments->timeout == FOREVER)
            pthread_cond_wait(&changed, &lock);
        else if (!complete)
            late = !arguments->timeout || pthread_cond_timedwait(&changed, &lock, &until) != 0;
    }
    for (uint32_t index = 0; complete && index < count; index++) {
        struct event *event = event_of(&awaited[index]);
        event->is_set &= !event->resets_itself;
        if (awaited[index].last_event_age) awaited[index].last_event_age = event->age;
    }
    pthread_mutex_unlock(&lock);
    arguments->wait_result = complete ? KFD_IOC_WAIT_RESULT_COMPLETE : KFD_IOC_WAIT_RESULT_TIMEOUT;
    return 0;
}
