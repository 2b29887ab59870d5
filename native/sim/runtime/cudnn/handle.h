/* The stand-in for libcudnn. Its layers take time and compute nothing. */
#pragma once

#include "driver.h"

#include <cudnn.h>

/* Queues one kernel on the handle's stream. */
cudnnStatus_t run_layer(cudnnHandle_t handle, double multiplications);
