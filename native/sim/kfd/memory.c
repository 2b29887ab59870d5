/* Allocations. Those in VRAM come out of the card's memory, which all its processes share. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "driver.h"

enum { MOST_ALLOCATIONS = 1 << 18, PAGE_BYTES = 4096 };

static struct allocation {
    struct card *card; /* NULL if the entry is free. */
    uint64_t offset, bytes;
    bool in_vram;
} allocations[MOST_ALLOCATIONS];
static uint32_t lowest_free;
static uint64_t next_offset = MAX_CARDS * DOORBELL_PAGE_BYTES;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* As in the real driver, a handle is the card's id and the lowest number that is not in use. */
static struct allocation *allocation_of(uint64_t handle) {
    uint32_t number = (uint32_t)handle;
    return number < MOST_ALLOCATIONS && allocations[number].card ? &allocations[number] : NULL;
}

int memory_allocate(struct kfd_ioctl_alloc_memory_of_gpu_args *arguments) {
    struct card *card = card_with_id(arguments->gpu_id);
    if (!card || !arguments->size) return EINVAL;
    uint64_t bytes = round_up(arguments->size, PAGE_BYTES);
    bool in_vram = arguments->flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM;
    pthread_mutex_lock(&lock);
    while (allocation_of(lowest_free)) lowest_free++;
    bool fits = bytes && lowest_free < MOST_ALLOCATIONS && (!in_vram || card_take(card, bytes));
    if (fits) {
        allocations[lowest_free] = (struct allocation){card, next_offset, bytes, in_vram};
        arguments->handle = (uint64_t)arguments->gpu_id << 32 | lowest_free;
        arguments->mmap_offset = next_offset;
        next_offset += bytes;
        if (in_vram) process_show_vram(card);
    }
    pthread_mutex_unlock(&lock);
    return fits ? 0 : ENOMEM;
}

int memory_free(const struct kfd_ioctl_free_memory_of_gpu_args *arguments) {
    pthread_mutex_lock(&lock);
    struct allocation *freed = allocation_of(arguments->handle);
    if (freed) {
        if (!freed->card->file->spec.instant)
            fallocate(memory_file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)freed->offset,
                      (off_t)freed->bytes);
        if (freed->in_vram) {
            card_give(freed->card, freed->bytes);
            process_show_vram(freed->card);
        }
        freed->card = NULL;
        lowest_free = MIN(lowest_free, (uint32_t)arguments->handle);
    }
    pthread_mutex_unlock(&lock);
    return freed ? 0 : EINVAL;
}

int memory_available(struct kfd_ioctl_get_available_memory_args *arguments) {
    struct card *card = card_with_id(arguments->gpu_id);
    if (!card) return EINVAL;
    if (!card->file->spec.instant) card_reap(card);
    uint64_t total_bytes = card->file->spec.vram_bytes;
    arguments->available = total_bytes - MIN(total_bytes, card_used_bytes(card));
    return 0;
}

/* HSA maps a virtual allocation by exporting it and importing it again. The file that stands for
 * it holds where it lies in `memory_file`. */
int memory_export(export_arguments *arguments) {
    pthread_mutex_lock(&lock);
    struct allocation *exported = allocation_of(arguments->handle);
    uint64_t offset = exported ? exported->offset : 0;
    pthread_mutex_unlock(&lock);
    if (!exported) return EINVAL;
    int file = memfd_create("simulated dma-buf", MFD_CLOEXEC);
    if (file < 0) return errno;
    arguments->dmabuf_fd = (uint32_t)file;
    return write(file, &offset, sizeof offset) == sizeof offset ? 0 : ENOMEM;
}
