/* Puts the simulated driver where the kernel would be, as HSA is being loaded.
 *
 * HSA's imports of the functions that reach the kernel are pointed here. A slice's library stands
 * in front of ioctl and makes the system call itself, so it stays in front, and its import of
 * `syscall` is pointed here instead.
 */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "driver.h"

#define KFD_FILES "/sys/devices/virtual/kfd/"

static const char *moved(const char *path, char buffer[2 * PATH_MAX]) {
    if (strncmp(path, KFD_FILES, strlen(KFD_FILES)) != 0) return path;
    snprintf(buffer, 2 * PATH_MAX, "%s/root%s", machine_folder, path);
    return buffer;
}

static FILE *open_stream(const char *path, const char *mode) {
    return fopen(moved(path, (char[2 * PATH_MAX]){0}), mode);
}

static DIR *open_folder(const char *path) { return opendir(moved(path, (char[2 * PATH_MAX]){0})); }

static int open_file(const char *path, int flags, mode_t mode) {
    int minor;
    if (strcmp(path, "/dev/kfd") == 0) return process_open();
    if (sscanf(path, "/dev/dri/renderD%d", &minor) == 1) return process_open_render_node(minor);
    return open(path, flags, mode);
}

static int control_device(int file, unsigned long request, void *arguments) {
    if (_IOC_TYPE(request) != 'K' || _IOC_DIR(request) == _IOC_NONE)
        return (int)syscall(SYS_ioctl, file, request, arguments);
    int error = request_answer(request, arguments);
    if (error) errno = error;
    return error ? -1 : 0;
}

static long call_kernel(long number, long a, long b, long c, long d, long e, long f) {
    if (number == SYS_ioctl) return control_device((int)a, (unsigned long)b, (void *)c);
    return syscall(number, a, b, c, d, e, f);
}

static const struct replacement {
    const char *importer, *name;
    void *function;
} replacements[] = {
    {"libhsa-runtime64", "fopen", open_stream},
    {"libhsa-runtime64", "opendir", open_folder},
    {"libhsa-runtime64", "open", open_file},
    {"libhsa-runtime64", "ioctl", control_device},
    {"libhsa-runtime64", "drmOpenRender", drm_open_render},
    {"libhsa-runtime64", "drmCommandWriteRead", drm_command},
    {"libfracspawner-hip", "syscall", call_kernel},
};

static bool is_in_libc(void *function) {
    Dl_info found;
    return dladdr(function, &found) && strstr(found.dli_fname, "/libc.so");
}

/* The page stays writable, since it may hold the object's other data. */
static void replace(void **import, const char *importer, const char *name) {
    for (size_t index = 0; index < sizeof replacements / sizeof *replacements; index++) {
        const struct replacement *each = &replacements[index];
        if (strcmp(name, each->name) != 0 || !strstr(importer, each->importer)) continue;
        if (each->function == control_device && !is_in_libc(*import)) continue;
        uintptr_t page = (uintptr_t)import & -(uintptr_t)sysconf(_SC_PAGESIZE);
        if (mprotect((void *)page, 1, PROT_READ | PROT_WRITE) == 0) *import = each->function;
    }
}

static uintptr_t dynamic_value(const struct link_map *object, ElfW(Sxword) wanted) {
    for (const ElfW(Dyn) *tag = object->l_ld; tag->d_tag != DT_NULL; tag++)
        if (tag->d_tag == wanted) return tag->d_un.d_val;
    return 0;
}

static void replace_in(const struct link_map *object, ElfW(Sxword) table_tag, ElfW(Sxword) size_tag) {
    const ElfW(Rela) *table = (void *)dynamic_value(object, table_tag);
    const ElfW(Sym) *symbols = (void *)dynamic_value(object, DT_SYMTAB);
    const char *names = (void *)dynamic_value(object, DT_STRTAB);
    size_t count = dynamic_value(object, size_tag) / sizeof *table;
    for (size_t index = 0; index < count; index++) {
        size_t named = ELF64_R_SYM(table[index].r_info);
        if (named)
            replace((void **)(object->l_addr + table[index].r_offset), strrchr(object->l_name, '/'),
                    names + symbols[named].st_name);
    }
}

/* HSA needs this library, so its imports are bound by now and none of its code has run. */
__attribute__((constructor)) static void take_the_kernels_place(void) {
    Dl_info own;
    struct link_map *object;
    if (!dladdr1(replacements, &own, (void **)&object, RTLD_DL_LINKMAP) ||
        !realpath(own.dli_fname, machine_folder))
        return;
    *strrchr(machine_folder, '/') = '\0';
    while (object->l_prev) object = object->l_prev;
    for (; object; object = object->l_next) {
        if (!strstr(object->l_name, "/libhsa-runtime64") &&
            !strstr(object->l_name, "/libfracspawner-hip"))
            continue;
        replace_in(object, DT_RELA, DT_RELASZ);
        replace_in(object, DT_JMPREL, DT_PLTRELSZ);
    }
}
