/* What a card says about itself. */
#include "driver.h"

#include <stdio.h>

bool device_join(struct device *device) {
    if (device->card.client >= 0) return true;
    if (!schedule_join(&device->card)) return false;
    const struct client *client = &device->card.file->clients[device->card.client];
    for (int channel = 0; channel < CHANNELS; channel++)
        device->submitted.counts[channel] = client->tail[channel];
    device->finished = device->submitted;
    return true;
}

API(cuDeviceGetCount, 2000, , int *out) {
    ENTER();
    return ANSWER(out, device_count);
}

API(cuDeviceGet, 2000, , int *out, int ordinal) {
    ENTER_DEVICE(ordinal);
    return ANSWER(out, ordinal);
}

API(cuDeviceGetName, 2000, , char *out, int size, int ordinal) {
    ENTER_DEVICE(ordinal);
    REQUIRE(out && size > 0, INVALID_VALUE);
    snprintf(out, (size_t)size, "%s", device->spec->name);
    return SUCCESS;
}

API(cuDeviceGetUuid, 11040, _v2, void *out, int ordinal) {
    ENTER_DEVICE(ordinal);
    REQUIRE(out, INVALID_VALUE);
    memcpy(out, device->spec->uuid, sizeof device->spec->uuid);
    return SUCCESS;
}

API(cuDeviceGetUuid, 9020, , void *out, int ordinal) { return cuDeviceGetUuid_v2(out, ordinal); }

API(cuDeviceTotalMem, 3020, _v2, size_t *out, int ordinal) {
    ENTER_DEVICE(ordinal);
    return ANSWER(out, device->spec->vram_bytes);
}

API(cuDeviceTotalMem, 2000, , unsigned *out, int ordinal) {
    size_t bytes;
    REQUIRE(out, INVALID_VALUE);
    TRY(cuDeviceTotalMem_v2(&bytes, ordinal));
    *out = (unsigned)MIN(bytes, UINT32_MAX);
    return SUCCESS;
}

API(cuDeviceGetPCIBusId, 4010, , char *out, int size, int ordinal) {
    ENTER_DEVICE(ordinal);
    REQUIRE(out && size > 0, INVALID_VALUE);
    snprintf(out, (size_t)size, "0000:%02X:00.0", device->card.index + 1);
    return SUCCESS;
}

API(cuDeviceGetByPCIBusId, 4010, , int *out, const char *id) {
    ENTER();
    unsigned domain, bus;
    REQUIRE(out && id && sscanf(id, "%x:%x:", &domain, &bus) == 2, INVALID_VALUE);
    for (*out = 0; *out < device_count; ++*out)
        if (bus == (unsigned)devices[*out].card.index + 1) return SUCCESS;
    return INVALID_DEVICE;
}

API(cuDeviceComputeCapability, 2000, , int *major, int *minor, int ordinal) {
    ENTER_DEVICE(ordinal);
    REQUIRE(major && minor, INVALID_VALUE);
    *major = (int)device->spec->major;
    *minor = (int)device->spec->minor;
    return SUCCESS;
}

API(cuDeviceCanAccessPeer, 4000, , int *out, int ordinal, UNUSED int peer) {
    ENTER_DEVICE(ordinal);
    return ANSWER(out, 0);
}

static uint32_t attribute_value(const struct device *device, int attribute) {
    const struct spec *spec = device->spec;
    switch (attribute) {
    case 1: case 2: case 3: return 1024;          /* Threads in a block, and its x and y. */
    case 4: return 64;                            /* A block's z. */
    case 5: case 11: return INT32_MAX;            /* A grid's x; the largest pitch. */
    case 6: case 7: return 65535;                 /* A grid's y and z. */
    case 8: return 48 << 10;                      /* Shared memory for a block. */
    case 9: case 81: case 97: return 64 << 10;    /* Constant and opt-in shared memory. */
    case 10: case 51: return 32;                  /* A warp; texture pitch alignment. */
    case 12: case 82: return 65536;               /* Registers. */
    case 13: return CLOCK_MHZ * 1000;
    case 14: case 30: return 512;                 /* Texture and surface alignment. */
    case 16: return spec->multiprocessors;
    case 18: return spec->integrated;
    case 33: return (uint32_t)device->card.index + 1; /* PCI bus. */
    case 36: return 5000000;                      /* Memory clock. */
    case 37: return 256;                          /* Memory bus width. */
    case 38: return 4 << 20;                      /* L2 cache. */
    case 39: return spec->threads_per_multiprocessor;
    case 40: return 2;                            /* Copy engines. */
    case 75: return spec->major;
    case 76: return spec->minor;
    case 87: return 32;                           /* Single to double precision speed. */
    case 106: return 16;                          /* Blocks on a multiprocessor. */
    case 115: case 119: case 142: case 144: return spec->pools;
    /* Overlap, mapped host memory, concurrent kernels, unified addresses, stream priorities,
     * managed memory, preemption, cooperative launch, host registration, virtual memory and its
     * descriptors, sparse and deferred arrays. */
    case 15: case 19: case 31: case 41: case 78: case 83: case 89: case 90: case 95: case 99:
    case 102: case 103: case 112: case 121: case 141: case 145: return 1;
    default: return 0;
    }
}

API(cuDeviceGetAttribute, 2000, , int *out, int attribute, int ordinal) {
    ENTER_DEVICE(ordinal);
    REQUIRE(attribute > 0 && attribute < 200, INVALID_VALUE);
    return ANSWER(out, (int)attribute_value(device, attribute));
}
