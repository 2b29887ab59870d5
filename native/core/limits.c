#include "core/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool read_text(const char *folder, const char *name, char *text, size_t size)
{
    char path[PATH_SIZE + 16];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    ssize_t length = read(file, text, size - 1);
    close(file);
    text[length < 0 ? 0 : length] = '\0';
    return true;
}

/* Where the value of `name` starts, or NULL. It ends with its line. */
static const char *find(const char *text, const char *name)
{
    size_t length = strlen(name);
    for (const char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
        if (strncmp(line, name, length) == 0 && line[length] == '=')
            return line + length + 1;
    }
    return NULL;
}

/* Copies the value of `name`, and says whether it was there and fitted. */
static bool field(const char *text, const char *name, char *value, size_t size)
{
    const char *start = find(text, name);
    size_t length = start ? strcspn(start, "\n") : 0;
    if (!length || length >= size)
        return false;
    memcpy(value, start, length);
    value[length] = '\0';
    return true;
}

/* Gives `absent` for a field that is not there, and clears `valid` for one that is wrong. */
static int64_t number(const char *text, const char *name, int64_t absent, int64_t most, bool *valid)
{
    const char *digit = find(text, name);
    if (!digit)
        return absent;
    int64_t value = 0;
    do {
        value = value * 10 + (*digit - '0');
        *valid = *valid && *digit >= '0' && *digit <= '9' && value <= most;
    } while (*valid && *++digit != '\n');
    return *valid ? value : absent;
}

/* Reads a number that is a bit of a mask, and moves past it. Negative if there is none. */
static int unit_number(const char **text)
{
    int value = -1;
    for (; **text >= '0' && **text <= '9' && value < MASK_WORDS * 32; ++*text)
        value = (value < 0 ? 0 : value * 10) + (**text - '0');
    return value < MASK_WORDS * 32 ? value : -1;
}

/* Reads rising ranges such as 0-15,32-39. */
static bool read_compute_units(const char *next, struct limits *limits)
{
    for (int last = -1;; next++) {
        int first = unit_number(&next);
        if (first <= last)
            return false;
        last = first;
        if (*next == '-') {
            next++;
            last = unit_number(&next);
        }
        if (last < first)
            return false;
        for (int unit = first; unit <= last; unit++, limits->compute_unit_count++)
            limits->compute_mask[unit / 32] |= UINT32_C(1) << unit % 32;
        if (*next != ',')
            return *next == '\n';
    }
}

const char *limits_read(const char *folder, struct limits *limits)
{
    static char text[2 * PATH_SIZE], counters[PATH_SIZE];
    if (!read_text(folder, "limits", text, sizeof text))
        return strerror(errno);
    size_t length = strlen(text);
    if (length < 5 || strcmp(text + length - 5, "\nend\n") != 0)
        return "it is cut short";
    bool valid = true;
    if (number(text, "format", 0, 1000, &valid) != 1)
        return "it was written by another version of fracspawner";

    int64_t vram_mib = number(text, "vram_mib", -1, MOST_MIB, &valid);
    limits->vram_bytes = (uint64_t)vram_mib * MIB;
    limits->compute_bp = number(text, "compute_bp", 0, WHOLE_CARD_BP, &valid);
    valid = valid && (limits->compute_bp || !find(text, "compute_bp"));
    limits->context_bytes = number(text, "context_mib", -1, MOST_MIB, &valid) * (int64_t)MIB;
    limits->burst = number(text, "burst", 0, 1, &valid);
    limits->timed = number(text, "timed", 0, 1, &valid);
    limits->on_demand = number(text, "on_demand", 0, 1, &valid);
    const char *compute_units = find(text, "compute_units");
    valid = valid && (!compute_units || read_compute_units(compute_units, limits));
    field(text, "lease", limits->lease, sizeof limits->lease);
    field(text, "agent", limits->agent, sizeof limits->agent);
    if (!valid || vram_mib < 0 || !field(text, "card", limits->card, sizeof limits->card) ||
        !field(text, "counters", counters, sizeof counters))
        return "it is damaged";

    bool absolute = counters[0] == '/';
    if (snprintf(limits->counters, PATH_SIZE, "%s%s%s", absolute ? "" : folder, absolute ? "" : "/",
                 counters) >= PATH_SIZE)
        return "the path of its counters is too long";
    read_text(folder, "agent.key", limits->key, sizeof limits->key);
    return NULL;
}
