#include "cuda/entry.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/link.h"
#include "core/listener.h"
#include "core/meter.h"
#include "core/observer.h"
#include "core/parking.h"
#include "core/slice.h"
#include "cuda/memory.h"
#include "cuda/wrappers.h"

static pthread_once_t joined = PTHREAD_ONCE_INIT;
static atomic_bool forked;

/* The driver refuses the child of a process that has used it. So do the hooks, which therefore
 * never touch a lock or a table that the fork caught in use, nor the parent's slot. */
static void leave_in_child(void)
{
    forked = true;
    mode = OUTSIDE;
}

static bool is_own_card(CUdevice device)
{
    CUuuid uuid;
    if (strncmp(slice.limits.card, "GPU-", 4) != 0 || REAL(cuDeviceGetUuid, &uuid, device))
        return device == 0;
    char text[48] = "GPU", *end = text + 3;
    for (int index = 0; index < 16; index++) {
        bool dash = index == 0 || (index >= 4 && index <= 10 && index % 2 == 0);
        end += sprintf(end, dash ? "-%02x" : "%02x", (unsigned char)uuid.bytes[index]);
    }
    return strncasecmp(text, slice.limits.card, strlen(slice.limits.card)) == 0;
}

static void join(void)
{
    /* The driver shows other cards too if something initialised it behind our back. */
    int count = 0;
    REAL(cuDeviceGetCount, &count);
    while (own_device < count && !is_own_card(own_device))
        own_device++;
    if ((own_device && own_device == count) || !slice_take_slot())
        return;
    pthread_atfork(NULL, NULL, leave_in_child);
    observer_start(memory_refresh);
    if (!slice.limits.on_demand)
        mode = meter_wanted() ? METERED : UNMETERED;
    else if (listener_start() && parking_start())
        mode = ON_DEMAND;
}

static CUresult check_slice(void)
{
    if (forked)
        return CUDA_ERROR_NOT_INITIALIZED;
    if (!driver_load(CUDA) || !slice_open())
        return CUDA_ERROR_NO_DEVICE;
    wrappers_install();
    return CUDA_SUCCESS;
}

static CUresult join_once(void)
{
    pthread_once(&joined, join);
    return current_mode() == OUTSIDE ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

COLD CUresult join_late(void)
{
    int count;
    CUresult result = check_slice();
    if (result == CUDA_SUCCESS)
        result = REAL(cuDeviceGetCount, &count);
    return result ? result : join_once();
}

/* The driver reads the variable when it is initialised. A user may still hide every card.
 * Returns a copy of the value to put back afterwards, or NULL if nothing was changed. */
static char *show_own_card(void)
{
    const char *now = getenv("CUDA_VISIBLE_DEVICES");
    if (slice_has_any_card() || (now && (!now[0] || now[0] == '-')))
        return NULL;
    if (now && strcmp(now, slice.limits.card) == 0)
        return NULL;
    char *replaced = strdup(now ? now : "0");
    setenv("CUDA_VISIBLE_DEVICES", slice.limits.card, 1);
    return replaced;
}

CUresult cuInit(unsigned flags)
{
    CUresult result = check_slice();
    if (result)
        return result;
    if (current_mode() == ON_DEMAND && !flags)
        return CUDA_SUCCESS; /* Even if it is parked. */
    link_find_card(true);
    char *replaced = current_mode() == OUTSIDE ? show_own_card() : NULL;
    result = REAL(cuInit, flags);
    /* Programs pass the variable to int(). After a failure the driver may yet read it. */
    if (replaced && result == CUDA_SUCCESS)
        setenv("CUDA_VISIBLE_DEVICES", replaced, 1);
    free(replaced);
    if (result && current_mode() == OUTSIDE)
        link_hang_up();
    return result ? result : join_once();
}
