/* A library loaded with RTLD_DEEPBIND looks in its own dependencies first, so it finds the driver's
 * symbols and glibc's dlsym and never ours. Dropping the flag would break programs that need it.
 * Instead the driver is loaded first, and this process's copy of its symbol table is pointed at the
 * hooks. Every later look-up then finds them, even one from a constructor.
 */
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cuda/driver.h"
#include "cuda/loader.h"

struct table {
    struct link_map *object;
    ElfW(Sym) *symbols;
    const char *names;
};

static bool find_table(void *handle, struct table *table)
{
    if (dlinfo(handle, RTLD_DI_LINKMAP, &table->object) != 0)
        return false;
    for (const ElfW(Dyn) *tag = table->object->l_ld; tag->d_tag != DT_NULL; tag++) {
        /* The loader relocates these in place, unless the section is read-only. */
        uintptr_t base = table->object->l_addr;
        uintptr_t address = tag->d_un.d_ptr + (tag->d_un.d_ptr < base ? base : 0);
        if (tag->d_tag == DT_SYMTAB)
            table->symbols = (ElfW(Sym) *)address;
        else if (tag->d_tag == DT_STRTAB)
            table->names = (const char *)address;
    }
    return table->symbols && table->names;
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
static size_t count_symbols(const struct table *table)
{
    for (const ElfW(Dyn) *tag = table->object->l_ld; tag->d_tag != DT_NULL; tag++) {
        uintptr_t base = table->object->l_addr;
        const uint32_t *hash =
            (const uint32_t *)(tag->d_un.d_ptr + (tag->d_un.d_ptr < base ? base : 0));
        if (tag->d_tag == DT_HASH)
            return hash[1];
        if (tag->d_tag != DT_GNU_HASH)
            continue;
        const uint32_t *buckets = hash + 4 + hash[2] * (sizeof(ElfW(Addr)) / sizeof *hash);
        const uint32_t *chains = buckets + hash[0];
        uint32_t last = 0;
        for (uint32_t index = 0; index < hash[0]; index++)
            last = buckets[index] > last ? buckets[index] : last;
        while (last && !(chains[last - hash[1]] & 1))
            last++;
        return last + 1;
    }
    return 0;
}

static void redirect(void *handle)
{
    struct table table = {0};
    if (!find_table(handle, &table))
        return;
    size_t count = count_symbols(&table);
    for (ElfW(Sym) *symbol = table.symbols; symbol < table.symbols + count; symbol++) {
        const struct entry_point *entry = driver_hook_named(table.names + symbol->st_name);
        /* A value that is far out has been redirected, by a slice that runs inside this one. */
        if (entry && symbol->st_shndx != SHN_UNDEF &&
            table.object->l_addr + symbol->st_value - (uintptr_t)table.symbols <
                (uintptr_t)table.object->l_ld - (uintptr_t)table.symbols)
            overwrite(&symbol->st_value, (uintptr_t)entry->hook - table.object->l_addr);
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
