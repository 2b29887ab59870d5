/* A library loaded with RTLD_DEEPBIND looks in its own dependencies first, so it finds the driver's
 * symbols and glibc's dlsym and never ours. Dropping the flag would break programs that need it.
 * Instead the driver is loaded first, and this process's copy of its symbol table is pointed at the
 * hooks. Every later look-up then finds them, even one from a constructor.
 */
#include "cuda/deepbind.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cuda/driver.h"
#include "cuda/lookup.h"

/* What an entry of an object's dynamic section points at, or NULL if it has no such entry. */
static void *dynamic_part(const struct link_map *object, ElfW(Sxword) wanted)
{
    for (const ElfW(Dyn) *tag = object->l_ld; tag->d_tag != DT_NULL; tag++) {
        /* The loader relocates these in place, unless the section is read-only. */
        uintptr_t base = object->l_addr;
        if (tag->d_tag == wanted)
            return (void *)(tag->d_un.d_ptr + (tag->d_un.d_ptr < base ? base : 0));
    }
    return NULL;
}

struct page {
    uintptr_t address;
    int protection;
};

static int find_protection(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    struct page *page = argument;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
         part++) {
        uintptr_t offset = page->address - object->dlpi_addr - part->p_vaddr;
        if (part->p_type == PT_LOAD && offset < part->p_memsz) {
            page->protection = PROT_READ | (part->p_flags & PF_X ? PROT_EXEC : 0) |
                               (part->p_flags & PF_W ? PROT_WRITE : 0);
            return 1;
        }
    }
    return 0;
}

static void overwrite(ElfW(Addr) *word, uintptr_t value)
{
    struct page page = {.address = (uintptr_t)word};
    size_t size = (size_t)sysconf(_SC_PAGESIZE);
    void *start = (void *)(page.address / size * size);
    if (!dl_iterate_phdr(find_protection, &page) ||
        mprotect(start, size, page.protection | PROT_WRITE) != 0)
        return;
    __atomic_store_n(word, value, __ATOMIC_RELAXED);
    mprotect(start, size, page.protection);
}

/* The table does not state its length, but its hash table reaches every defined symbol. */
static size_t count_symbols(const struct link_map *object)
{
    const uint32_t *hash = dynamic_part(object, DT_HASH);
    if (hash)
        return hash[1];
    if (!(hash = dynamic_part(object, DT_GNU_HASH)))
        return 0;
    const uint32_t *buckets = hash + 4 + hash[2] * (sizeof(ElfW(Addr)) / sizeof *hash);
    const uint32_t *chains = buckets + hash[0];
    uint32_t last = 0;
    for (uint32_t index = 0; index < hash[0]; index++)
        last = buckets[index] > last ? buckets[index] : last;
    while (last && !(chains[last - hash[1]] & 1))
        last++;
    return last + 1;
}

static void redirect(void *handle)
{
    struct link_map *object;
    if (dlinfo(handle, RTLD_DI_LINKMAP, &object) != 0)
        return;
    ElfW(Sym) *symbols = dynamic_part(object, DT_SYMTAB);
    const char *names = dynamic_part(object, DT_STRTAB);
    size_t count = symbols && names ? count_symbols(object) : 0;
    for (ElfW(Sym) *symbol = symbols; symbol < symbols + count; symbol++) {
        const struct entry_point *entry = hook_named(names + symbol->st_name);
        /* A value that is far out has been redirected, by a slice that runs inside this one. */
        if (entry && symbol->st_shndx != SHN_UNDEF &&
            object->l_addr + symbol->st_value - (uintptr_t)symbols <
                (uintptr_t)object->l_ld - (uintptr_t)symbols)
            overwrite(&symbol->st_value, (uintptr_t)entry->hook - object->l_addr);
    }
}

void deepbind_prepare(const char *path)
{
    /* The driver itself is reached through the caller's dlsym, which is ours. */
    if (driver_is_file(CUDA, path) || driver_is_file(NVML, path))
        return;
    for (enum library library = CUDA; library <= NVML; library++) {
        static atomic_flag done[2] = {ATOMIC_FLAG_INIT, ATOMIC_FLAG_INIT};
        if (driver_load(library) && !atomic_flag_test_and_set(&done[library]))
            redirect(driver_bind(library, NULL));
    }
    dlerror();
}
