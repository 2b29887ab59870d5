/* Checkpoints: a process's memory leaves the cards, and comes back at the same addresses.
 *
 * Where NVIDIA promises nothing, the hardest case is chosen. Memory is held until a checkpoint
 * ends and is not taken until a restore ends. A process that has failed blocks its calls for ever.
 * A process can checkpoint only itself.
 */
#include "driver.h"

#include <time.h>
#include <unistd.h>

enum state { RUNNING, LOCKED, CHECKPOINTED, FAILED };
enum { DRAIN_POLL_NS = 200000 };

static _Atomic enum state state;
static bool restore_failed;
static uint64_t saved_bytes[MAX_CARDS];
static pthread_mutex_t changing_state = PTHREAD_MUTEX_INITIALIZER;

#define EACH_JOINED(item)                                                                          \
    for (struct device *item = devices; item < devices + device_count; item++)                     \
        if (item->card.client >= 0)

/* The card whose settings and counters apply: the first that the process has used. */
static struct card_file *first_card(void) {
    EACH_JOINED(device) return device->card.file;
    return devices[0].card.file;
}

static void sleep_without_lock(uint64_t duration_ns) {
    uint64_t wake_ns = now_ns() + duration_ns;
    struct timespec wake = {(time_t)(wake_ns / (1000 * MS)), (long)(wake_ns % (1000 * MS))};
    pthread_mutex_unlock(&lock);
    while (now_ns() < wake_ns) clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
    pthread_mutex_lock(&lock);
}

static result check_process(int pid) {
    REQUIRE(initialized, NOT_INITIALIZED);
    REQUIRE(pid > 0, INVALID_VALUE);
    return pid == getpid() ? SUCCESS : NOT_SUPPORTED;
}

static void end_change(UNUSED int *held) {
    pthread_mutex_unlock(&lock);
    pthread_mutex_unlock(&changing_state);
}

/* Like ENTER, but it is not blocked, and it waits for any other change of state to end. */
#define ENTER_CHANGE(pid)                                                                          \
    TRY(check_process(pid));                                                                       \
    pthread_mutex_lock(&changing_state);                                                           \
    UNUSED int held __attribute__((cleanup(end_change))) = pthread_mutex_lock(&lock);              \
    UNUSED struct card_file *file = first_card()

static bool is_drained(void) {
    EACH_JOINED(device) {
        if (!queue_finished(device, device->submitted)) return false;
    }
    return !calls_under_way;
}

static bool a_card_is_lost(void) {
    EACH_JOINED(device) {
        if (device->spec->lost) return true;
    }
    return false;
}

API(cuCheckpointProcessGetState, 12080, , int pid, int *out) {
    TRY(check_process(pid));
    return ANSWER(out, (int)state);
}

API(cuCheckpointProcessLock, 12080, , int pid, const unsigned *timeout_ms) {
    ENTER_CHANGE(pid);
    REQUIRE(state == RUNNING, ILLEGAL_STATE);
    REQUIRE(file->spec.checkpoints != CHECKPOINTS_OFF && !file->spec.mig, NOT_SUPPORTED);
    uint64_t deadline_ns = timeout_ms && *timeout_ms ? now_ns() + *timeout_ms * MS : NEVER;
    calls_block(&file->counts);
    while (!is_drained()) {
        if (a_card_is_lost() || now_ns() >= deadline_ns) {
            calls_unblock();
            return a_card_is_lost() ? UNKNOWN : NOT_READY;
        }
        sleep_without_lock(DRAIN_POLL_NS);
    }
    state = LOCKED;
    return SUCCESS;
}

static void note_if_unsupported(struct block *block, void *found) {
    if (block->use == MANAGED || block->shared) *(bool *)found = true;
}

static bool has_unsupported_memory(void) {
    bool found = virtual_memory_is_shared();
    blocks_each(note_if_unsupported, &found);
    return found;
}

static void move_contents_out(struct block *block, UNUSED void *nothing) {
    if (block->use == PINNED) return;
    block->saved = block->contents;
    block->contents = NULL;
}

static void move_contents_back(struct block *block, UNUSED void *nothing) {
    if (block->use == PINNED) return;
    block->contents = block->saved;
    block->saved = NULL;
}

static void lose_contents(struct block *block, UNUSED void *nothing) {
    if (block->saved) contents_free(block->saved, block->bytes);
    block->saved = NULL;
}

API(cuCheckpointProcessCheckpoint, 12080, , int pid, UNUSED void *arguments) {
    ENTER_CHANGE(pid);
    REQUIRE(state == LOCKED, ILLEGAL_STATE);
    if (has_unsupported_memory()) {
        state = FAILED;
        file->counts.fatal_checkpoints++;
        return NOT_SUPPORTED;
    }
    REQUIRE(file->spec.checkpoints != CHECKPOINTS_REFUSED, OPERATING_SYSTEM);
    sleep_without_lock(file->spec.checkpoint_ms * MS);
    blocks_each(move_contents_out, NULL);
    EACH_JOINED(device) {
        const struct card *card = &device->card;
        bool keeps = file->spec.checkpoints == CHECKPOINTS_KEEP_MEMORY;
        saved_bytes[device - devices] = keeps ? 0 : card->file->clients[card->client].used_bytes;
        card_give(card, saved_bytes[device - devices]);
    }
    state = CHECKPOINTED;
    file->counts.checkpoints++;
    return SUCCESS;
}

/* All of it, or none. */
static bool take_memory_back(void) {
    EACH_JOINED(device) {
        if (card_take(&device->card, saved_bytes[device - devices])) continue;
        EACH_JOINED(earlier) {
            if (earlier < device) card_give(&earlier->card, saved_bytes[earlier - devices]);
        }
        return false;
    }
    return true;
}

struct restore_arguments {
    void *card_pairs;
    unsigned card_pair_count;
};

API(cuCheckpointProcessRestore, 12080, , int pid, const struct restore_arguments *arguments) {
    ENTER_CHANGE(pid);
    REQUIRE(!restore_failed, OPERATING_SYSTEM);
    REQUIRE(state == CHECKPOINTED, ILLEGAL_STATE);
    REQUIRE(!arguments || !arguments->card_pair_count, NOT_SUPPORTED);
    sleep_without_lock(file->spec.restore_ms * MS);
    result problem = a_card_is_lost() ? UNKNOWN : take_memory_back() ? SUCCESS : OUT_OF_MEMORY;
    if (problem || file->spec.checkpoints == CHECKPOINTS_LOSE_CONTENTS)
        blocks_each(lose_contents, NULL);
    if (problem) {
        state = FAILED;
        restore_failed = true;
        file->counts.fatal_restores++;
        return problem;
    }
    blocks_each(move_contents_back, NULL);
    state = LOCKED;
    file->counts.restores++;
    return SUCCESS;
}

API(cuCheckpointProcessUnlock, 12080, , int pid, UNUSED void *arguments) {
    ENTER_CHANGE(pid);
    REQUIRE(state == LOCKED, ILLEGAL_STATE);
    state = RUNNING;
    calls_unblock();
    return SUCCESS;
}
