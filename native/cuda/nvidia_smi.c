/* Makes nvidia-smi show the slice's card on a machine that has several.
 *
 * nvidia-smi gets its handles from a private table of NVML's functions and not from the public call
 * that nvml.c guards, so it would show the machine's first card. It is given a copy of that table
 * with one function wrapped. NVIDIA's mock of NVML (NVIDIA/k8s-test-infra) is the source for the
 * table's layout. Since another driver's may differ, the wrapper passes every argument on, and
 * changes an answer only if it is the one that the public call gives.
 */
#include <string.h>

#include "cuda/driver.h"

/* The table's first word is its size in bytes. The others are functions. */
#define HANDLE_BY_INDEX_SLOT 81
#define MOST_SLOTS 2048

static const unsigned char table_id[16] = {0xc4, 0xfe, 0x3e, 0x6c, 0xc9, 0x8f, 0x6c, 0x4e,
                                           0xa3, 0x27, 0xee, 0x69, 0x6e, 0x12, 0xf7, 0xc4};

typedef nvmlReturn_t private_function(WORDS_6);

static private_function *real_handle_by_index;
static uintptr_t wrapped_table[MOST_SLOTS];

static nvmlReturn_t handle_by_index(WORDS_6)
{
    nvmlReturn_t result = real_handle_by_index(a1, a2, a3, a4, a5, a6);
    unsigned index = (unsigned)a1;
    nvmlDevice_t *device = (nvmlDevice_t *)a2, expected;
    if (result != NVML_SUCCESS || index >= MOST_CARDS || !device ||
        REAL(nvmlDeviceGetHandleByIndex_v2, index, &expected) != NVML_SUCCESS ||
        *device != expected)
        return result;
    return nvmlDeviceGetHandleByIndex_v2(index, device);
}

static bool has_only_one_card(void)
{
    unsigned count;
    return REAL(nvmlDeviceGetCount_v2, &count) == NVML_SUCCESS && count == 1;
}

nvmlReturn_t nvmlInternalGetExportTable(const uintptr_t **table, const CUuuid *id)
{
    if (!driver_load(NVML))
        return NVML_ERROR_LIBRARY_NOT_FOUND;
    if (!real.nvmlInternalGetExportTable)
        return NVML_ERROR_FUNCTION_NOT_FOUND;
    nvmlReturn_t result = real.nvmlInternalGetExportTable(table, id);
    if (result != NVML_SUCCESS || memcmp(id, table_id, sizeof table_id) != 0 || has_only_one_card())
        return result;
    const uintptr_t *slots = *table;
    size_t count = slots[0] / sizeof *slots;
    if (count <= HANDLE_BY_INDEX_SLOT || count > MOST_SLOTS || !slots[HANDLE_BY_INDEX_SLOT])
        return result;
    real_handle_by_index = (private_function *)slots[HANDLE_BY_INDEX_SLOT];
    for (size_t at = 0; at < count; at++)
        wrapped_table[at] = at == HANDLE_BY_INDEX_SLOT ? (uintptr_t)handle_by_index : slots[at];
    *table = wrapped_table;
    return result;
}
