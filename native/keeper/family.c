#include "family.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool read_process(pid_t pid, struct process *process)
{
    char path[32], text[1024];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t length = read(file, text, sizeof text - 1);
    close(file);
    text[length > 0 ? length : 0] = '\0';

    /* The name comes first and may hold anything, brackets too. */
    const char *fields = strrchr(text, ')');
    char state;
    int terminal;
    long threads;
    *process = (struct process){.pid = pid};
    if (!fields ||
        sscanf(fields, ") %c %d %*s %d %d %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %ld %*s %llu",
               &state, &process->parent, &process->session, &terminal, &threads,
               &process->born) != 6)
        return false;
    /* A process whose first thread has ended looks like a zombie while the others run. */
    process->alive = (state != 'Z' && state != 'X') || threads > 1;
    process->terminal = terminal != 0 && process->session == pid;
    return true;
}

static int by_pid(const void *left, const void *right)
{
    return ((const struct process *)left)->pid - ((const struct process *)right)->pid;
}

static struct family everyone(void)
{
    struct family all = {0};
    size_t room = 0;
    DIR *proc = opendir("/proc");
    if (!proc)
        return all;
    for (struct dirent *entry; (entry = readdir(proc));) {
        if (all.count == room) {
            room = 2 * room + 256;
            struct process *larger = realloc(all.members, room * sizeof *larger);
            if (!larger)
                break;
            all.members = larger;
        }
        pid_t pid = atoi(entry->d_name);
        if (pid > 0 && read_process(pid, &all.members[all.count]))
            all.count++;
    }
    closedir(proc);
    if (all.count)
        qsort(all.members, all.count, sizeof *all.members, by_pid);
    return all;
}

struct family family_now(void)
{
    struct family all = everyone();
    pid_t self = getpid();
    /* Pids wrap around, so a child may be listed before its parent. */
    for (bool grew = true; grew;) {
        grew = false;
        for (struct process *each = all.members; each < all.members + all.count; each++) {
            if (each->ours)
                continue;
            const struct process key = {.pid = each->parent};
            const struct process *parent = bsearch(&key, all.members, all.count, sizeof key, by_pid);
            each->ours = self == 1 ? each->pid != 1 : each->parent == self || (parent && parent->ours);
            grew |= each->ours;
        }
    }
    size_t kept = 0;
    for (size_t i = 0; i < all.count; i++)
        if (all.members[i].ours && all.members[i].alive)
            all.members[kept++] = all.members[i];
    all.count = kept;
    return all;
}

bool family_lives(const struct process *seen)
{
    struct process now;
    return read_process(seen->pid, &now) && now.born == seen->born && now.alive;
}
