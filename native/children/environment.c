/* Two variables are corrected for a child, and all others pass as they are.
 *
 * LD_PRELOAD gets this library back, beside whatever else it names. ASAN_OPTIONS tells
 * AddressSanitizer that a library may be loaded before its own, which it otherwise refuses.
 */
#include "children/environment.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

#include "core/limits.h"

#define PRELOAD "LD_PRELOAD="
#define SEPARATORS ": "
#define ASAN_OPTIONS "ASAN_OPTIONS="
#define ASAN_ORDER_OPTION "verify_asan_link_order="
#define LEAVE_SLICE "FRACSPAWNER_LEAVE_SLICE="

/* The kernel refuses to start a program with a longer variable. */
#define LONGEST_VARIABLE (128 * 1024)

/* How this process got the library. `path` is NULL unless that was by LD_PRELOAD: in a pod
 * /etc/ld.so.preload names it, for every process. */
static struct {
    bool known;
    const char *path;
    char later_entries[PATH_SIZE];
} origin;

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Of a variable that is there twice, the loader takes the last. */
static const char *value_of(char *const environment[], const char *prefix)
{
    const char *value = NULL;
    for (size_t index = 0; environment && environment[index]; index++) {
        if (starts_with(environment[index], prefix))
            value = environment[index] + strlen(prefix);
    }
    return value;
}

const char *preload_list(char *const environment[]) { return value_of(environment, PRELOAD); }

/* Moves `*entry` to the next name in a list of libraries, and returns its length: 0 at the end. */
static size_t next_entry(const char **entry)
{
    *entry += strspn(*entry, SEPARATORS);
    return strcspn(*entry, SEPARATORS);
}

static const char *find_entry(const char *list, const char *name, size_t name_length)
{
    for (size_t length; list && (length = next_entry(&list)); list += length) {
        if (length == name_length && memcmp(list, name, length) == 0)
            return list;
    }
    return NULL;
}

/* Runs before the program can change its environment, or earlier still if another library's
 * constructor starts a child. */
__attribute__((constructor)) static void remember_origin(void)
{
    Dl_info library;
    if (origin.known || !dladdr(&origin, &library))
        return;
    size_t length = strlen(library.dli_fname);
    const char *entry = find_entry(preload_list(environ), library.dli_fname, length);
    if (entry) {
        origin.path = library.dli_fname;
        memcpy(origin.later_entries, entry + length, strnlen(entry + length, PATH_SIZE - 1));
    }
    origin.known = true;
}

/* A library that is gone, as after a chroot, would only make the child's loader complain. */
static bool lacks_library(const char *list)
{
    return origin.path && !find_entry(list, origin.path, strlen(origin.path)) &&
           access(origin.path, R_OK) == 0;
}

/* The library goes last, since it calls the driver itself and other interposers must come first.
 * But it stays ahead of those that it was ahead of, such as the library of an enclosing slice. */
static void write_preload(char *end, const char *list)
{
    bool added = false;
    end = stpcpy(end, PRELOAD);
    for (size_t length; (length = next_entry(&list)); list += length) {
        if (!added && find_entry(origin.later_entries, list, length)) {
            end = stpcpy(stpcpy(end, origin.path), ":");
            added = true;
        }
        end = stpcpy(mempcpy(end, list, length), ":");
    }
    if (added)
        end[-1] = '\0';
    else
        strcpy(end, origin.path);
}

static void write_asan_options(char *end, const char *options)
{
    end = stpcpy(end, ASAN_OPTIONS ASAN_ORDER_OPTION "0");
    if (options[0])
        strcpy(stpcpy(end, ":"), options);
}

static const char *value_or_empty(char *const environment[], const char *prefix)
{
    const char *value = value_of(environment, prefix);
    return value ? value : "";
}

int with_child_environment(char *const given[], start_function start, const void *arguments)
{
    remember_origin();
    const char *list = value_or_empty(given, PRELOAD);
    const char *options = value_or_empty(given, ASAN_OPTIONS);
    if (strcmp(value_or_empty(given, LEAVE_SLICE), "1") == 0 || strlen(list) > LONGEST_VARIABLE ||
        strlen(options) > LONGEST_VARIABLE)
        return start(given, arguments);
    bool new_preload = lacks_library(list), new_options = !strstr(options, ASAN_ORDER_OPTION);
    if (!new_preload && !new_options)
        return start(given, arguments);

    size_t count = 0, kept = 0;
    while (given && given[count])
        count++;
    char *corrected[count + 3];
    for (size_t index = 0; index < count && given[index]; index++) {
        if (!(new_preload && starts_with(given[index], PRELOAD)) &&
            !(new_options && starts_with(given[index], ASAN_OPTIONS)))
            corrected[kept++] = given[index];
    }
    char preload[sizeof PRELOAD "::" + (new_preload ? strlen(list) + strlen(origin.path) : 0)];
    char asan[sizeof ASAN_OPTIONS ASAN_ORDER_OPTION "0:" + (new_options ? strlen(options) : 0)];
    if (new_preload)
        write_preload(corrected[kept++] = preload, list);
    if (new_options)
        write_asan_options(corrected[kept++] = asan, options);
    corrected[kept] = NULL;
    return start(corrected, arguments);
}
