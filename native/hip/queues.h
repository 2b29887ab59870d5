/* The process's queues to the card. Each is confined to the slice's compute units from the moment
 * that it exists, whatever the environment says.
 *
 * A launch writes to a queue's memory and makes no call that could be hooked. So work is noticed by
 * reading how far each queue has been written and read, and a launch pays nothing.
 */
#pragma once

#include "core/base.h"
#include "hip/kfd.h"

/* These take the place of the kernel's requests, and answer as ioctl does. */
int queues_create(int file, unsigned long request, struct kfd_ioctl_create_queue_args *arguments);
int queues_destroy(int file, unsigned long request, struct kfd_ioctl_destroy_queue_args *arguments);
int queues_set_mask(int file, const struct kfd_ioctl_set_cu_mask_args *arguments);

/* Whether any queue has moved since this was last asked, or has work waiting. */
bool queues_take_activity(void);
