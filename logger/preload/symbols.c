/*
 * A program that loads libibverbs with dlopen(), as NCCL does, asks that library for its functions
 * by dlsym() or dlvsym(), so those two are replaced as well. The real ones can then be found only
 * by reading the symbol tables.
 */
#include "logger/preload/symbols.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define VERSION_HIDDEN 0x8000

struct symbol_search {
    const char *name;
    bool own;    /* look in this library, and not in those after it */
    bool passed; /* this library */
    void *found;
};

/* The loader has relocated these addresses, except in the vDSO and on a few architectures. */
static const void *table_of(const ElfW(Dyn) * entry, ElfW(Sxword) tag, ElfW(Addr) base)
{
    while (entry->d_tag && entry->d_tag != tag)
        entry++;

    ElfW(Addr) address = entry->d_un.d_ptr + (entry->d_un.d_ptr < base ? base : 0);

    return entry->d_tag ? (const void *)address : NULL; /* NOLINT(performance-no-int-to-ptr) */
}

/* That symbol's address, if it is the function's default version. */
static void *match(const ElfW(Dyn) * dynamic, ElfW(Addr) base, uint32_t i, const char *name)
{
    const ElfW(Sym) *symbols = table_of(dynamic, DT_SYMTAB, base);
    const ElfW(Half) *versions = table_of(dynamic, DT_VERSYM, base);
    const char *names = table_of(dynamic, DT_STRTAB, base);

    if (!symbols || !names || symbols[i].st_shndx == SHN_UNDEF ||
        ELF64_ST_TYPE(symbols[i].st_info) != STT_FUNC ||
        (versions && versions[i] & VERSION_HIDDEN) || strcmp(names + symbols[i].st_name, name) != 0)
        return NULL;
    return (void *)(base + symbols[i].st_value); /* NOLINT(performance-no-int-to-ptr) */
}

/* By the library's GNU hash table. Where it has only the older kind, that counts its symbols. */
static void *look_up(const ElfW(Dyn) * dynamic, ElfW(Addr) base, const char *name)
{
    const uint32_t *table = table_of(dynamic, DT_GNU_HASH, base);
    const uint32_t *older = table ? NULL : table_of(dynamic, DT_HASH, base);
    uint32_t hash = 5381;
    void *found = NULL;

    for (uint32_t i = 0; older && !found && i < older[1]; i++)
        found = match(dynamic, base, i, name);
    if (!table || !table[0])
        return found;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (uint8_t)*at;

    const uint32_t *buckets = table + 4 + table[2] * (sizeof(ElfW(Addr)) / sizeof(*table));
    const uint32_t *chain = buckets + table[0];

    for (uint32_t i = buckets[hash % table[0]]; i && !found;
         i = chain[i - table[1]] & 1 ? 0 : i + 1)
        found = match(dynamic, base, i, name);
    return found;
}

static int search_library(struct dl_phdr_info *library, size_t size, void *context)
{
    struct symbol_search *search = context;

    (void)size;
    for (size_t i = 0; i < library->dlpi_phnum; i++) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        const ElfW(Dyn) *dynamic = (void *)(library->dlpi_addr + library->dlpi_phdr[i].p_vaddr);

        if (library->dlpi_phdr[i].p_type != PT_DYNAMIC)
            continue;
        if (search->own ? dynamic == _DYNAMIC : search->passed)
            search->found = look_up(dynamic, library->dlpi_addr, search->name);
        search->passed |= dynamic == _DYNAMIC;
    }
    return search->found || (search->own && search->passed);
}

static void *find(const char *name, bool own)
{
    struct symbol_search search = { .name = name, .own = own };

    dl_iterate_phdr(search_library, &search);
    return search.found;
}

void *symbol_find(const char *name)
{
    return find(name, false);
}

void *symbol_hold(const char *name)
{
    void *found = symbol_find(name);
    int cause = errno;
    Dl_info place;

    if (found && dladdr(found, &place))
        dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    errno = cause;
    return found;
}

/* RTLD_NEXT comes from a library that stands in front of the function, as we do. */
__attribute__((noinline)) static void *replacement(void *handle, const char *name)
{
    return handle == RTLD_NEXT || !strncmp(name, "dl", 2) ? NULL : find(name, true);
}

/* Another version of the function, or another library's, is left as it is. */
__attribute__((noinline)) static void *choose(void *found, void *own, const char *name)
{
    void *real = symbol_find(name);

    return found && (found == real || found == own) ? (real ? own : NULL) : found;
}

/*
 * The real two tell their caller by the return address, for RTLD_NEXT and RTLD_DEFAULT. So the
 * last call of each must be a jump, and the Makefile always optimizes this library.
 */
EXPORTED void *dlsym(void *handle, const char *name)
{
    static void *(*_Atomic known)(void *, const char *);
    void *(*real)(void *, const char *) = known;
    void *own = replacement(handle, name);

    if (!real)
        known = real = symbol_find("dlsym");
    if (own)
        return choose(real(handle, name), own, name);
    return real(handle, name);
}

EXPORTED void *dlvsym(void *handle, const char *name, const char *version)
{
    static void *(*_Atomic known)(void *, const char *, const char *);
    void *(*real)(void *, const char *, const char *) = known;
    void *own = replacement(handle, name);

    if (!real)
        known = real = symbol_find("dlvsym");
    if (own)
        return choose(real(handle, name, version), own, name);
    return real(handle, name, version);
}
