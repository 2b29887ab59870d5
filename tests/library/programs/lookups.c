/* For each name given, prints what the driver's two look-up functions return at every version and
 * flag: the result, the status, and the file and symbol of the address.
 */
#include "common.h"

static void show(const char *name, int version, int flags, int result, int status, void *address)
{
    Dl_info info = {.dli_fname = "/-", .dli_sname = "-"};
    if (address)
        dladdr(address, &info);
    printf("%s %d %d %d %d %s %s\n", name, version, flags, result, status,
           strrchr(info.dli_fname, '/') + 1, info.dli_sname);
}

int main(int count, char **words)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    CUresult (*first)(const char *, void **, int, cuuint64_t) = dlsym(driver, "cuGetProcAddress");
    __typeof__(cuGetProcAddress_v2) *second = dlsym(driver, "cuGetProcAddress_v2");
    for (int index = 1; index < count; index++) {
        for (int flags = 0; flags < 3; flags++) {
            void *before = NULL;
            for (int version = 1000; version < 14000; version += version % 1000 < 90 ? 10 : 910) {
                void *address = NULL, *other = NULL;
                CUdriverProcAddressQueryResult status = 0;
                CUresult result = second(words[index], &address, version, flags, &status);
                first(words[index], &other, version, flags);
                EXPECT(other, ==, address);
                if (address != before || version == 1000)
                    show(words[index], version, flags, result, status, address);
                before = address;
            }
        }
    }
}
