#include "interpose/symbols.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>

#include "core/limits.h"
#include "interpose/loader.h"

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

static size_t dynamic_number(const struct link_map *object, ElfW(Sxword) wanted)
{
    for (const ElfW(Dyn) *tag = object->l_ld; tag->d_tag != DT_NULL; tag++) {
        if (tag->d_tag == wanted)
            return tag->d_un.d_val;
    }
    return 0;
}

struct segment {
    uintptr_t address, from, until;
    int protection; /* Of the page that holds `address`. */
};

static uintptr_t page_of(uintptr_t address)
{
    return address & ~((uintptr_t)sysconf(_SC_PAGESIZE) - 1);
}

static int find_segment(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    struct segment *segment = argument;
    bool sealed = false;
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
         part++) {
        uintptr_t from = object->dlpi_addr + part->p_vaddr, until = from + part->p_memsz;
        /* The loader makes these pages read-only once it has filled them in. */
        if (part->p_type == PT_GNU_RELRO)
            sealed = segment->address >= page_of(from) && segment->address < page_of(until);
        if (part->p_type == PT_LOAD && segment->address >= from && segment->address < until)
            *segment = (struct segment){segment->address, from, until,
                                        PROT_READ | (part->p_flags & PF_X ? PROT_EXEC : 0) |
                                            (part->p_flags & PF_W ? PROT_WRITE : 0)};
    }
    if (sealed)
        segment->protection &= ~PROT_WRITE;
    return segment->until != 0;
}

void symbols_segment_of(const void *address, uintptr_t *from, uintptr_t *until)
{
    struct segment segment = {.address = (uintptr_t)address};
    dl_iterate_phdr(find_segment, &segment);
    *from = segment.from;
    *until = segment.until;
}

static void overwrite(ElfW(Addr) *word, uintptr_t value)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct segment segment = {.address = (uintptr_t)word};
    if (!dl_iterate_phdr(find_segment, &segment))
        return;
    void *page = (void *)page_of(segment.address);
    pthread_mutex_lock(&lock);
    if (mprotect(page, 1, segment.protection | PROT_WRITE) == 0) {
        __atomic_store_n(word, value, __ATOMIC_RELEASE);
        mprotect(page, 1, segment.protection);
    }
    pthread_mutex_unlock(&lock);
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

void symbols_redirect(void *handle, void *(*replacement)(const char *name, void *function))
{
    struct link_map *object;
    if (dlinfo(handle, RTLD_DI_LINKMAP, &object) != 0)
        return;
    ElfW(Sym) *symbols = dynamic_part(object, DT_SYMTAB);
    const char *names = dynamic_part(object, DT_STRTAB);
    size_t count = symbols && names ? count_symbols(object) : 0;
    for (ElfW(Sym) *symbol = symbols; symbol < symbols + count; symbol++) {
        uintptr_t address = object->l_addr + __atomic_load_n(&symbol->st_value, __ATOMIC_RELAXED);
        /* A value that is far out has been redirected, by a slice that runs inside this one. */
        if (symbol->st_shndx == SHN_UNDEF ||
            address - (uintptr_t)symbols >= (uintptr_t)object->l_ld - (uintptr_t)symbols)
            continue;
        uintptr_t replaced = (uintptr_t)replacement(names + symbol->st_name, (void *)address);
        if (replaced != address)
            overwrite(&symbol->st_value, replaced - object->l_addr);
    }
}

struct rebinding {
    uintptr_t from, until;
    void *(*replacement)(void *function);
};

static void rebind_table(const struct link_map *object, ElfW(Sxword) table_tag,
                         ElfW(Sxword) size_tag, const struct rebinding *rebinding)
{
    const ElfW(Rela) *table = dynamic_part(object, table_tag);
    const ElfW(Sym) *symbols = dynamic_part(object, DT_SYMTAB);
    size_t count = table && symbols ? dynamic_number(object, size_tag) / sizeof *table : 0;
    /* Those that name no symbol come first, and are most of a large library's. */
    size_t first = table_tag == DT_RELA ? dynamic_number(object, DT_RELACOUNT) : 0;
    for (size_t index = first; index < count; index++) {
        size_t named = ELF64_R_SYM(table[index].r_info);
        ElfW(Addr) *word = (ElfW(Addr) *)(object->l_addr + table[index].r_offset);
        if (!named || symbols[named].st_shndx != SHN_UNDEF || (uintptr_t)word % sizeof *word)
            continue;
        uintptr_t bound = __atomic_load_n(word, __ATOMIC_RELAXED);
        if (bound < rebinding->from || bound >= rebinding->until)
            continue;
        uintptr_t replaced = (uintptr_t)rebinding->replacement((void *)bound);
        if (replaced != bound)
            overwrite(word, replaced);
    }
}

struct nth_object {
    size_t left;
    char path[PATH_SIZE];
};

static int find_nth_object(struct dl_phdr_info *object, size_t size, void *argument)
{
    (void)size;
    struct nth_object *nth = argument;
    if (nth->left--)
        return 0;
    snprintf(nth->path, sizeof nth->path, "%s", object->dlpi_name);
    return 1;
}

void symbols_rebind(const void *function, void *(*replacement)(void *function))
{
    struct rebinding rebinding = {.replacement = replacement};
    symbols_segment_of(function, &rebinding.from, &rebinding.until);
    struct nth_object nth;
    for (size_t index = 0; nth.left = index, dl_iterate_phdr(find_nth_object, &nth); index++) {
        /* Opening it waits for a thread that is still loading it, and keeps it loaded. */
        void *handle = next_dlopen()(index ? nth.path : NULL, RTLD_LAZY | RTLD_NOLOAD);
        struct link_map *object;
        if (handle && dlinfo(handle, RTLD_DI_LINKMAP, &object) == 0 && object->l_ld) {
            rebind_table(object, DT_RELA, DT_RELASZ, &rebinding);
            rebind_table(object, DT_JMPREL, DT_PLTRELSZ, &rebinding);
        }
        if (handle)
            dlclose(handle);
    }
    dlerror();
}
