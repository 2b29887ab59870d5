#include "core/ram.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "core/limits.h"

static const struct cgroup_files {
    const char *mount, *limit, *usage, *cached;
} version_1 = {"/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
               "total_inactive_file "},
  version_2 = {"/sys/fs/cgroup", "memory.max", "memory.current", "inactive_file "};

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_SIZE + 64];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return fopen(path, "re");
}

/* The number after `label`, on the first line that starts with that. */
static uint64_t read_number(const char *folder, const char *name, const char *label,
                            uint64_t if_absent)
{
    FILE *file = open_in(folder, name);
    if (!file)
        return if_absent;
    uint64_t number = if_absent;
    for (char line[256]; fgets(line, sizeof line, file);) {
        if (strncmp(line, label, strlen(label)) == 0) {
            sscanf(line + strlen(label), "%" SCNu64, &number);
            break;
        }
    }
    fclose(file);
    return number;
}

/* A container sees its own cgroup at the mount, so folders of the path may be missing. */
static uint64_t left_in_cgroups(const char *root, const struct cgroup_files *files,
                                const char *path)
{
    char folder[PATH_SIZE];
    snprintf(folder, sizeof folder, "%s%s%s", root, files->mount, path);
    size_t mount_length = strlen(root) + strlen(files->mount);
    uint64_t least = HUGE_BYTES;
    for (char *end = folder + strlen(folder); end && end >= folder + mount_length;
         end = strrchr(folder, '/')) {
        *end = '\0';
        uint64_t limit = read_number(folder, files->limit, "", HUGE_BYTES);
        if (limit >= HUGE_BYTES)
            continue;
        uint64_t used = size_beyond(read_number(folder, files->usage, "", 0),
                                    read_number(folder, "memory.stat", files->cached, 0));
        least = size_at_most(least, size_beyond(limit, used));
    }
    return least;
}

uint64_t ram_available_bytes(const char *root)
{
    uint64_t least = size_times(read_number(root, "proc/meminfo", "MemAvailable:", 0), 1024);
    FILE *groups = open_in(root, "proc/self/cgroup");
    if (!groups)
        return least;
    for (char line[1024]; fgets(line, sizeof line, groups);) {
        line[strcspn(line, "\n")] = '\0';
        const char *path = strstr(line, ":/");
        if (path && strstr(line, ":memory:/"))
            least = size_at_most(least, left_in_cgroups(root, &version_1, path + 1));
        else if (path && strncmp(line, "0::", 3) == 0)
            least = size_at_most(least, left_in_cgroups(root, &version_2, path + 1));
    }
    fclose(groups);
    return least;
}
