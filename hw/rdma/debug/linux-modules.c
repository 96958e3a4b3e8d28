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
#include "qemu/bswap.h"
#include "qemu/error-report.h"
#include "qemu/xxhash.h"
#include "guest.h"

#define MAX_MODULES 1024

/* The 64-bit words to read of a struct module, from its list node on */
#define WORDS 128

typedef struct ModuleHead {
    uint64_t next, previous;
    char name[56];
} ModuleHead;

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
            return;
        }
    }
}

/* Returns a digest of the list. */
static uint64_t ib_linux_modules_walk(const IbLinuxModules *modules,
                                      CPUState *cs, bool announce)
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
    return digest;
}

bool ib_linux_modules_watch(IbLinuxModules *modules, CPUState *cs)
{
    uint64_t first;

    if (!modules->list ||
        !ib_guest_peek(cs, modules->list, &first, sizeof(first))) {
        return false;
    }
    if (ib_linux_modules_walk(modules, cs, false) != modules->digest) {
        modules->digest = ib_linux_modules_walk(modules, cs, true);
    }
    return true;
}
