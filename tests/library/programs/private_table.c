/* An NVML with four cards, whose UUIDs end in their index, and with nvidia-smi's private table.
 * The handle of a card is 100 and its index. */
#include <stdint.h>
#include <string.h>

#define CARDS 4

static int handle_of(unsigned index, uintptr_t *handle)
{
    return index < CARDS ? (*handle = 100 + index, 0) : 2;
}

/* With a third argument other than nvidia-smi's, it acts as some other function in this slot. */
static int slot_81(unsigned index, uintptr_t *answer, uintptr_t flags)
{
    return flags == 0x22 ? handle_of(index, answer) : (*answer = flags, 0);
}

static int slot_255(unsigned index, uintptr_t *answer) { return *answer = 255 + index, 0; }

static void *const table[256] = {(void *)sizeof table, [81] = slot_81, [255] = slot_255};

int nvmlInternalGetExportTable(const void **found) { return *found = table, 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { return *count = CARDS, 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, uintptr_t *out) { return handle_of(index, out); }

int nvmlDeviceGetHandleByUUID(const char *uuid, uintptr_t *handle)
{
    return handle_of((unsigned)(uuid[strlen(uuid) - 1] - '0'), handle);
}
