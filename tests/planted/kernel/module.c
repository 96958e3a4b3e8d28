/*
 * The toy kernel: loading its one module
 *
 * The module shares the kernel's TOC and is within a branch's reach of it, so
 * its calls need no stubs.  The file is trusted, as it is built with the
 * kernel.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "kernel.h"

#define MODULE_PATH "lib/modules/" KERNEL_RELEASE "/" MODULE_NAME ".ko"
#define OPTIONS_PREFIX "options " MODULE_NAME " "
#define AREA_SIZE 0x10000
#define MAX_SECTIONS 64
#define CACHE_LINE 32

typedef struct ElfHeader {
    uint8_t ident[16];
    uint16_t type, machine;
    uint32_t version;
    uint64_t entry, segments, sections;
    uint32_t flags;
    uint16_t size, segment_size, segment_count;
    uint16_t section_size, section_count, section_names;
} ElfHeader;

typedef struct ElfSection {
    uint32_t name, type;
    uint64_t flags, address, offset, size;
    uint32_t link, info;
    uint64_t alignment, entry_size;
} ElfSection;

typedef struct ElfSymbol {
    uint32_t name;
    uint8_t info, other;
    uint16_t section;
    uint64_t value, size;
} ElfSymbol;

typedef struct ElfRela {
    uint64_t offset;
    uint32_t symbol, type;
    int64_t addend;
} ElfRela;

enum { SHT_RELA = 4, SHT_NOBITS = 8 };
enum { SHF_ALLOC = 2, SHF_EXECINSTR = 4 };
enum { STT_FUNC = 2, STT_MASK = 15 };
enum {
    R_PPC64_REL24 = 10,
    R_PPC64_ADDR64 = 38,
    R_PPC64_TOC16_LO = 48,
    R_PPC64_TOC16_HA = 50,
    R_PPC64_TOC16_LO_DS = 64,
};
#define BRANCH_TARGET 0x03fffffc

#define EXPORT(function) { #function, function }

static const struct {
    const char *name;
    void *address;
} exports[] = {
    EXPORT(hcall), EXPORT(memset), EXPORT(memcpy), EXPORT(print),
    EXPORT(report_bug), EXPORT(__kmalloc), EXPORT(kfree),
    EXPORT(kmem_cache_create), EXPORT(kmem_cache_destroy),
    EXPORT(kmem_cache_alloc), EXPORT(kmem_cache_free), EXPORT(get_zeroed_page),
    EXPORT(free_pages), EXPORT(vmalloc), EXPORT(vfree), EXPORT(readq),
    EXPORT(writeq), EXPORT(idr_alloc), EXPORT(idr_find), EXPORT(idr_remove),
    EXPORT(udelay), EXPORT(msleep), EXPORT(mutex_lock), EXPORT(mutex_unlock),
    EXPORT(complete), EXPORT(wait_for_completion_timeout), EXPORT(request_irq),
    EXPORT(free_irq), EXPORT(ibmebus_register_driver),
    EXPORT(ibmebus_unregister_driver),
};

/* The launcher finds this list by its name and size. */
ListHead modules = { &modules, &modules };

static uint8_t area[AREA_SIZE] __attribute__((aligned(PAGE_SIZE)));
static Module *loaded;

/* The module's file, and where each of its sections is in the area */
static const char *image;
static const ElfHeader *header;
static const ElfSection *sections, *symtab;
static uint8_t *places[MAX_SECTIONS];

static const char *module_string(unsigned table, uint32_t offset)
{
    return image + sections[table].offset + offset;
}

/* Returns 0, the index of the empty section, if there is none. */
static unsigned module_find_section(const char *name)
{
    unsigned i = header->section_count - 1;

    while (i && strcmp(module_string(header->section_names, sections[i].name),
                       name)) {
        i--;
    }
    return i;
}

static const ElfSymbol *module_symbol(size_t index)
{
    return (const ElfSymbol *)(image + symtab->offset) + index;
}

/* Returns 0 for a symbol that is neither the module's nor exported. */
static uintptr_t module_resolve(const ElfSymbol *symbol)
{
    if (symbol->section) {
        return (uintptr_t)places[symbol->section] + symbol->value;
    }
    for (size_t i = 0; i < ARRAY_SIZE(exports); i++) {
        if (!strcmp(exports[i].name,
                    module_string(symtab->link, symbol->name))) {
            return (uintptr_t)exports[i].address;
        }
    }
    return 0;
}

void module_print_symbol(uint64_t address)
{
    for (size_t i = 0; loaded && i < symtab->size / sizeof(ElfSymbol); i++) {
        const ElfSymbol *symbol = module_symbol(i);

        if ((symbol->info & STT_MASK) == STT_FUNC &&
            address - module_resolve(symbol) < symbol->size) {
            print(" .%s+0x%lx/0x%lx [%s]",
                  module_string(symtab->link, symbol->name),
                  address - module_resolve(symbol), symbol->size, loaded->name);
            return;
        }
    }
    print(" 0x%lx", address);
}

/* Copy the sections with @flags from @end on, and return the next free page. */
static size_t module_place(uint64_t flags, size_t end)
{
    for (unsigned i = 0; i < header->section_count; i++) {
        const ElfSection *section = &sections[i];

        if ((section->flags & (SHF_ALLOC | SHF_EXECINSTR)) != flags) {
            continue;
        }
        end = round_up(end, section->alignment ?: 1);
        BUG_ON(end + section->size > AREA_SIZE);
        places[i] = area + end;
        if (section->type == SHT_NOBITS) {
            memset(places[i], 0, section->size);
        } else {
            memcpy(places[i], image + section->offset, section->size);
        }
        end += section->size;
    }
    return round_up(end, PAGE_SIZE);
}

static const char *module_apply(uint8_t *section, const ElfRela *rela)
{
    uintptr_t value = module_resolve(module_symbol(rela->symbol)), toc;
    void *at = section + rela->offset;

    if (!value) {
        return "unknown symbol in module";
    }
    value += rela->addend;
    asm("mr %0,2" : "=r"(toc));
    switch (rela->type) {
    case R_PPC64_REL24:
        *(uint32_t *)at |= (value - (uintptr_t)at) & BRANCH_TARGET;
        return NULL;
    case R_PPC64_ADDR64:
        *(uint64_t *)at = value;
        return NULL;
    case R_PPC64_TOC16_HA:
        *(uint16_t *)at = (value - toc + 0x8000) >> 16;
        return NULL;
    case R_PPC64_TOC16_LO:
    case R_PPC64_TOC16_LO_DS:
        *(uint16_t *)at |= value - toc;
        return NULL;
    default:
        return "unknown relocation in module";
    }
}

static const char *module_relocate(void)
{
    const char *problem = NULL;

    for (unsigned i = 0; i < header->section_count; i++) {
        const ElfSection *table = &sections[i];
        const ElfRela *rows = (const ElfRela *)(image + table->offset);

        if (table->type != SHT_RELA || !places[table->info]) {
            continue;
        }
        for (size_t n = 0; !problem && n < table->size / sizeof(*rows); n++) {
            problem = module_apply(places[table->info], &rows[n]);
        }
    }
    return problem;
}

static void module_flush_code(size_t size)
{
    for (size_t at = 0; at < size; at += CACHE_LINE) {
        asm volatile("dcbst 0,%0; sync; icbi 0,%0" : : "r"(area + at));
    }
    asm volatile("isync" : : : "memory");
}

/* What follows @prefix in @text, or NULL if @text starts otherwise */
static const char *module_skip(const char *text, const char *prefix)
{
    for (; *prefix; prefix++, text++) {
        if (*text != *prefix && (*text != '-' || *prefix != '_')) {
            return NULL;
        }
    }
    return text;
}

/* Parse a decimal number that ends its line. */
static bool module_parse_int(const char *text, int *value)
{
    bool negative = *text == '-';
    int64_t number = 0;

    text += negative;
    do {
        if (*text < '0' || *text > '9' || number > INT32_MAX) {
            return false;
        }
        number = 10 * number + *text++ - '0';
    } while (*text != '\n');
    *value = negative ? -number : number;
    return number <= (int64_t)INT32_MAX + negative;
}

/* @setting is NAME=VALUE.  As in Linux, an unknown name is ignored. */
static bool module_set_parameter(const char *setting)
{
    unsigned index = module_find_section("__param");
    const ModuleParam *params = (const ModuleParam *)places[index];

    for (size_t i = 0; i < sections[index].size / sizeof(*params); i++) {
        const char *rest = module_skip(setting, params[i].name);

        if (rest && *rest == '=') {
            return module_parse_int(rest + 1, params[i].value);
        }
    }
    return true;
}

/* The launcher writes one setting in each line. */
static const char *module_configure(void)
{
    File file = initramfs_find("etc/modprobe.conf");

    for (size_t at = 0; at < file.size; at++) {
        const char *setting = at && file.data[at - 1] != '\n' ? NULL :
                              module_skip(file.data + at, OPTIONS_PREFIX);

        if (setting && !module_set_parameter(setting)) {
            return "invalid parameter";
        }
    }
    return NULL;
}

bool module_is_loaded(void)
{
    return loaded;
}

static void module_unlist(void)
{
    modules = (ListHead) { &modules, &modules };
    loaded = NULL;
    slab_check();
    pages_check();
}

const char *module_load(void)
{
    size_t text_size, size;
    const char *problem;

    image = initramfs_find(MODULE_PATH).data;
    if (!image) {
        return "no such file";
    }
    header = (const ElfHeader *)image;
    sections = (const ElfSection *)(image + header->sections);
    symtab = &sections[module_find_section(".symtab")];
    BUG_ON(header->section_count > MAX_SECTIONS);

    text_size = module_place(SHF_ALLOC | SHF_EXECINSTR, 0);
    size = module_place(SHF_ALLOC, text_size);
    problem = module_relocate() ?: module_configure();
    if (problem) {
        return problem;
    }
    module_flush_code(text_size);

    loaded = (Module *)places[module_find_section(THIS_MODULE_SECTION)];
    loaded->module_core = area;
    loaded->core_size = size;
    loaded->core_text_size = text_size;
    loaded->list = (ListHead) { &modules, &modules };
    modules = (ListHead) { &loaded->list, &loaded->list };
    if (loaded->init()) {
        module_unlist();
        return "its initialization has failed";
    }
    return NULL;
}

void module_unload(void)
{
    loaded->exit();
    module_unlist();
}
