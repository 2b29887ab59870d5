/* Loads plugin.c with the given flags. HIP's names must not seem to be there before that. */
#include <dlfcn.h>

#include "common.h"

int main(int count, char **arguments)
{
    EXPECT(!dlsym(RTLD_DEFAULT, "hipMalloc") && !dlsym(RTLD_DEFAULT, "hsa_init"));
    void *plugin = dlopen(arguments[1], atoi(arguments[2]));
    EXPECT(plugin);
    ((void (*)(void))dlsym(plugin, "report"))();
}
