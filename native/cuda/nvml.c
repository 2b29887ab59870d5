/* NVML shows one card, at index 0, with the slice's memory and the slice's processes.
 *
 * Its other readings, such as utilisation and temperature, are the whole card's. These hooks only
 * read the counters, so a monitor takes no slot and works in a forked child.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "core/link.h"
#include "core/slice.h"
#include "core/vram.h"
#include "cuda/driver.h"
#include "interpose/loader.h"

#define NO_INSTANCE 0xffffffff
#define COMPUTE_PROCESSES 0

#define ENTER(name)                                                                                \
    do {                                                                                           \
        if (!driver_load(NVML))                                                                    \
            return NVML_ERROR_LIBRARY_NOT_FOUND;                                                   \
        if (!real.name)                                                                            \
            return NVML_ERROR_FUNCTION_NOT_FOUND;                                                  \
    } while (0)

static nvmlReturn_t own_card(nvmlDevice_t *device)
{
    if (!slice_open())
        return NVML_ERROR_NOT_FOUND;
    link_find_card(false);
    return slice_has_any_card() ? REAL(nvmlDeviceGetHandleByIndex_v2, 0, device)
                                : REAL(nvmlDeviceGetHandleByUUID, slice.limits.card, device);
}

/* The number that CUDA_VISIBLE_DEVICES starts with, or 0. CUDA takes any number for the slice's
 * card, and programs use the same number as an index into NVML, so it must work here too. */
static unsigned named_index(void)
{
    const char *setting = getenv("CUDA_VISIBLE_DEVICES");
    long number = setting && !slice_has_any_card() ? strtol(setting, NULL, 10) : 0;
    return number > 0 && number < MOST_CARDS ? (unsigned)number : 0;
}

static bool pytorch_is_loaded(void)
{
    void *library = next_dlopen()("libc10_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
    if (library)
        dlclose(library);
    dlerror();
    return library != NULL;
}

/* Until its first use of CUDA, PyTorch counts the numbers in CUDA_VISIBLE_DEVICES that are below
 * NVML's count. For "1" to be one card there, the count must be 2. Monitors still get 1. */
static nvmlReturn_t count_own(nvmlReturn_t result, unsigned *count)
{
    nvmlDevice_t device;
    if (result != NVML_SUCCESS)
        return result;
    *count = own_card(&device) != NVML_ERROR_NOT_FOUND && *count;
    if (*count && named_index() && pytorch_is_loaded())
        *count = named_index() + 1;
    return result;
}

static nvmlReturn_t by_index(unsigned index, nvmlDevice_t *device)
{
    return slice_open() && index <= named_index() ? own_card(device) : NVML_ERROR_INVALID_ARGUMENT;
}

static nvmlReturn_t only_own(nvmlReturn_t result, nvmlDevice_t *device)
{
    nvmlDevice_t own;
    if (result != NVML_SUCCESS || (own_card(&own) == NVML_SUCCESS && own == *device))
        return result;
    *device = NULL;
    return NVML_ERROR_NOT_FOUND;
}

#define COUNT_HOOK(name) DEFINE_HOOK(name, (unsigned *count), count_own(real.name(count), count))
#define INDEX_HOOK(name)                                                                           \
    DEFINE_HOOK(name, (unsigned index, nvmlDevice_t *device), by_index(index, device))
#define HANDLE_HOOK(name, type)                                                                    \
    DEFINE_HOOK(name, (const type *id, nvmlDevice_t *card), only_own(real.name(id, card), card))

COUNT_HOOK(nvmlDeviceGetCount)
COUNT_HOOK(nvmlDeviceGetCount_v2)
INDEX_HOOK(nvmlDeviceGetHandleByIndex)
INDEX_HOOK(nvmlDeviceGetHandleByIndex_v2)
HANDLE_HOOK(nvmlDeviceGetHandleByUUID, char)
HANDLE_HOOK(nvmlDeviceGetHandleByUUIDV, nvmlUUID_t)
HANDLE_HOOK(nvmlDeviceGetHandleBySerial, char)
HANDLE_HOOK(nvmlDeviceGetHandleByPciBusId, char)
HANDLE_HOOK(nvmlDeviceGetHandleByPciBusId_v2, char)

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned *index)
{
    ENTER(nvmlDeviceGetIndex);
    nvmlReturn_t result = real.nvmlDeviceGetIndex(device, index);
    if (result == NVML_SUCCESS)
        *index = 0;
    return result;
}

static nvmlMemory_t slice_memory(void)
{
    if (!slice_open())
        return (nvmlMemory_t){0};
    uint64_t total = slice_vram_bytes(), used = vram_used();
    used = used < total ? used : total;
    return (nvmlMemory_t){.total = total, .free = total - used, .used = used};
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory)
{
    ENTER(nvmlDeviceGetMemoryInfo);
    nvmlReturn_t result = real.nvmlDeviceGetMemoryInfo(device, memory);
    if (result == NVML_SUCCESS)
        *memory = slice_memory();
    return result;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory)
{
    ENTER(nvmlDeviceGetMemoryInfo_v2);
    nvmlReturn_t result = real.nvmlDeviceGetMemoryInfo_v2(device, memory);
    if (result == NVML_SUCCESS) {
        nvmlMemory_t own = slice_memory();
        *memory = (nvmlMemory_v2_t){memory->version, own.total, 0, own.free, own.used};
    }
    return result;
}

/* The rows come from the slots, since an older driver's pids mean nothing inside a container.
 * Each form of row is the start of the next, so `row_size` chooses the form. */
static nvmlReturn_t list_processes(nvmlReturn_t result, unsigned room, unsigned *count, void *rows,
                                   size_t row_size)
{
    if (result != NVML_SUCCESS && result != NVML_ERROR_INSUFFICIENT_SIZE)
        return result;
    *count = 0;
    for (unsigned index = 0; slice_open() && index < SLOT_COUNT; index++) {
        struct slot *slot = &slice.counters->slots[index];
        nvmlProcessDetail_v1_t row = {slot_pid(slot), slot->bytes, NO_INSTANCE, NO_INSTANCE, 0};
        if (!row.pid || !row.usedGpuMemory)
            continue;
        if (rows && *count < room)
            memcpy((char *)rows + *count * row_size, &row, row_size);
        ++*count;
    }
    return *count > (rows ? room : 0) ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

#define PROCESSES_HOOK(name, type)                                                                 \
    nvmlReturn_t name(nvmlDevice_t device, unsigned *count, type *rows)                            \
    {                                                                                              \
        ENTER(name);                                                                               \
        unsigned none = 0;                                                                         \
        if (!count)                                                                                \
            return NVML_ERROR_INVALID_ARGUMENT;                                                    \
        return list_processes(real.name(device, &none, NULL), *count, count, rows, sizeof *rows);  \
    }

PROCESSES_HOOK(nvmlDeviceGetComputeRunningProcesses, nvmlProcessInfo_v1_t)
PROCESSES_HOOK(nvmlDeviceGetComputeRunningProcesses_v2, nvmlProcessInfo_v2_t)
PROCESSES_HOOK(nvmlDeviceGetComputeRunningProcesses_v3, nvmlProcessInfo_v2_t)

nvmlReturn_t nvmlDeviceGetRunningProcessDetailList(nvmlDevice_t device,
                                                   nvmlProcessDetailList_t *list)
{
    ENTER(nvmlDeviceGetRunningProcessDetailList);
    if (!list || list->mode != COMPUTE_PROCESSES)
        return real.nvmlDeviceGetRunningProcessDetailList(device, list);
    nvmlProcessDetailList_t none = {.version = list->version, .mode = list->mode};
    return list_processes(real.nvmlDeviceGetRunningProcessDetailList(device, &none),
                          list->numProcArrayEntries, &list->numProcArrayEntries, list->procArray,
                          sizeof *list->procArray);
}
