/* A stand-in for AMD's kernel driver, on which AMD's own HSA and HIP runtimes run unchanged.
 *
 * It is built as libdrm_amdgpu.so.1, which HSA loads, so no other process has it. Functions that
 * answer a request return 0 or an errno.
 */
#pragma once

#include "../card.h"
#include "abi.h"

/* As fracspawner/simulator/topology.py numbers the cards. */
enum { FIRST_GPU_ID = 1001, FIRST_RENDER_MINOR = 128 };
enum { DOORBELL_PAGE_BYTES = 8192 };

/* process.c */
extern char machine_folder[];
extern struct card cards[MAX_CARDS]; /* `file` is NULL for one that this process cannot reach. */
extern int memory_file;              /* Sparse. It backs all that is mapped from the devices. */
int process_open(void);
bool process_is_forked(void);
int process_open_render_node(int minor);
struct card *card_with_id(uint32_t gpu_id);
struct card *card_last_opened(void);
void process_show_vram(const struct card *card);
void process_show_occupancy(const struct card *card, unsigned compute_units);
void process_show_queue(uint32_t queue_id, const char *mask); /* NULL: it is gone. */

/* memory.c */
int memory_allocate(struct kfd_ioctl_alloc_memory_of_gpu_args *arguments);
int memory_free(const struct kfd_ioctl_free_memory_of_gpu_args *arguments);
int memory_available(struct kfd_ioctl_get_available_memory_args *arguments);
int memory_export(export_arguments *arguments);

/* events.c */
int event_create(struct kfd_ioctl_create_event_args *arguments);
int event_destroy(uint32_t id);
int event_set(uint32_t id);
int event_reset(uint32_t id);
int events_wait(struct kfd_ioctl_wait_events_args *arguments);

/* queues.c */
int queue_create(struct kfd_ioctl_create_queue_args *arguments);
int queue_destroy(uint32_t id);
int queue_set_mask(const struct kfd_ioctl_set_cu_mask_args *arguments);

/* requests.c */
int request_answer(unsigned long request, void *arguments);

/* drm.c */
int drm_open_render(int minor);
int drm_command(int file, unsigned long command, void *arguments, unsigned long size);
