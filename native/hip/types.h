/* The few types and values of HIP and HSA that the hooks need. tests/amd/library/test_headers.py checks
 * them against AMD's headers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef enum {
    hipSuccess = 0,
    hipErrorOutOfMemory = 2,
    hipErrorNoDevice = 100,
} hipError_t;

typedef struct ihipStream_t *hipStream_t;
typedef struct ihipMemPoolHandle_t *hipMemPool_t;
typedef struct ihipMemGenericAllocationHandle *hipMemGenericAllocationHandle_t;
typedef struct hipMemAllocationProp hipMemAllocationProp;
typedef struct hipPitchedPtr hipPitchedPtr;

typedef struct {
    size_t width, height, depth;
} hipExtent;

typedef enum {
    HSA_STATUS_SUCCESS = 0,
    HSA_STATUS_ERROR_OUT_OF_RESOURCES = 0x1008,
} hsa_status_t;

typedef enum {
    HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT = 0xA014,
} hsa_agent_info_t;

typedef enum {
    HSA_AMD_MEMORY_POOL_INFO_SIZE = 2,
    HSA_AMD_MEMORY_POOL_INFO_ALLOC_MAX_SIZE = 16,
    HSA_AMD_MEMORY_POOL_INFO_LOCATION = 17,
} hsa_amd_memory_pool_info_t;

typedef enum {
    HSA_AMD_MEMORY_POOL_LOCATION_GPU = 1,
} hsa_amd_memory_pool_location_t;

typedef struct hsa_queue_s hsa_queue_t;

typedef struct {
    uint64_t handle;
} hsa_agent_t;

typedef struct {
    uint64_t handle;
} hsa_amd_memory_pool_t;
