/* The simulated NVML, with the real one's faults: late and noisy samples, and awkward PIDs. */
#include "card.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

enum {
    SUCCESS = 0,
    UNINITIALIZED = 1,
    INVALID_ARGUMENT = 2,
    NOT_SUPPORTED = 3,
    NO_PERMISSION = 4,
    NOT_FOUND = 6,
    INSUFFICIENT_SIZE = 7,
    GPU_IS_LOST = 15,
    VERSION_MISMATCH = 25,
};
enum { REASON_IDLE = 0x1, REASON_HEAT = 0x20 };
/* Above any pid that Linux gives out, so a host's pid never names a process of the reader's. */
#define HOST_PID_OFFSET 5000000
#define NOT_AVAILABLE UINT64_MAX

struct memory {
    uint64_t total, free, used;
};
struct memory_v2 {
    unsigned version;
    uint64_t total, reserved, free, used;
};
struct process {
    unsigned pid;
    uint64_t used;
};
struct process_v2 {
    unsigned pid;
    uint64_t used;
    unsigned gpu_instance, compute_instance;
};
struct process_use {
    unsigned pid;
    uint64_t stamp_us;
    unsigned sm, memory, encoder, decoder;
};
struct pci {
    char legacy_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char id[32];
};

static struct card cards[MAX_CARDS];
static int card_count;
static _Atomic int users;

#define ALIAS(name, target) EXPORT extern __typeof__(target) name __attribute__((alias(#target)))
#define REQUIRE(condition, error)                                                                  \
    if (!(condition)) return error
#define DEVICE(card, output)                                                                       \
    int problem = check(card, __func__);                                                           \
    REQUIRE(!problem, problem);                                                                    \
    REQUIRE(output, INVALID_ARGUMENT);                                                             \
    UNUSED const struct spec *spec = &card->file->spec
#define READING(name, type, value)                                                                 \
    EXPORT int name(struct card *card, type *out) {                                                \
        DEVICE(card, out);                                                                         \
        *out = (value);                                                                            \
        return SUCCESS;                                                                            \
    }
#define READING_OF_KIND(name, value)                                                               \
    EXPORT int name(struct card *card, UNUSED int kind, unsigned *out) {                           \
        DEVICE(card, out);                                                                         \
        *out = (value);                                                                            \
        return SUCCESS;                                                                            \
    }

static int check(const struct card *card, const char *call) {
    REQUIRE(users > 0, UNINITIALIZED);
    REQUIRE(card >= cards && card < cards + card_count, INVALID_ARGUMENT);
    const struct spec *spec = &card->file->spec;
    REQUIRE(!spec->lost, GPU_IS_LOST);
    bool fails = !strncmp(call, spec->failing_calls, strlen(spec->failing_calls));
    return fails ? (int)spec->nvml_error : SUCCESS;
}

static int text(char *out, unsigned size, const char *value) {
    REQUIRE(out, INVALID_ARGUMENT);
    REQUIRE(strlen(value) < size, INSUFFICIENT_SIZE);
    strcpy(out, value);
    return SUCCESS;
}

static void find_cards(void) { card_count = cards_open(cards); }

EXPORT int nvmlInit_v2(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_cards);
    users++;
    return SUCCESS;
}
ALIAS(nvmlInit, nvmlInit_v2);

EXPORT int nvmlInitWithFlags(UNUSED unsigned flags) { return nvmlInit_v2(); }

EXPORT int nvmlShutdown(void) {
    REQUIRE(users > 0, UNINITIALIZED);
    users--;
    return SUCCESS;
}

EXPORT const char *nvmlErrorString(int code) {
    switch (code) {
    case SUCCESS: return "Success";
    case UNINITIALIZED: return "Uninitialized";
    case INVALID_ARGUMENT: return "Invalid Argument";
    case NOT_SUPPORTED: return "Not Supported";
    case NO_PERMISSION: return "Insufficient Permissions";
    case NOT_FOUND: return "Not Found";
    case INSUFFICIENT_SIZE: return "Insufficient Size";
    case GPU_IS_LOST: return "GPU is lost";
    default: return "Unknown Error";
    }
}

EXPORT int nvmlSystemGetDriverVersion(char *out, unsigned size) {
    char version[32];
    unsigned major = card_count ? cards[0].file->spec.driver_version : 595;
    snprintf(version, sizeof version, "%u.0.0", major);
    return text(out, size, version);
}

EXPORT int nvmlSystemGetNVMLVersion(char *out, unsigned size) {
    return text(out, size, "13.595.0.0");
}

EXPORT int nvmlSystemGetCudaDriverVersion(int *out) {
    REQUIRE(out, INVALID_ARGUMENT);
    *out = card_count ? (int)cards[0].file->spec.cuda_version : 13020;
    return SUCCESS;
}
ALIAS(nvmlSystemGetCudaDriverVersion_v2, nvmlSystemGetCudaDriverVersion);

EXPORT int nvmlDeviceGetCount_v2(unsigned *out) {
    REQUIRE(users > 0, UNINITIALIZED);
    REQUIRE(out, INVALID_ARGUMENT);
    *out = (unsigned)card_count;
    return SUCCESS;
}
ALIAS(nvmlDeviceGetCount, nvmlDeviceGetCount_v2);

EXPORT int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct card **out) {
    REQUIRE(users > 0, UNINITIALIZED);
    REQUIRE(out && index < (unsigned)card_count, INVALID_ARGUMENT);
    REQUIRE(!cards[index].file->spec.lost, GPU_IS_LOST);
    *out = &cards[index];
    return SUCCESS;
}
ALIAS(nvmlDeviceGetHandleByIndex, nvmlDeviceGetHandleByIndex_v2);

EXPORT int nvmlDeviceGetHandleByUUID(const char *wanted, struct card **out) {
    REQUIRE(users > 0, UNINITIALIZED);
    REQUIRE(wanted, INVALID_ARGUMENT);
    for (int index = 0; index < card_count; index++) {
        char uuid[41];
        card_uuid(&cards[index], uuid);
        if (!strcasecmp(uuid, wanted)) return nvmlDeviceGetHandleByIndex_v2((unsigned)index, out);
    }
    return NOT_FOUND;
}

EXPORT int nvmlDeviceGetHandleByPciBusId_v2(const char *id, struct card **out) {
    unsigned domain, bus;
    REQUIRE(users > 0, UNINITIALIZED);
    REQUIRE(id && sscanf(id, "%x:%x:", &domain, &bus) == 2, INVALID_ARGUMENT);
    for (int index = 0; index < card_count; index++)
        if (bus == (unsigned)cards[index].index + 1)
            return nvmlDeviceGetHandleByIndex_v2((unsigned)index, out);
    return NOT_FOUND;
}
ALIAS(nvmlDeviceGetHandleByPciBusId, nvmlDeviceGetHandleByPciBusId_v2);

EXPORT int nvmlDeviceGetName(struct card *card, char *out, unsigned size) {
    DEVICE(card, out);
    return text(out, size, spec->name);
}

EXPORT int nvmlDeviceGetUUID(struct card *card, char *out, unsigned size) {
    DEVICE(card, out);
    char uuid[41];
    card_uuid(card, uuid);
    return text(out, size, uuid);
}

EXPORT int nvmlDeviceGetPciInfo_v3(struct card *card, struct pci *out) {
    DEVICE(card, out);
    *out = (struct pci){.bus = (unsigned)card->index + 1, .device_id = 0x10de};
    snprintf(out->legacy_id, sizeof out->legacy_id, "0000:%02X:00.0", out->bus & 0xff);
    snprintf(out->id, sizeof out->id, "00000000:%02X:00.0", out->bus);
    return SUCCESS;
}

EXPORT int nvmlDeviceGetCudaComputeCapability(struct card *card, int *major, int *minor) {
    DEVICE(card, major && minor);
    *major = (int)spec->major;
    *minor = (int)spec->minor;
    return SUCCESS;
}

EXPORT int nvmlDeviceGetMigMode(struct card *card, unsigned *current, unsigned *pending) {
    DEVICE(card, current && pending);
    REQUIRE(spec->mig, NOT_SUPPORTED);
    *current = *pending = 1;
    return SUCCESS;
}

static int read_memory(struct card *card, struct memory_v2 *out) {
    const struct spec *spec = &card->file->spec;
    REQUIRE(!spec->integrated, NOT_SUPPORTED);
    if (!spec->instant) card_reap(card);
    uint64_t used_bytes = card_used_bytes(card);
    out->total = spec->vram_bytes + spec->reserved_bytes;
    out->reserved = spec->reserved_bytes;
    out->used = MIN(used_bytes, spec->vram_bytes);
    out->free = spec->vram_bytes - out->used;
    return SUCCESS;
}

EXPORT int nvmlDeviceGetMemoryInfo_v2(struct card *card, struct memory_v2 *out) {
    DEVICE(card, out);
    REQUIRE(out->version == (sizeof *out | 2 << 24), VERSION_MISMATCH);
    return read_memory(card, out);
}

EXPORT int nvmlDeviceGetMemoryInfo(struct card *card, struct memory *out) {
    DEVICE(card, out);
    struct memory_v2 memory;
    problem = read_memory(card, &memory);
    if (!problem) *out = (struct memory){memory.total, memory.free, memory.used + memory.reserved};
    return problem;
}

/* The pid that this driver would show the caller for a client, or 0 if it would show none. */
static unsigned shown_pid(const struct card *card, uint32_t index) {
    const struct client *client = &card->file->clients[index];
    int pid = client->owner ? card_visible_pid(card, index) : -1;
    if (pid < 0) return 0;
    switch (card->file->spec.pids) {
    case PIDS_HOST: return client->pid + HOST_PID_OFFSET;
    case PIDS_HIDDEN: return pid == getpid() ? (unsigned)pid : 0;
    default: return (unsigned)pid;
    }
}

static int list_processes(struct card *card, unsigned *count, void *rows, size_t row_size) {
    const struct spec *spec = &card->file->spec;
    REQUIRE(!spec->mig, NO_PERMISSION);
    unsigned room = rows ? *count : 0;
    *count = 0;
    for (uint32_t index = 0; index < card->file->client_count; index++) {
        uint64_t bytes = card->file->clients[index].used_bytes;
        struct process_v2 row = {shown_pid(card, index), bytes, UINT32_MAX, UINT32_MAX};
        if (!row.pid || !bytes) continue;
        row.used -= MIN(bytes, spec->unlisted_bytes);
        if (!spec->process_memory) row.used = NOT_AVAILABLE;
        if (*count < room) memcpy((char *)rows + *count * row_size, &row, row_size);
        ++*count;
    }
    return *count > room ? INSUFFICIENT_SIZE : SUCCESS;
}

EXPORT int nvmlDeviceGetComputeRunningProcesses(struct card *card, unsigned *count, void *rows) {
    DEVICE(card, count);
    return list_processes(card, count, rows, sizeof(struct process));
}

EXPORT int nvmlDeviceGetComputeRunningProcesses_v3(struct card *card, unsigned *count, void *rows) {
    DEVICE(card, count);
    return list_processes(card, count, rows, sizeof(struct process_v2));
}
ALIAS(nvmlDeviceGetComputeRunningProcesses_v2, nvmlDeviceGetComputeRunningProcesses_v3);

EXPORT int nvmlDeviceGetGraphicsRunningProcesses(struct card *card, unsigned *count,
                                                 UNUSED void *rows) {
    DEVICE(card, count);
    *count = 0;
    return SUCCESS;
}
ALIAS(nvmlDeviceGetGraphicsRunningProcesses_v2, nvmlDeviceGetGraphicsRunningProcesses);
ALIAS(nvmlDeviceGetGraphicsRunningProcesses_v3, nvmlDeviceGetGraphicsRunningProcesses);
ALIAS(nvmlDeviceGetMPSComputeRunningProcesses, nvmlDeviceGetGraphicsRunningProcesses);
ALIAS(nvmlDeviceGetMPSComputeRunningProcesses_v2, nvmlDeviceGetGraphicsRunningProcesses);
ALIAS(nvmlDeviceGetMPSComputeRunningProcesses_v3, nvmlDeviceGetGraphicsRunningProcesses);

/* The newest sample that can be read, which is one period late. */
static uint64_t latest_tick(const struct card *card) {
    struct timeline timeline;
    schedule_read(card, &timeline);
    return timeline.at_ns / SAMPLE_NS - 1;
}

static unsigned scramble(uint64_t tick) { return (unsigned)(tick * 0x9e3779b97f4a7c15 >> 40); }

/* A sample, wrong by up to a tenth. */
static struct sample noisy_sample(const struct card *card, uint64_t tick) {
    struct sample sample = schedule_sample(card, tick);
    sample.percent = MIN(100, (sample.percent * (90 + scramble(tick) % 21) + 50) / 100);
    return sample;
}

static unsigned busy_percent(const struct card *card) {
    return noisy_sample(card, latest_tick(card)).percent;
}

EXPORT int nvmlDeviceGetUtilizationRates(struct card *card, unsigned out[2]) {
    DEVICE(card, out);
    REQUIRE(!spec->mig, NOT_SUPPORTED);
    out[0] = busy_percent(card);
    out[1] = out[0] / 4;
    return SUCCESS;
}

EXPORT int nvmlDeviceGetProcessUtilization(struct card *card, struct process_use *rows,
                                           unsigned *count, uint64_t since_us) {
    DEVICE(card, count);
    REQUIRE(!spec->mig, NOT_SUPPORTED);
    unsigned room = *count;
    if (!rows || !room) {
        *count = 100;
        return INSUFFICIENT_SIZE;
    }
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    uint64_t zero_us = (uint64_t)(wall.tv_sec * 1000000 + wall.tv_nsec / 1000) - now_ns() / 1000;
    uint64_t newest = latest_tick(card), ticks = 0;
    /* Half a period of slack, so that a stamp given back as the cursor excludes its own sample. */
    while (ticks < SAMPLES - 2 && ticks < newest &&
           zero_us + ((newest - ticks) * SAMPLE_NS - SAMPLE_NS / 2) / 1000 > since_us)
        ticks++;
    *count = 0;
    for (uint32_t index = 0; index < card->file->client_count; index++) {
        unsigned pid = shown_pid(card, index), sum = 0;
        for (uint64_t back = 0; pid && back < ticks; back++) {
            struct sample sample = noisy_sample(card, newest - back);
            if (sample.owner == (card->file->clients[index].owner & 0xffffff)) sum += sample.percent;
        }
        if (!sum) continue;
        unsigned percent = (unsigned)((sum + ticks / 2) / ticks);
        if (scramble(newest + pid) % 64 == 0) percent = 1000 + scramble(newest); /* Garbage. */
        uint64_t stamp_us = zero_us + newest * SAMPLE_NS / 1000;
        if (*count < room) rows[*count] = (struct process_use){pid, stamp_us, percent, 0, 0, 0};
        ++*count;
    }
    return *count > room ? INSUFFICIENT_SIZE : *count ? SUCCESS : NOT_FOUND;
}

static uint64_t clock_reasons(const struct card *card) {
    if (card->file->spec.speed_percent < 100) return card->file->spec.slow_reason;
    return busy_percent(card) ? 0 : REASON_IDLE;
}

static bool is_hot(const struct card *card) { return clock_reasons(card) == REASON_HEAT; }

READING(nvmlDeviceGetIndex, unsigned, (unsigned)(card - cards))
READING(nvmlDeviceGetMinorNumber, unsigned, (unsigned)card->index)
READING(nvmlDeviceIsMigDeviceHandle, unsigned, 0)
READING(nvmlDeviceGetVirtualizationMode, unsigned, spec->virtualization)
READING(nvmlDeviceGetComputeMode, unsigned, 0)
READING(nvmlDeviceGetPersistenceMode, unsigned, spec->persistence)
READING(nvmlDeviceGetCurrPcieLinkGeneration, unsigned, 3)
READING(nvmlDeviceGetCurrPcieLinkWidth, unsigned, 16)
READING(nvmlDeviceGetPerformanceState, unsigned, 0)
READING(nvmlDeviceGetPowerUsage, unsigned, 10000 + 600 * busy_percent(card))
READING(nvmlDeviceGetPowerManagementLimit, unsigned, 70000)
READING(nvmlDeviceGetEnforcedPowerLimit, unsigned, 70000)
READING(nvmlDeviceGetCurrentClocksEventReasons, uint64_t, clock_reasons(card))
READING(nvmlDeviceGetCurrentClocksThrottleReasons, uint64_t, clock_reasons(card))
READING_OF_KIND(nvmlDeviceGetClockInfo, CLOCK_MHZ * spec->speed_percent / 100)
READING_OF_KIND(nvmlDeviceGetMaxClockInfo, CLOCK_MHZ)
READING_OF_KIND(nvmlDeviceGetTemperature, is_hot(card) ? 90 : 45)

/* What monitors ask of every card, and many real cards do not offer either. */
static int not_supported(struct card *card) {
    DEVICE(card, true);
    return NOT_SUPPORTED;
}
ALIAS(nvmlDeviceGetEncoderUtilization, not_supported);
ALIAS(nvmlDeviceGetDecoderUtilization, not_supported);
ALIAS(nvmlDeviceGetFanSpeed, not_supported);
ALIAS(nvmlDeviceGetDisplayActive, not_supported);
ALIAS(nvmlDeviceGetDisplayMode, not_supported);
ALIAS(nvmlDeviceGetDriverModel, not_supported);
ALIAS(nvmlDeviceGetTotalEccErrors, not_supported);
ALIAS(nvmlDeviceGetEccMode, not_supported);
ALIAS(nvmlDeviceGetSerial, not_supported);
ALIAS(nvmlDeviceGetBAR1MemoryInfo, not_supported);
ALIAS(nvmlDeviceGetPcieThroughput, not_supported);
ALIAS(nvmlDeviceGetNvLinkRemoteDeviceType, not_supported);
ALIAS(nvmlDeviceGetNvLinkRemotePciInfo_v2, not_supported);
ALIAS(nvmlDeviceGetNvLinkState, not_supported);
ALIAS(nvmlDeviceGetNvLinkCapability, not_supported);
ALIAS(nvmlDeviceGetGpuFabricInfoV, not_supported);
