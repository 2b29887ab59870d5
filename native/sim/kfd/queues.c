/* Queues of work, and the thread that stands for the card in taking packets from them.
 *
 * Barriers wait as they should. A kernel is not run: it ends as soon as it is reached, and its
 * process then shows as occupying the queue's compute units for a moment. There is no copy engine,
 * so HSA copies with kernels too.
 */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "driver.h"

enum { MOST_QUEUES = 128, MASK_WORDS = 32 };
#define OCCUPIED_FOR_NS (500 * MS)
#define SHORTEST_NAP_NS (MS / 20)
#define LONGEST_NAP_NS (5 * MS)

static struct queue {
    struct card *card; /* NULL if the entry is free. */
    card_packet *ring;
    uint64_t length, occupied_until_ns;
    _Atomic uint64_t *taken;
    uint32_t mask[MASK_WORDS];
} queues[MOST_QUEUES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool has_value(const card_packet *packet) {
    if (!packet->barrier_value.signal) return true;
    int64_t value = packet->barrier_value.signal->value & packet->barrier_value.mask;
    switch (packet->barrier_value.condition) {
    case IS_EQUAL: return value == packet->barrier_value.value;
    case IS_NOT_EQUAL: return value != packet->barrier_value.value;
    case IS_LESS: return value < packet->barrier_value.value;
    default: return value >= packet->barrier_value.value;
    }
}

static bool may_end(const card_packet *packet, int type) {
    if (type == PACKET_VENDOR && packet->vendor_format == VENDOR_BARRIER_VALUE)
        return has_value(packet);
    if (type != PACKET_BARRIER_AND && type != PACKET_BARRIER_OR) return type != PACKET_INVALID;
    int awaited = 0, ended = 0;
    for (int index = 0; index < 5; index++) {
        awaited += packet->awaited[index] != NULL;
        ended += packet->awaited[index] && packet->awaited[index]->value == 0;
    }
    return ended == awaited || (type == PACKET_BARRIER_OR && ended);
}

static bool take_packet(struct queue *queue, uint64_t now) {
    card_packet *packet = &queue->ring[*queue->taken % queue->length];
    int type = packet->header & 0xff;
    if (!may_end(packet, type)) return false;
    if (type == PACKET_DISPATCH) queue->occupied_until_ns = now + OCCUPIED_FOR_NS;
    card_signal *signal = packet->completion;
    packet->header = PACKET_INVALID;
    ++*queue->taken;
    if (signal) {
        /* Whoever waits may free the signal as soon as it changes. */
        uint32_t event = signal->event_mailbox_ptr ? signal->event_id : 0;
        signal->start_ts = signal->end_ts = now_ns();
        signal->value--;
        if (event) event_set(event);
    }
    return true;
}

static void show_occupancy(uint64_t now) {
    static unsigned shown[MAX_CARDS];
    for (struct card *card = cards; card < cards + MAX_CARDS; card++) {
        if (!card->file) continue;
        uint32_t occupied[MASK_WORDS] = {0};
        unsigned count = 0;
        for (struct queue *queue = queues; queue < queues + MOST_QUEUES; queue++)
            if (queue->card == card && now < queue->occupied_until_ns)
                for (int word = 0; word < MASK_WORDS; word++) occupied[word] |= queue->mask[word];
        for (int word = 0; word < MASK_WORDS; word++) count += __builtin_popcount(occupied[word]);
        if (count != shown[card->index]) process_show_occupancy(card, shown[card->index] = count);
    }
}

/* A doorbell is plain memory here, so the thread polls: often, while there is work. */
static void *run_card(void *unused) {
    for (uint64_t nap_ns = SHORTEST_NAP_NS;; nap_ns = MIN(nap_ns + nap_ns / 4, LONGEST_NAP_NS)) {
        uint64_t now = now_ns();
        pthread_mutex_lock(&lock);
        for (struct queue *queue = queues; queue < queues + MOST_QUEUES; queue++)
            for (uint64_t left = queue->card ? queue->length : 0; left && take_packet(queue, now); left--)
                nap_ns = SHORTEST_NAP_NS;
        show_occupancy(now);
        pthread_mutex_unlock(&lock);
        nanosleep(&(struct timespec){0, (long)nap_ns}, NULL);
    }
    return unused;
}

static void start_card(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_create(&(pthread_t){0}, NULL, run_card, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* NULL allows every compute unit. */
static void apply_mask(struct queue *queue, const uint32_t *mask, uint32_t bits) {
    char text[MASK_WORDS * 8 + 1];
    memset(queue->mask, 0, sizeof queue->mask);
    bits = MIN(MIN(bits, queue->card->file->spec.multiprocessors), MASK_WORDS * 32);
    for (uint32_t bit = 0; bit < bits; bit++)
        if (!mask || mask[bit / 32] >> bit % 32 & 1) queue->mask[bit / 32] |= 1u << bit % 32;
    for (int word = 0; word < MASK_WORDS; word++)
        sprintf(text + 8 * word, "%08x", queue->mask[MASK_WORDS - 1 - word]);
    process_show_queue((uint32_t)(queue - queues), text);
}

int queue_create(struct kfd_ioctl_create_queue_args *arguments) {
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    struct card *card = card_with_id(arguments->gpu_id);
    uint64_t length = arguments->ring_size / sizeof(card_packet);
    if (!card || !length || arguments->queue_type != KFD_IOC_QUEUE_TYPE_COMPUTE_AQL) return EINVAL;
    pthread_once(&started, start_card);
    pthread_mutex_lock(&lock);
    uint32_t id = 0;
    while (id < MOST_QUEUES && queues[id].card) id++;
    if (id < MOST_QUEUES) {
        queues[id] = (struct queue){.card = card, .ring = (void *)arguments->ring_base_address,
                                    .length = length, .taken = (void *)arguments->read_pointer_address};
        apply_mask(&queues[id], NULL, UINT32_MAX);
        arguments->queue_id = id;
        arguments->doorbell_offset = (uint64_t)card->index * DOORBELL_PAGE_BYTES + id * 8;
    }
    pthread_mutex_unlock(&lock);
    return id < MOST_QUEUES ? 0 : ENOMEM;
}

int queue_destroy(uint32_t id) {
    pthread_mutex_lock(&lock);
    bool exists = id < MOST_QUEUES && queues[id].card;
    if (exists) {
        queues[id].card = NULL;
        process_show_queue(id, NULL);
    }
    pthread_mutex_unlock(&lock);
    return exists ? 0 : EINVAL;
}

int queue_set_mask(const struct kfd_ioctl_set_cu_mask_args *arguments) {
    uint32_t id = arguments->queue_id, bits = arguments->num_cu_mask;
    pthread_mutex_lock(&lock);
    bool valid = id < MOST_QUEUES && queues[id].card && bits && bits % 32 == 0;
    if (valid) apply_mask(&queues[id], (const uint32_t *)arguments->cu_mask_ptr, bits);
    pthread_mutex_unlock(&lock);
    return valid ? 0 : EINVAL;
}
