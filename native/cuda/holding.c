#include "cuda/holding.h"

#include "core/vendor.h"
#include "cuda/driver.h"

_Atomic unsigned created_contexts;

bool primary_is_active(bool if_unknown)
{
    unsigned flags;
    int active;
    return REAL(cuDevicePrimaryCtxGetState, own_device, &flags, &active) ? if_unknown : active;
}

bool vendor_has_context(void) { return created_contexts || primary_is_active(false); }
