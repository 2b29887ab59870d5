/* The stand-in for libcudnn. Its layers take time and compute nothing. */
#pragma once

#include "driver.h"

#include <cudnn.h>

#define DESCRIPTOR(kind, contents)                                                                 \
    cudnnStatus_t cudnnCreate##kind##Descriptor(cudnn##kind##Descriptor_t *descriptor) {           \
        *descriptor = calloc(1, sizeof(contents));                                                 \
        return *descriptor ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_INTERNAL_ERROR;                   \
    }                                                                                              \
    cudnnStatus_t cudnnDestroy##kind##Descriptor(cudnn##kind##Descriptor_t descriptor) {           \
        free(descriptor);                                                                          \
        return CUDNN_STATUS_SUCCESS;                                                               \
    }

/* Queues one kernel on the handle's stream. */
cudnnStatus_t run_layer(cudnnHandle_t handle, double multiplications);
