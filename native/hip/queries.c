/* Makes HSA, and so HIP, describe the slice as the only card. Free memory needs no hook here: HSA
 * asks the kernel for it, and requests.c answers. */
#include <stdlib.h>
#include <string.h>

#include "core/slice.h"
#include "hip/entry.h"
#include "hip/runtime.h"

#define SELECTS_CARDS "ROCR_VISIBLE_DEVICES"
/* What HSA answers on a machine with no card. */
#define NO_CARD HSA_STATUS_ERROR_OUT_OF_RESOURCES

/* HSA reads the variable as it starts. A user may still hide every card. */
hsa_status_t hsa_init(void)
{
    if (!HAS_REAL(hsa_init) || !slice_open())
        return NO_CARD;
    const char *now = getenv(SELECTS_CARDS);
    bool keep = now && (!now[0] || now[0] == '-' || strcmp(now, slice.limits.card) == 0);
    if (!keep && !in_slice && !slice_has_any_card())
        setenv(SELECTS_CARDS, slice.limits.card, 1);
    return real.hsa_init();
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t pool,
                                          hsa_amd_memory_pool_info_t attribute, void *value)
{
    if (!HAS_REAL(hsa_amd_memory_pool_get_info))
        return NO_CARD;
    hsa_status_t status = real.hsa_amd_memory_pool_get_info(pool, attribute, value);
    bool is_size = attribute == HSA_AMD_MEMORY_POOL_INFO_SIZE ||
                   attribute == HSA_AMD_MEMORY_POOL_INFO_ALLOC_MAX_SIZE;
    hsa_amd_memory_pool_location_t location;
    if (status == HSA_STATUS_SUCCESS && is_size && in_slice &&
        !real.hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_LOCATION, &location) &&
        location == HSA_AMD_MEMORY_POOL_LOCATION_GPU)
        *(size_t *)value = size_at_most(*(size_t *)value, slice_vram_bytes());
    return status;
}

/* HIP gives this count as the card's multiprocessors. Libraries size their grids by it, and a
 * cooperative launch that needs more than the slice has would never end. */
static COLD hsa_status_t count_compute_units(hsa_agent_t agent, hsa_agent_info_t attribute,
                                             uint32_t *count)
{
    hsa_status_t status = real.hsa_agent_get_info(agent, attribute, count);
    if (status == HSA_STATUS_SUCCESS && in_slice && slice.limits.compute_unit_count)
        *count = (uint32_t)size_at_most(*count, slice.limits.compute_unit_count);
    return status;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void *value)
{
    if (!HAS_REAL(hsa_agent_get_info))
        return NO_CARD;
    if (unlikely(attribute == HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT))
        return count_compute_units(agent, attribute, value);
    return real.hsa_agent_get_info(agent, attribute, value);
}

static bool has_bit(const uint32_t *mask, uint32_t bit) { return mask[bit / 32] >> bit % 32 & 1; }

/* A program numbers the compute units that it was told of from 0, wherever they lie on the card. */
hsa_status_t hsa_amd_queue_cu_set_mask(const hsa_queue_t *queue, uint32_t bits, const uint32_t *mask)
{
    if (!HAS_REAL(hsa_amd_queue_cu_set_mask))
        return NO_CARD;
    if (!in_slice || !slice.limits.compute_unit_count || !bits || !mask)
        return real.hsa_amd_queue_cu_set_mask(queue, bits, mask);
    uint32_t on_card[MASK_WORDS] = {0};
    for (uint32_t unit = 0, number = 0; unit < MASK_WORDS * 32 && number < bits; unit++) {
        if (has_bit(slice.limits.compute_mask, unit) && has_bit(mask, number++))
            on_card[unit / 32] |= UINT32_C(1) << unit % 32;
    }
    return real.hsa_amd_queue_cu_set_mask(queue, MASK_WORDS * 32, on_card);
}
