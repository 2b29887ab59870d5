/* Start-up, the look-up of entry points, error names and the objects behind handles. */
#include "driver.h"

#include <stdio.h>

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
_Atomic bool initialized;
struct device devices[MAX_CARDS];
int device_count;
struct object *objects[KINDS];

static struct object *spare_objects[KINDS];
static struct card cards[MAX_CARDS];
static int card_count;
static bool forked;

extern const struct entry __start_sim_entries[] __attribute__((visibility("hidden")));
extern const struct entry __stop_sim_entries[] __attribute__((visibility("hidden")));

void *need(void *allocated) {
    if (!allocated) abort();
    return allocated;
}

void *object_new(enum kind kind, size_t size, struct context *context) {
    static uint64_t last_id;
    struct object *object = spare_objects[kind];
    if (object) spare_objects[kind] = object->next;
    object = memset(object ? object : need(malloc(size)), 0, size);
    *object = (struct object){kind, context, ++last_id, NULL, objects[kind]};
    if (object->next) object->next->previous = object;
    return objects[kind] = object;
}

void object_free(void *handle) {
    struct object *object = handle;
    *(object->previous ? &object->previous->next : &objects[object->kind]) = object->next;
    if (object->next) object->next->previous = object->previous;
    object->next = spare_objects[object->kind];
    spare_objects[object->kind] = object;
    object->kind = DEAD;
}

static void find_cards(void) { card_count = cards_open(cards); }

static int driver_version(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_cards);
    return card_count ? (int)cards[0].file->spec.cuda_version : 13020;
}

/* The card that one item of CUDA_VISIBLE_DEVICES names: an index, or the start of a UUID. */
static int named_card(const char *item, size_t length) {
    char *end, uuid[41];
    long number = strtol(item, &end, 10);
    if (end != item) return number >= 0 && number < card_count ? (int)number : -1;
    for (int index = 0; length > strlen("GPU-") && index < card_count; index++) {
        card_uuid(&cards[index], uuid);
        if (!strncmp(uuid, item, length)) return index;
    }
    return -1;
}

static void show_card(int index) {
    for (int ordinal = 0; ordinal < device_count; ordinal++)
        if (devices[ordinal].card.file == cards[index].file) return;
    if (cards[index].file->spec.lost) return;
    devices[device_count++] = (struct device){.card = cards[index], .spec = &cards[index].file->spec};
}

static void in_forked_child(void) {
    initialized = false;
    forked = true;
}

static void start(void) {
    driver_version();
    const char *item = getenv("CUDA_VISIBLE_DEVICES");
    for (int index = 0; !item && index < card_count; index++) show_card(index);
    /* The list ends at the first item that names no card. */
    for (int index; item && (index = named_card(item, strcspn(item, ","))) >= 0;) {
        show_card(index);
        item = strchr(item, ',');
        if (item) item++;
    }
    pthread_atfork(NULL, NULL, in_forked_child);
    initialized = device_count > 0;
}

API(cuInit, 2000, , unsigned flags) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    REQUIRE(flags == 0, INVALID_VALUE);
    REQUIRE(!forked, NOT_INITIALIZED);
    pthread_once(&once, start);
    return initialized ? SUCCESS : NO_DEVICE;
}

API(cuDriverGetVersion, 2020, , int *out) {
    return ANSWER(out, driver_version());
}

API(cuGetProcAddress, 12000, _v2, const char *name, void (**out)(void), int version, uint64_t flags,
    int *status) {
    enum { FOUND, NO_SUCH_NAME, VERSION_TOO_OLD, PER_THREAD = 2 };
    REQUIRE(name && out && flags <= PER_THREAD && version <= driver_version(), INVALID_VALUE);
    const struct entry *best[2] = {NULL, NULL};
    bool known[2] = {false, false};
    for (const struct entry *entry = __start_sim_entries; entry < __stop_sim_entries; entry++) {
        if (strcmp(entry->name, name)) continue;
        const struct entry **kept = &best[entry->per_thread];
        known[entry->per_thread] = true;
        if (entry->version <= version && (!*kept || entry->version > (*kept)->version))
            *kept = entry;
    }
    const struct entry *entry = best[flags == PER_THREAD && known[true]];
    *out = entry ? entry->function : NULL;
    if (status) *status = entry ? FOUND : known[false] ? VERSION_TOO_OLD : NO_SUCH_NAME;
    return SUCCESS;
}

API(cuGetProcAddress, 11030, , const char *name, void (**out)(void), int version, uint64_t flags) {
    TRY(cuGetProcAddress_v2(name, out, version, flags, NULL));
    return *out ? SUCCESS : NOT_FOUND;
}

/* The tables are undocumented, which is why the CUDA runtime cannot run on the simulator. */
API(cuGetExportTable, 3000, , UNUSED const void **table, UNUSED const void *id) {
    return NOT_SUPPORTED;
}

#define ERROR(name, text) {name, "CUDA_ERROR_" #name, text}
static const struct {
    result code;
    const char *name, *text;
} errors[] = {
    {SUCCESS, "CUDA_SUCCESS", "no error"},
    ERROR(INVALID_VALUE, "invalid argument"),
    ERROR(OUT_OF_MEMORY, "out of memory"),
    ERROR(NOT_INITIALIZED, "the driver is not initialised"),
    ERROR(DEINITIALIZED, "the driver is shutting down"),
    ERROR(DEVICE_UNAVAILABLE, "the card is busy or unavailable"),
    ERROR(NO_DEVICE, "no card is visible"),
    ERROR(INVALID_DEVICE, "there is no such card"),
    ERROR(INVALID_IMAGE, "the module cannot be read"),
    ERROR(INVALID_CONTEXT, "there is no valid context"),
    ERROR(UNSUPPORTED_LIMIT, "there is no such limit"),
    ERROR(FILE_NOT_FOUND, "there is no such file"),
    ERROR(OPERATING_SYSTEM, "a call to the operating system failed"),
    ERROR(INVALID_HANDLE, "the handle is not valid"),
    ERROR(ILLEGAL_STATE, "that cannot be done in the present state"),
    ERROR(NOT_FOUND, "there is no such name"),
    ERROR(NOT_READY, "the work has not finished"),
    ERROR(CONTEXT_IS_DESTROYED, "the context has been destroyed"),
    ERROR(NOT_SUPPORTED, "the simulator does not support that"),
    ERROR(STREAM_CAPTURE_UNSUPPORTED, "that is not allowed during a capture"),
    ERROR(STREAM_CAPTURE_INVALIDATED, "an earlier error spoilt the capture"),
    ERROR(STREAM_CAPTURE_UNMATCHED, "the capture began in another stream"),
    ERROR(STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capture"),
    ERROR(CAPTURED_EVENT, "the event was recorded in a capture"),
    ERROR(STREAM_CAPTURE_WRONG_THREAD, "the capture began in another thread"),
    ERROR(UNKNOWN, "unknown error"),
};

static result describe(result code, bool by_name, const char **out) {
    REQUIRE(out, INVALID_VALUE);
    *out = NULL;
    for (size_t index = 0; index < sizeof errors / sizeof *errors; index++)
        if (errors[index].code == code) *out = by_name ? errors[index].name : errors[index].text;
    return *out ? SUCCESS : INVALID_VALUE;
}

API(cuGetErrorName, 6000, , result code, const char **out) { return describe(code, true, out); }

API(cuGetErrorString, 6000, , result code, const char **out) { return describe(code, false, out); }
