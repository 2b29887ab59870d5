/* The few functions of libdrm that HSA calls. A device's handle is its card, and a buffer's is the
 * offset in `memory_file` at which it starts. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "driver.h"

enum { FAMILY_AI = 141, COUNTER_KHZ = 1000000 };

/* The start of libdrm's struct amdgpu_gpu_info. */
struct card_info {
    uint32_t asic_id, chip_rev, chip_external_rev, family_id;
    uint64_t ids_flags, max_engine_clk, max_memory_clk;
    uint32_t unread[8], gpu_counter_freq;
};

/* HSA asks for a buffer's short name, and at once for the place that goes with it. */
static _Thread_local uint64_t named_offset;

int drm_open_render(int minor) { return process_open_render_node(minor); }

/* The one command that HSA gives asks where a buffer can be mapped. */
int drm_command(UNUSED int file, UNUSED unsigned long command, void *arguments, unsigned long size) {
    if (size != sizeof named_offset) return -EINVAL;
    memcpy(arguments, &named_offset, size);
    return 0;
}

EXPORT int amdgpu_device_initialize(UNUSED int file, uint32_t *major, uint32_t *minor,
                                    struct card **device) {
    *major = 3;
    *minor = 57;
    return (*device = card_last_opened()) ? 0 : -ENODEV;
}

EXPORT int amdgpu_device_deinitialize(UNUSED struct card *device) { return 0; }

EXPORT int amdgpu_device_get_fd(UNUSED struct card *device) { return memory_file; }

EXPORT const char *amdgpu_get_marketing_name(struct card *device) { return device->file->spec.name; }

EXPORT int amdgpu_query_gpu_info(UNUSED struct card *device, struct card_info *info) {
    *info = (struct card_info){.family_id = FAMILY_AI, .gpu_counter_freq = COUNTER_KHZ};
    return 0;
}

EXPORT int amdgpu_bo_import(UNUSED struct card *device, UNUSED int type, uint32_t file,
                            uint64_t *buffer) {
    return pread((int)file, buffer, sizeof *buffer, 0) == sizeof *buffer ? 0 : -EINVAL;
}

EXPORT int amdgpu_bo_export(uint64_t buffer, UNUSED int type, uint32_t *name) {
    named_offset = buffer;
    *name = 1;
    return 0;
}

EXPORT int amdgpu_bo_free(UNUSED uint64_t buffer) { return 0; }

/* The card runs nothing, so it needs no page tables. */
EXPORT int amdgpu_bo_va_op(UNUSED uint64_t buffer, UNUSED uint64_t offset, UNUSED uint64_t size,
                           UNUSED uint64_t address, UNUSED uint64_t flags, UNUSED uint32_t change) {
    return 0;
}

EXPORT int amdgpu_bo_cpu_map(UNUSED uint64_t buffer, UNUSED void **address) { return -ENOSYS; }
