/* Answers each ioctl of /dev/kfd. One that only configures the hardware succeeds and does nothing. */
#include <errno.h>

#include "driver.h"

#define APERTURE_BYTES (UINT64_C(1) << 32)

static int read_clocks(struct kfd_ioctl_get_clock_counters_args *clocks) {
    clocks->gpu_clock_counter = clocks->cpu_clock_counter = clocks->system_clock_counter = now_ns();
    clocks->system_clock_freq = 1000 * MS;
    return 0;
}

/* The ranges of addresses that a gfx9 card has. */
static int list_apertures(struct kfd_ioctl_get_process_apertures_new_args *arguments) {
    struct kfd_process_device_apertures *list = (void *)arguments->kfd_process_device_apertures_ptr;
    uint64_t lds = UINT64_C(1) << 48, scratch = UINT64_C(2) << 48;
    uint32_t count = 0;
    for (uint32_t id = FIRST_GPU_ID; id < FIRST_GPU_ID + MAX_CARDS; id++) {
        if (!card_with_id(id)) continue;
        if (count < arguments->num_of_nodes)
            list[count] = (struct kfd_process_device_apertures){
                lds, lds + APERTURE_BYTES - 1, scratch, scratch + APERTURE_BYTES - 1,
                0x10000, (UINT64_C(1) << 47) - 1, id, 0};
        count++;
    }
    arguments->num_of_nodes = arguments->num_of_nodes ? MIN(count, arguments->num_of_nodes) : count;
    return 0;
}

static int map_everywhere(struct kfd_ioctl_map_memory_to_gpu_args *arguments) {
    arguments->n_success = arguments->n_devices;
    return 0;
}

static int keep_xnack_off(struct kfd_ioctl_set_xnack_mode_args *arguments) {
    if (arguments->xnack_enabled > 0) return EPERM;
    arguments->xnack_enabled = 0;
    return 0;
}

int request_answer(unsigned long request, void *arguments) {
    const uint32_t *id = arguments;
    if (process_is_forked()) return EBADF;
    switch (_IOC_NR(request)) {
    case _IOC_NR(AMDKFD_IOC_GET_VERSION):
        *(struct kfd_ioctl_get_version_args *)arguments = (struct kfd_ioctl_get_version_args){1, 16};
        return 0;
    case _IOC_NR(AMDKFD_IOC_GET_CLOCK_COUNTERS): return read_clocks(arguments);
    case _IOC_NR(AMDKFD_IOC_GET_PROCESS_APERTURES_NEW): return list_apertures(arguments);
    case _IOC_NR(AMDKFD_IOC_SET_XNACK_MODE): return keep_xnack_off(arguments);
    case _IOC_NR(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU): return memory_allocate(arguments);
    case _IOC_NR(AMDKFD_IOC_FREE_MEMORY_OF_GPU): return memory_free(arguments);
    case _IOC_NR(AMDKFD_IOC_AVAILABLE_MEMORY): return memory_available(arguments);
    case _IOC_NR(AMDKFD_IOC_MAP_MEMORY_TO_GPU):
    case _IOC_NR(AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU): return map_everywhere(arguments);
    case REQUEST_EXPORT_DMABUF: return memory_export(arguments);
    case REQUEST_SVM: return EPERM;
    case _IOC_NR(AMDKFD_IOC_CREATE_EVENT): return event_create(arguments);
    case _IOC_NR(AMDKFD_IOC_DESTROY_EVENT): return event_destroy(*id);
    case _IOC_NR(AMDKFD_IOC_SET_EVENT): return event_set(*id);
    case _IOC_NR(AMDKFD_IOC_RESET_EVENT): return event_reset(*id);
    case _IOC_NR(AMDKFD_IOC_WAIT_EVENTS): return events_wait(arguments);
    case _IOC_NR(AMDKFD_IOC_CREATE_QUEUE): return queue_create(arguments);
    case _IOC_NR(AMDKFD_IOC_DESTROY_QUEUE): return queue_destroy(*id);
    case _IOC_NR(AMDKFD_IOC_SET_CU_MASK): return queue_set_mask(arguments);
    default: return 0;
    }
}
