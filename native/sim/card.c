/* Finds the cards, and records which processes are on each and how much memory they hold.
 *
 * A process is alive while it holds a record lock on its byte of the card's `.alive` file. The
 * kernel drops that lock however the process ends, does not pass it to a forked child, and names
 * its holder in the PID namespace of whoever asks. Closing any descriptor of that file would drop
 * the lock too, so none is ever closed.
 */
#include "card.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

uint64_t now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000 * MS + (uint64_t)time.tv_nsec;
}

static int open_file(const char *folder, int index, const char *suffix) {
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/card%d%s", folder, index, suffix);
    return open(path, O_RDWR | O_CLOEXEC);
}

bool card_open(struct card *card, const char *folder, int index) {
    int fd = open_file(folder, index, "");
    if (fd < 0) return false;
    struct stat status;
    struct card_file *file = MAP_FAILED;
    if (fstat(fd, &status) == 0 && status.st_size == sizeof *file)
        file = mmap(NULL, sizeof *file, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    if (file == MAP_FAILED) return false;
    *card = (struct card){file, open_file(folder, index, ".alive"), -1, index};
    if (card->alive_fd < 0) munmap(file, sizeof *file);
    return card->alive_fd >= 0;
}

/* The cards beside this library, or those of them that FRACSPAWNER_SIM_CARDS names. */
int cards_open(struct card cards[MAX_CARDS]) {
    static const char here = 0;
    char folder[PATH_MAX], uuid[41];
    Dl_info library;
    if (!dladdr(&here, &library)) return 0;
    snprintf(folder, sizeof folder, "%s", library.dli_fname);
    char *slash = strrchr(folder, '/');
    if (!slash) return 0;
    *slash = '\0';
    const char *only = getenv("FRACSPAWNER_SIM_CARDS");
    int count = 0;
    for (int index = 0; index < MAX_CARDS && card_open(&cards[count], folder, index); index++) {
        card_uuid(&cards[count], uuid);
        if (!only || strstr(only, uuid)) count++;
    }
    return count;
}

void card_uuid(const struct card *card, char text[41]) {
    text += sprintf(text, "GPU");
    for (int i = 0; i < 16; i++) {
        bool dash = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        text += sprintf(text, dash ? "-%02x" : "%02x", card->file->spec.uuid[i]);
    }
}

static struct flock byte_lock(uint32_t client) {
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = client, .l_len = 1};
}

/* Marks the caller as the living owner of this client. False if it has one already. */
bool card_lock_client(const struct card *card, uint32_t client) {
    struct flock lock = byte_lock(client);
    return fcntl(card->alive_fd, F_SETLK, &lock) == 0;
}

/* The client's pid in the caller's namespace: 0 if it cannot be seen from there, -1 if dead. */
int card_visible_pid(const struct card *card, uint32_t client) {
    struct flock lock = byte_lock(client);
    /* Unlike F_GETLK, this also finds the caller's own lock. */
    if (fcntl(card->alive_fd, F_OFD_GETLK, &lock) != 0) {
        lock = byte_lock(client);
        pid_t pid = (pid_t)card->file->clients[client].pid;
        if (pid == getpid() || fcntl(card->alive_fd, F_GETLK, &lock) != 0) return pid;
    }
    return lock.l_type == F_UNLCK ? -1 : MAX(lock.l_pid, 0);
}

/* Takes back the memory, and drops the queued work, of processes that have ended. */
void card_reap(const struct card *card) {
    struct card_file *file = card->file;
    file->reaped_ns = now_ns();
    for (uint32_t index = 0; index < file->client_count; index++) {
        uint64_t owner = file->clients[index].owner;
        if (owner && (int)index != card->client && card_visible_pid(card, index) < 0)
            atomic_compare_exchange_strong(&file->clients[index].owner, &owner, 0);
    }
}

uint64_t card_used_bytes(const struct card *card) {
    const struct card_file *file = card->file;
    uint64_t bytes = 0;
    for (uint32_t index = 0; index < file->client_count; index++)
        if (file->clients[index].owner) bytes += file->clients[index].used_bytes;
    return bytes;
}

bool card_take(const struct card *card, uint64_t bytes) {
    struct card_file *file = card->file;
    if (bytes == 0) return true;
    if (bytes <= file->spec.vram_bytes) {
        uint64_t own_bytes = file->clients[card->client].used_bytes += bytes;
        /* An instant card ignores the neighbours, whose cache lines would slow a benchmark. */
        uint64_t used_bytes = file->spec.instant ? own_bytes : card_used_bytes(card);
        uint64_t peak_bytes = file->counts.peak_used_bytes;
        if (used_bytes <= peak_bytes) return true;
        /* Processes that have ended count neither against the card's size nor in its peak. */
        if (!file->spec.instant || used_bytes > file->spec.vram_bytes) {
            card_reap(card);
            used_bytes = card_used_bytes(card);
        }
        if (used_bytes <= file->spec.vram_bytes) {
            while (peak_bytes < used_bytes &&
                   !atomic_compare_exchange_weak(&file->counts.peak_used_bytes, &peak_bytes,
                                                 used_bytes)) {
            }
            return true;
        }
        card_give(card, bytes);
    }
    file->counts.refused_allocations++;
    return false;
}

void card_give(const struct card *card, uint64_t bytes) {
    if (bytes) card->file->clients[card->client].used_bytes -= bytes;
}
