/* The ceiling. Every byte of VRAM that a process gets comes from one request to the kernel, whether
 * it is for an array, a pool, a graph, code or the runtime's scratch, so that request is what is
 * charged. The count is therefore the kernel's own. */
#pragma once

#include "core/vram.h"
#include "hip/kfd.h"

/* These take the place of the kernel's requests, and answer as ioctl does. */
int memory_allocate(int file, unsigned long request,
                    struct kfd_ioctl_alloc_memory_of_gpu_args *arguments);
int memory_free(int file, unsigned long request, struct kfd_ioctl_free_memory_of_gpu_args *arguments);

/* Claims whole pages, and tries once more if the slice seems full. */
bool memory_claim(struct claim *claim, uint64_t bytes);

/* Counts a refusal in the slice, and in this thread's own total. */
void memory_note_refusal(uint64_t bytes);
extern INTERNAL _Thread_local unsigned own_refusals;
