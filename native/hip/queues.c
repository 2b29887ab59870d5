#include "hip/queues.h"

#include <pthread.h>
#include <stdlib.h>

#include "core/map.h"
#include "core/slice.h"
#include "hip/kernel.h"

struct watched_queue {
    struct entry entry; /* By the kernel's id for the queue. */
    const _Atomic uint64_t *written, *read;
    uint64_t written_before, read_before;
    bool counts_packets; /* Other kinds of queue count the two in different units. */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map queues;
static bool ended_with_work;

/* A runtime that shuts down may unmap a queue that its program never destroyed. A futex call that
 * does not wait finds that out without a fault. */
static bool is_readable(const void *address)
{
    return syscall(SYS_futex, address, FUTEX_CMP_REQUEUE_PRIVATE, 0, NULL, address, 0) >= 0 ||
           errno == EAGAIN;
}

static bool has_worked(struct watched_queue *queue)
{
    if (!is_readable(queue->written) || !is_readable(queue->read))
        return false;
    uint64_t read = peek(queue->read), written = peek(queue->written);
    bool moved = written != queue->written_before || read != queue->read_before;
    queue->written_before = written;
    queue->read_before = read;
    return moved || (queue->counts_packets && read < written);
}

bool queues_take_activity(void)
{
    pthread_mutex_lock(&lock);
    bool worked = ended_with_work;
    ended_with_work = false;
    for (struct watched_queue *each = map_next(&queues, NULL); each;
         each = map_next(&queues, &each->entry))
        worked |= has_worked(each);
    pthread_mutex_unlock(&lock);
    return worked;
}

static int set_mask(int file, uint32_t queue_id, const uint32_t mask[MASK_WORDS])
{
    struct kfd_ioctl_set_cu_mask_args arguments = {queue_id, MASK_WORDS * 32, (uintptr_t)mask};
    int result;
    do
        result = kernel_ask(file, AMDKFD_IOC_SET_CU_MASK, &arguments);
    while (result != 0 && (errno == EINTR || errno == EAGAIN));
    return result;
}

/* A queue with no compute unit would never run, so a mask that has none of ours gets them all. */
int queues_set_mask(int file, const struct kfd_ioctl_set_cu_mask_args *arguments)
{
    const uint32_t *asked = (const uint32_t *)(uintptr_t)arguments->cu_mask_ptr;
    uint32_t common[MASK_WORDS] = {0}, any = 0;
    for (size_t word = 0; asked && word < MASK_WORDS && word < arguments->num_cu_mask / 32; word++)
        any |= common[word] = asked[word] & slice.limits.compute_mask[word];
    return set_mask(file, arguments->queue_id, any ? common : slice.limits.compute_mask);
}

static bool confine(int file, const struct kfd_ioctl_create_queue_args *queue)
{
    bool computes = queue->queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE ||
                    queue->queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE_AQL;
    return !computes || !slice.limits.compute_unit_count ||
           set_mask(file, queue->queue_id, slice.limits.compute_mask) == 0;
}

int queues_create(int file, unsigned long request, struct kfd_ioctl_create_queue_args *arguments)
{
    if (kernel_ask(file, request, arguments) != 0)
        return -1;
    struct watched_queue *queue = calloc(1, sizeof *queue);
    if (!queue || !confine(file, arguments)) {
        int error = errno;
        kernel_ask(file, AMDKFD_IOC_DESTROY_QUEUE,
                   &(struct kfd_ioctl_destroy_queue_args){.queue_id = arguments->queue_id});
        free(queue);
        errno = error;
        return -1;
    }
    queue->written = (const void *)(uintptr_t)arguments->write_pointer_address;
    queue->read = (const void *)(uintptr_t)arguments->read_pointer_address;
    queue->counts_packets = arguments->queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE_AQL;
    pthread_mutex_lock(&lock);
    map_add(&queues, &queue->entry, arguments->queue_id);
    pthread_mutex_unlock(&lock);
    return 0;
}

/* It is forgotten first, since its id may be reused and its memory unmapped at once. */
int queues_destroy(int file, unsigned long request, struct kfd_ioctl_destroy_queue_args *arguments)
{
    pthread_mutex_lock(&lock);
    struct watched_queue *queue = map_find(&queues, arguments->queue_id);
    if (queue) {
        ended_with_work |= has_worked(queue);
        map_remove(&queues, &queue->entry);
    }
    pthread_mutex_unlock(&lock);
    free(queue);
    return kernel_ask(file, request, arguments);
}
