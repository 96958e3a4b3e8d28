/*
 * Where a Linux guest has its modules, so that a stack can be given symbols
 *
 * The list must be read when a stack is taken: once the guest runs on, the
 * module that has just made a mistake may be gone.  The layout of struct module
 * depends on version and configuration, so the address is searched for in it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "exec/tswap.h"
#include "hw/rdma/debug/backtrace.h"
#include "qemu/bswap.h"
#include "qemu/error-report.h"
#include "qemu/range.h"
#include "qemu/xxhash.h"
#include "guest.h"

#define MAX_MODULES 1024

/* The 64-bit words to read of a struct module, from its list node on */
#define WORDS 128

typedef struct ModuleHead {
    uint64_t next, previous;
    char name[56];
} ModuleHead;

/* A module that is loaded, and whose symbols the emulator may have */
typedef struct Module {
    char name[sizeof_field(ModuleHead, name) + 1];
    uint64_t start, size;
} Module;

/* The modules of the first adapter that knows their list, and their places */
static IbLinuxModules *watched;
static GArray *loaded;

static void ib_linux_module_note(const char *name, uint64_t start,
                                 uint32_t size)
{
    Module module = { .start = start, .size = size };

    for (unsigned i = loaded->len; i--;) {
        const Module *old = &g_array_index(loaded, Module, i);

        if (!strcmp(old->name, name) ||
            ranges_overlap(old->start, old->size, start, size)) {
            g_array_remove_index(loaded, i);
        }
    }
    g_strlcpy(module.name, name, sizeof(module.name));
    if (loaded->len < MAX_MODULES) {
        g_array_append_val(loaded, module);
    }
}

static void ib_linux_module_announce(const IbLinuxModules *modules,
                                     CPUState *cs, uint64_t node,
                                     const ModuleHead *head)
{
    g_autofree char *name = g_strndup(head->name, sizeof(head->name));
    uint64_t words[WORDS] = { };

    /* This may fail part way, at a page that the guest has not touched. */
    ib_guest_peek(cs, node, words, sizeof(words));
    g_strcanon(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "+-", '_');
    for (size_t i = 0; i < WORDS; i++) {
        tswap64s(&words[i]);
    }
    for (size_t i = sizeof(*head) / 8; i < WORDS - 2; i++) {
        uint32_t size = ib_arch_module_size(node, &words[i]);

        if (size) {
            info_report("%s: module %s at 0x%" PRIx64 ", %u bytes",
                        modules->prefix, name, words[i], size);
            if (modules == watched) {
                ib_linux_module_note(name, words[i], size);
            }
            return;
        }
    }
}

/*
 * Returns a digest of the list.  With a hash table as its MMU, a guest may have
 * a module that cannot be read just now, and then the walk is not @whole.
 */
static uint64_t ib_linux_modules_walk(const IbLinuxModules *modules,
                                      CPUState *cs, bool announce, bool *whole)
{
    uint64_t node = modules->list, digest = 0;
    ModuleHead head;

    for (int i = 0; i < MAX_MODULES; i++) {
        if (!ib_guest_peek(cs, node, &head, i ? sizeof(head) : 8)) {
            break;
        }
        for (size_t at = 0; i && at < sizeof(head.name); at += 8) {
            digest = XXH64_round(digest, node ^ ldq_he_p(head.name + at));
        }
        if (i && announce) {
            ib_linux_module_announce(modules, cs, node, &head);
        }
        node = tswap64(head.next);
        if (node == modules->list) {
            break;
        }
    }
    *whole = node == modules->list;
    return digest + *whole;
}

bool ib_linux_modules_watch(IbLinuxModules *modules, CPUState *cs)
{
    uint64_t first;
    bool whole;

    if (!modules->list ||
        !ib_guest_peek(cs, modules->list, &first, sizeof(first))) {
        return false;
    }
    if (ib_linux_modules_walk(modules, cs, false, &whole) != modules->digest) {
        if (whole && modules == watched) {
            g_array_set_size(loaded, 0);
        }
        modules->digest = ib_linux_modules_walk(modules, cs, true, &whole);
    }
    return true;
}

void ib_linux_describe(IbDebug *debug, const char *type, uint64_t modules)
{
    debug->modules = (IbLinuxModules) { type, modules };
    if (modules && !watched) {
        watched = &debug->modules;
        loaded = g_array_new(false, false, sizeof(Module));
    }
}

static void ib_linux_find_in_modules(uint64_t address, IbFrame *frame)
{
    for (unsigned i = 0; loaded && i < loaded->len; i++) {
        const Module *module = &g_array_index(loaded, Module, i);
        const IbImage *image = address - module->start < module->size ?
                               ib_symbols_image(module->name) : NULL;

        if (image) {
            ib_image_find(image, address - module->start, frame);
        }
    }
}

void ib_linux_site(CPUState *cs, const IbStack *stack, IbSite *site)
{
    const IbImage *kernel = ib_symbols_image(NULL);

    site->depth = stack->depth;
    for (unsigned i = 0; i < stack->depth; i++) {
        IbFrame *frame = &site->frames[i];

        *frame = (IbFrame) { .offset = stack->frames[i] };
        if (kernel && !ib_image_find(kernel, stack->frames[i], frame)) {
            if (cs && watched) {
                ib_linux_modules_watch(watched, g_steal_pointer(&cs));
            }
            ib_linux_find_in_modules(stack->frames[i], frame);
        }
    }
}

GPtrArray *ib_linux_loaded(void)
{
    GPtrArray *names = g_ptr_array_new();

    for (unsigned i = 0; loaded && i < loaded->len; i++) {
        g_ptr_array_add(names, g_array_index(loaded, Module, i).name);
    }
    return names;
}

bool ib_linux_is_loaded(const IbImage *image)
{
    g_autoptr(GPtrArray) names = ib_linux_loaded();

    return g_ptr_array_find_with_equal_func(names, image->module, g_str_equal,
                                            NULL);
}
