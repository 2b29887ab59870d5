/* The stand-in for libcupti, NVIDIA's profiling library. JAX does not start without its version.
 * It refuses to profile, so a framework's profiler records the host's work alone.
 */
#include "driver.h"

#include <cupti_version.h>

CUptiResult cuptiGetVersion(uint32_t *version) {
    *version = CUPTI_API_VERSION;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text) {
    *text = result ? "the simulator cannot profile kernels" : "no error";
    return CUPTI_SUCCESS;
}
ALIAS(cuptiGetErrorMessage, cuptiGetResultString);

static CUptiResult refuse(void) { return CUPTI_ERROR_NOT_SUPPORTED; }
ALIAS(cuptiSubscribe, refuse);
