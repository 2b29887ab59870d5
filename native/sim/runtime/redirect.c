/* Makes the loader open a stand-in whenever a program asks for the NVIDIA library of that name.
 *
 * Frameworks find NVIDIA's libraries by an RPATH or by a full path, so LD_LIBRARY_PATH cannot
 * replace them. The loader tells a library named in LD_AUDIT of every search (see rtld-audit(7)).
 * A program that never asks for one of these libraries loads none of them.
 */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static char folder[PATH_MAX];

unsigned la_version(unsigned version) {
    Dl_info self;
    if (!dladdr(folder, &self)) return 0;
    snprintf(folder, sizeof folder, "%s", self.dli_fname);
    *basename(folder) = '\0';
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

/* The loader holds its lock while it calls this, and has finished with the answer by the next call.
 */
char *la_objsearch(const char *name, uintptr_t *cookie, unsigned stage) {
    static char path[2 * PATH_MAX];
    (void)cookie;
    if (stage != LA_SER_ORIG || strncmp(basename(name), "libcu", 5)) return (char *)name;
    snprintf(path, sizeof path, "%s%s", folder, basename(name));
    return access(path, R_OK) == 0 ? path : (char *)name;
}
