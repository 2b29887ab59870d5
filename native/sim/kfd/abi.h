/* The rest of the kernel driver's interface that the simulator answers, and what a card reads from
 * its queues. tests/amd/library/test_headers.py checks them. */
#pragma once

#include "../../hip/kfd.h"

#define AMDKFD_IOC_GET_CLOCK_COUNTERS _IOWR('K', 0x05, struct kfd_ioctl_get_clock_counters_args)
#define AMDKFD_IOC_CREATE_EVENT _IOWR('K', 0x08, struct kfd_ioctl_create_event_args)
#define AMDKFD_IOC_DESTROY_EVENT _IOW('K', 0x09, struct kfd_ioctl_set_event_args)
#define AMDKFD_IOC_SET_EVENT _IOW('K', 0x0A, struct kfd_ioctl_set_event_args)
#define AMDKFD_IOC_RESET_EVENT _IOW('K', 0x0B, struct kfd_ioctl_set_event_args)
#define AMDKFD_IOC_WAIT_EVENTS _IOWR('K', 0x0C, struct kfd_ioctl_wait_events_args)
#define AMDKFD_IOC_GET_PROCESS_APERTURES_NEW                                                       \
    _IOWR('K', 0x14, struct kfd_ioctl_get_process_apertures_new_args)
#define AMDKFD_IOC_MAP_MEMORY_TO_GPU _IOWR('K', 0x18, struct kfd_ioctl_map_memory_to_gpu_args)
#define AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU _IOWR('K', 0x19, struct kfd_ioctl_map_memory_to_gpu_args)
#define AMDKFD_IOC_SET_XNACK_MODE _IOWR('K', 0x21, struct kfd_ioctl_set_xnack_mode_args)

/* These two are known by their numbers alone: the first's size varies, and Linux 6.1 lacks the
 * second. */
enum { REQUEST_SVM = 0x20, REQUEST_EXPORT_DMABUF = 0x24 };

#define KFD_IOC_WAIT_RESULT_COMPLETE 0
#define KFD_IOC_WAIT_RESULT_TIMEOUT 1
#define KFD_SIGNAL_EVENT_LIMIT 4096

struct kfd_ioctl_get_clock_counters_args {
    uint64_t gpu_clock_counter, cpu_clock_counter, system_clock_counter, system_clock_freq;
    uint32_t gpu_id, pad;
};

struct kfd_ioctl_create_event_args {
    uint64_t event_page_offset;
    uint32_t event_trigger_data, event_type, auto_reset, node_id, event_id, event_slot_index;
};

struct kfd_ioctl_set_event_args {
    uint32_t event_id, pad;
};

struct kfd_event_data {
    uint64_t last_event_age, unread[4];
    uint32_t event_id, pad;
};

struct kfd_ioctl_wait_events_args {
    uint64_t events_ptr;
    uint32_t num_events, wait_for_all, timeout, wait_result;
};

struct kfd_process_device_apertures {
    uint64_t lds_base, lds_limit, scratch_base, scratch_limit, gpuvm_base, gpuvm_limit;
    uint32_t gpu_id, pad;
};

struct kfd_ioctl_get_process_apertures_new_args {
    uint64_t kfd_process_device_apertures_ptr;
    uint32_t num_of_nodes, pad;
};

struct kfd_ioctl_map_memory_to_gpu_args {
    uint64_t handle, device_ids_array_ptr;
    uint32_t n_devices, n_success;
};

struct kfd_ioctl_set_xnack_mode_args {
    int32_t xnack_enabled;
};

typedef struct {
    uint64_t handle;
    uint32_t flags, dmabuf_fd;
} export_arguments;

/* HSA's amd_signal_t. */
typedef struct {
    int64_t kind;
    _Atomic int64_t value;
    uint64_t event_mailbox_ptr;
    uint32_t event_id, reserved1;
    uint64_t start_ts, end_ts;
} card_signal;

enum { PACKET_VENDOR, PACKET_INVALID, PACKET_DISPATCH, PACKET_BARRIER_AND, PACKET_BARRIER_OR = 5 };
enum { VENDOR_BARRIER_VALUE = 2 };
enum { IS_EQUAL, IS_NOT_EQUAL, IS_LESS, IS_AT_LEAST };

/* One entry of an HSA queue. The low byte of its header is its type. */
typedef struct {
    _Atomic uint16_t header;
    uint8_t vendor_format, unread[5];
    union {
        card_signal *awaited[5];
        struct {
            card_signal *signal;
            int64_t value, mask;
            uint32_t condition;
        } barrier_value;
    };
    uint64_t reserved;
    card_signal *completion;
} card_packet;
