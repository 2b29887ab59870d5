/* The process as the driver knows it: its cards, and its folder in /sys/class/kfd/kfd/proc.
 *
 * The process keeps its own files true, and holds a lock in the folder for as long as it lives.
 * fracspawner/simulator/kernel_files.py removes the folder when that lock is gone. It also names
 * the folder of a process in another PID namespace, which cannot know its pid on the host.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "driver.h"

#define PROCESSES "root/sys/class/kfd/kfd/proc"

char machine_folder[PATH_MAX];
struct card cards[MAX_CARDS];
int memory_file = -1;

static int own_folder = -1, vram_files[MAX_CARDS], occupancy_files[MAX_CARDS];
static int open_error;
static bool forked;
static _Thread_local struct card *last_opened;

/* Any user's process may have to remove these, whatever this one's umask. */
static int make_file(const char *name) {
    int file = openat(own_folder, name, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    fchmod(file, 0666);
    return file;
}

static void make_folder(const char *name) {
    mkdirat(own_folder, name, 0777);
    fchmodat(own_folder, name, 0777, 0);
}

/* In place and always as long, so that a reader never finds the file empty. */
static void write_number(int file, uint64_t number) {
    char text[32];
    int length = snprintf(text, sizeof text, "%-20llu\n", (unsigned long long)number);
    if (pwrite(file, text, (size_t)length, 0) != length) perror("fracspawner: the simulator");
}

static void make_files_of(const struct card *card) {
    char name[64];
    int gpu_id = FIRST_GPU_ID + card->index;
    sprintf(name, "vram_%d", gpu_id);
    write_number(vram_files[card->index] = make_file(name), 0);
    sprintf(name, "stats_%d", gpu_id);
    make_folder(name);
    strcat(name, "/cu_occupancy");
    write_number(occupancy_files[card->index] = make_file(name), 0);
}

static bool has_hosts_pids(int machine) {
    char own[64] = "", hosts[64] = "";
    return readlink("/proc/self/ns/pid", own, sizeof own - 1) > 0 &&
           readlinkat(machine, "amd/pid_namespace", hosts, sizeof hosts - 1) > 0 &&
           strcmp(own, hosts) == 0;
}

/* The folder is filled and locked under a name that nobody reads, and then moved into view. */
static int make_own_folder(int machine) {
    char path[PATH_MAX + 64], shown[PATH_MAX + 64];
    snprintf(path, sizeof path, "%s/amd/arriving/.XXXXXX", machine_folder);
    if (!mkdtemp(path) || chmod(path, 0777) != 0) return errno;
    own_folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fcntl(make_file(".alive"), F_SETLK, &(struct flock){.l_type = F_WRLCK}) != 0) return errno;
    make_folder("queues");
    for (struct card *card = cards; card < cards + MAX_CARDS; card++)
        if (card->file) make_files_of(card);
    snprintf(shown, sizeof shown, PROCESSES "/%d", (int)getpid());
    if (has_hosts_pids(machine) && renameat(AT_FDCWD, path, machine, shown) == 0) return 0;
    snprintf(shown, sizeof shown, "amd/arriving/%s", strrchr(path, '.') + 1);
    return renameat(AT_FDCWD, path, machine, shown) == 0 ? 0 : errno;
}

static bool is_given(const struct card *card) {
    const char *only = getenv("FRACSPAWNER_SIM_CARDS");
    char uuid[24] = "GPU-";
    for (int index = 0; index < 8; index++)
        sprintf(uuid + 4 + 2 * index, "%02x", card->file->spec.uuid[index]);
    return !only || strstr(only, uuid);
}

static void note_fork(void) { forked = true; }

static void open_once(void) {
    char folder[PATH_MAX + 8];
    snprintf(folder, sizeof folder, "%s/amd", machine_folder);
    for (int index = 0; index < MAX_CARDS && card_open(&cards[index], folder, index); index++)
        if (!is_given(&cards[index]) || !schedule_join(&cards[index])) cards[index].file = NULL;
    pthread_atfork(NULL, NULL, note_fork);
    int machine = open(machine_folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    memory_file = memfd_create("simulated AMD cards", MFD_CLOEXEC);
    bool ready = machine >= 0 && ftruncate(memory_file, INT64_C(1) << 62) == 0;
    open_error = ready ? make_own_folder(machine) : errno;
    close(machine);
}

/* Opens /dev/kfd. */
int process_open(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_once);
    if (!open_error) return fcntl(memory_file, F_DUPFD_CLOEXEC, 0);
    errno = open_error;
    return -1;
}

bool process_is_forked(void) { return forked; }

/* A card that the process was not given is refused as a container's device rules would. */
int process_open_render_node(int minor) {
    last_opened = card_with_id((uint32_t)(minor - FIRST_RENDER_MINOR + FIRST_GPU_ID));
    if (last_opened) return process_open();
    errno = EPERM;
    return -1;
}

struct card *card_with_id(uint32_t gpu_id) {
    uint32_t index = gpu_id - FIRST_GPU_ID;
    bool reachable = index < MAX_CARDS && cards[index].file && !cards[index].file->spec.lost;
    return reachable ? &cards[index] : NULL;
}

struct card *card_last_opened(void) { return last_opened; }

void process_show_vram(const struct card *card) {
    if (!card->file->spec.instant)
        write_number(vram_files[card->index], card->file->clients[card->client].used_bytes);
}

void process_show_occupancy(const struct card *card, unsigned compute_units) {
    write_number(occupancy_files[card->index], compute_units);
}

/* The real driver does not show a queue's mask. This file is for tests. */
void process_show_queue(uint32_t queue_id, const char *mask) {
    char name[32];
    sprintf(name, "queues/%u.mask", queue_id);
    if (!mask) {
        unlinkat(own_folder, name, 0);
        return;
    }
    int file = make_file(name);
    dprintf(file, "%s\n", mask);
    close(file);
}
