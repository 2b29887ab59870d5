/* The requests to AMD's kernel driver (KFD) that the library looks at. Linux never changes their
 * meaning, though it may add members at the end. tests/amd/library/test_headers.py checks them. */
#pragma once

#include <stdint.h>
#include <sys/ioctl.h>

#define AMDKFD_IOC_GET_VERSION _IOR('K', 0x01, struct kfd_ioctl_get_version_args)
#define AMDKFD_IOC_CREATE_QUEUE _IOWR('K', 0x02, struct kfd_ioctl_create_queue_args)
#define AMDKFD_IOC_DESTROY_QUEUE _IOWR('K', 0x03, struct kfd_ioctl_destroy_queue_args)
#define AMDKFD_IOC_ALLOC_MEMORY_OF_GPU _IOWR('K', 0x16, struct kfd_ioctl_alloc_memory_of_gpu_args)
#define AMDKFD_IOC_FREE_MEMORY_OF_GPU _IOW('K', 0x17, struct kfd_ioctl_free_memory_of_gpu_args)
#define AMDKFD_IOC_SET_CU_MASK _IOW('K', 0x1A, struct kfd_ioctl_set_cu_mask_args)
#define AMDKFD_IOC_AVAILABLE_MEMORY _IOWR('K', 0x23, struct kfd_ioctl_get_available_memory_args)

#define KFD_IOC_ALLOC_MEM_FLAGS_VRAM 1
#define KFD_IOC_QUEUE_TYPE_COMPUTE 0
#define KFD_IOC_QUEUE_TYPE_COMPUTE_AQL 2

/* A request's number without the size of its arguments, which differs between releases. */
#define REQUEST_KIND(request) ((uint32_t)(request) & ~(uint32_t)IOCSIZE_MASK)

struct kfd_ioctl_get_version_args {
    uint32_t major_version, minor_version;
};

struct kfd_ioctl_create_queue_args {
    uint64_t ring_base_address, write_pointer_address, read_pointer_address, doorbell_offset;
    uint32_t ring_size, gpu_id, queue_type, queue_percentage, queue_priority, queue_id;
    uint64_t eop_buffer_address, eop_buffer_size, ctx_save_restore_address;
    uint32_t ctx_save_restore_size, ctl_stack_size;
};

struct kfd_ioctl_destroy_queue_args {
    uint32_t queue_id, pad;
};

struct kfd_ioctl_alloc_memory_of_gpu_args {
    uint64_t va_addr, size, handle, mmap_offset;
    uint32_t gpu_id, flags;
};

struct kfd_ioctl_free_memory_of_gpu_args {
    uint64_t handle;
};

struct kfd_ioctl_set_cu_mask_args {
    uint32_t queue_id, num_cu_mask;
    uint64_t cu_mask_ptr;
};

struct kfd_ioctl_get_available_memory_args {
    uint64_t available;
    uint32_t gpu_id, pad;
};
