/* Virtual memory. An allocation is charged until its last handle and its last mapping are gone.
 *
 * Host allocations and imported handles are never recorded, so they cost and refund nothing.
 */
#include "cuda/virtual.h"

#include <pthread.h>
#include <stdlib.h>

#include "core/map.h"
#include "cuda/entry.h"
#include "cuda/memory.h"

struct allocation {
    struct entry entry; /* In `allocations` while it has handles. */
    uint64_t bytes;
    uint64_t handles;
    uint64_t mappings;
};

/* Keyed by its address, or by the array that it backs. Its allocation is NULL if not ours. */
struct mapping {
    struct entry entry;
    uint64_t size;
    struct allocation *allocation;
};

/* Held across the driver's call, so that a handle or an address cannot be reused too early. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct map allocations, mappings, array_mappings;

static void free_if_unused(struct allocation *allocation)
{
    if (allocation->handles || allocation->mappings)
        return;
    vram_refund(allocation->bytes);
    free(allocation);
}

/* With no host memory for the record, the allocation stays charged for good. */
static void add_mapping(struct map *map, uint64_t key, uint64_t size, struct allocation *allocation)
{
    if (allocation)
        allocation->mappings++;
    struct mapping *mapping = malloc(sizeof *mapping);
    if (mapping) {
        *mapping = (struct mapping){.size = size, .allocation = allocation};
        map_add(map, &mapping->entry, key);
    }
}

static void drop_mapping(struct map *map, struct mapping *mapping)
{
    map_remove(map, &mapping->entry);
    if (mapping->allocation) {
        mapping->allocation->mappings--;
        free_if_unused(mapping->allocation);
    }
    free(mapping);
}

static CUresult create(CUmemGenericAllocationHandle *handle, size_t size,
                       const CUmemAllocationProp *properties, unsigned long long flags)
{
    struct claim claim;
    if (!memory_claim(&claim, size, size))
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct allocation *allocation = malloc(sizeof *allocation);
    CUresult result =
        allocation ? real.cuMemCreate(handle, size, properties, flags) : CUDA_ERROR_OUT_OF_MEMORY;
    vram_settle(&claim, result ? 0 : size);
    if (result) {
        free(allocation);
        return result;
    }
    *allocation = (struct allocation){.bytes = size, .handles = 1};
    pthread_mutex_lock(&lock);
    map_add(&allocations, &allocation->entry, *handle);
    pthread_mutex_unlock(&lock);
    return result;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    ENTER(cuMemCreate);
    if (!properties || is_on_host(properties->type, &properties->location))
        return real.cuMemCreate(handle, size, properties, flags);
    if (properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE &&
        properties->location.id != own_device)
        return CUDA_ERROR_INVALID_DEVICE;
    CUresult refusal = begin_taking();
    return refusal ? refusal : end_taking(create(handle, size, properties, flags));
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    ENTER_OR_POSTPONE(cuMemRelease, handle, 0);
    pthread_mutex_lock(&lock);
    CUresult result = real.cuMemRelease(handle);
    struct allocation *allocation = result ? NULL : map_find(&allocations, handle);
    if (allocation && --allocation->handles == 0) {
        map_remove(&allocations, &allocation->entry);
        free_if_unused(allocation);
    }
    pthread_mutex_unlock(&lock);
    return result;
}

static struct allocation *allocation_at(uint64_t address)
{
    struct mapping *mapping = map_next(&mappings, NULL);
    while (mapping && address - mapping->entry.key >= mapping->size)
        mapping = map_next(&mappings, &mapping->entry);
    return mapping ? mapping->allocation : NULL;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address)
{
    ENTER(cuMemRetainAllocationHandle);
    pthread_mutex_lock(&lock);
    CUresult result = real.cuMemRetainAllocationHandle(handle, address);
    struct allocation *allocation = result ? NULL : map_find(&allocations, *handle);
    if (result == CUDA_SUCCESS && !allocation)
        allocation = allocation_at((uintptr_t)address);
    if (allocation && allocation->handles++ == 0)
        map_add(&allocations, &allocation->entry, *handle);
    pthread_mutex_unlock(&lock);
    return result;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    ENTER(cuMemMap);
    pthread_mutex_lock(&lock);
    CUresult result = real.cuMemMap(address, size, offset, handle, flags);
    if (result == CUDA_SUCCESS)
        add_mapping(&mappings, address, size, map_find(&allocations, handle));
    pthread_mutex_unlock(&lock);
    return result;
}

/* One call may unmap many mappings. They usually lie end to end, which saves a search. */
static void drop_range(uint64_t address, uint64_t size)
{
    struct mapping *mapping, *next;
    while (size && (mapping = map_find(&mappings, address)) && mapping->size <= size) {
        address += mapping->size;
        size -= mapping->size;
        drop_mapping(&mappings, mapping);
    }
    for (mapping = size ? map_next(&mappings, NULL) : NULL; mapping; mapping = next) {
        next = map_next(&mappings, &mapping->entry);
        uint64_t offset = mapping->entry.key - address;
        if (offset < size && mapping->size <= size - offset)
            drop_mapping(&mappings, mapping);
    }
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size)
{
    ENTER_OR_POSTPONE(cuMemUnmap, address, size);
    pthread_mutex_lock(&lock);
    CUresult result = real.cuMemUnmap(address, size);
    if (result == CUDA_SUCCESS)
        drop_range(address, size);
    pthread_mutex_unlock(&lock);
    return result;
}

static bool backs(const struct allocation *allocation, uint64_t array)
{
    for (struct entry *entry = map_find(&array_mappings, array); entry; entry = entry->next) {
        if (entry->key == array && ((struct mapping *)entry)->allocation == allocation)
            return true;
    }
    return false;
}

/* Tiles are not followed one by one: what has backed an array is charged until the array ends. */
static CUresult map_arrays(__typeof__(cuMemMapArrayAsync) *call, CUarrayMapInfo *list,
                           unsigned count, CUstream stream)
{
    pthread_mutex_lock(&lock);
    CUresult result = call(list, count, stream);
    for (unsigned index = 0; result == CUDA_SUCCESS && index < count; index++) {
        struct allocation *allocation = map_find(&allocations, list[index].memHandle);
        uint64_t array = (uintptr_t)list[index].resource;
        if (allocation && list[index].memOperationType == CU_MEM_OPERATION_TYPE_MAP &&
            !backs(allocation, array))
            add_mapping(&array_mappings, array, 0, allocation);
    }
    pthread_mutex_unlock(&lock);
    return result;
}

#define MAP_ARRAYS_HOOK(name)                                                                      \
    DEFINE_HOOK(name, (CUarrayMapInfo * list, unsigned count, CUstream stream),                    \
                map_arrays(real.name, list, count, stream))

MAP_ARRAYS_HOOK(cuMemMapArrayAsync)
MAP_ARRAYS_HOOK(cuMemMapArrayAsync_ptsz)

void virtual_drop_array(void *array)
{
    pthread_mutex_lock(&lock);
    for (struct mapping *mapping; (mapping = map_find(&array_mappings, (uintptr_t)array));)
        drop_mapping(&array_mappings, mapping);
    pthread_mutex_unlock(&lock);
}
