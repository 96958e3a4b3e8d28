/*
 * Taking over at the calls of a guest kernel's functions, and at their returns
 *
 * A call and a return each begin a translation block.  A block at a hooked
 * address starts with a helper and has one instruction, so that the helper may
 * read the clock.  Unless a call is failed, the guest runs the same
 * instructions as without the hooks.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "cpu.h"
#include "exec/exec-all.h"
#include "exec/tb-flush.h"
#include "exec/translator.h"
#include "qemu/lockable.h"
#include "qemu/main-loop.h"
#include "system/reset.h"
#include "system/runstate.h"
#include "tcg/tcg-op.h"
#include "calls.h"
#include "guest.h"

#define HELPER_H "hw/rdma/debug/calls-helper.h.inc"
#include "exec/helper-proto.h.inc"
#include "exec/helper-gen.h.inc"
#include "exec/helper-info.c.inc"

/* The most return addresses, and the most calls under way */
#define MAX_ENTRIES 65536

/*
 * From each hooked address to its IbCallHook, or to NULL for a return address.
 * A writer holds the BQL and the lock, and a reader either of them.
 */
static GHashTable *addresses;
static QemuMutex addresses_lock;
/* The IbCalls that are followed, by their sp */
static GHashTable *calls;

static void ib_calls_translate(DisasContextBase *db)
{
    uint64_t pc = db->pc_first;

    QEMU_LOCK_GUARD(&addresses_lock);
    if (g_hash_table_contains(addresses, &pc)) {
        db->max_insns = 1;
        gen_helper_ib_call_hook(tcg_env, tcg_constant_i64(pc));
    }
}

static void ib_calls_add_address(uint64_t address, const IbCallHook *hook)
{
    QEMU_LOCK_GUARD(&addresses_lock);
    g_hash_table_insert(addresses, g_memdup2(&address, sizeof(address)),
                        (void *)hook);
}

static void ib_calls_follow(CPUState *cs, const IbCall *call)
{
    IbCall *kept;
    uint64_t ram;

    if (g_hash_table_size(calls) >= MAX_ENTRIES ||
        g_hash_table_size(addresses) >= MAX_ENTRIES) {
        return;
    }
    kept = g_memdup2(call, sizeof(*call));
    g_hash_table_replace(calls, &kept->sp, kept);
    if (!g_hash_table_contains(addresses, &call->return_address)) {
        ib_calls_add_address(call->return_address, NULL);
        if (ib_guest_ram_address(cs, call->return_address, &ram)) {
            tb_invalidate_phys_range(ram, ram);
        }
    }
}

/* Returns whether the call has been failed. */
static bool ib_calls_enter(CPUState *cs, uint64_t pc, const IbCallHook *hook)
{
    const IbCall *outer;
    IbCall call;

    call.hook = hook;
    call.function = pc;
    ib_arch_call_read(cs, &call);
    /* One hooked function may end in a jump to another. */
    outer = g_hash_table_lookup(calls, &call.sp);
    if (outer && outer->return_address == call.return_address &&
        outer->function != pc) {
        return false;
    }
    switch (hook->entered(cs, &call)) {
    case IB_CALL_FAIL:
        ib_arch_call_return(cs, &call, hook->failure);
        return true;
    case IB_CALL_FOLLOW:
        ib_calls_follow(cs, &call);
        return false;
    default:
        return false;
    }
}

static void ib_calls_return(CPUState *cs, uint64_t pc)
{
    uint64_t sp, result = ib_arch_call_result(cs, &sp);
    const IbCall *call = g_hash_table_lookup(calls, &sp);

    if (call && call->return_address == pc) {
        if (call->hook->returned) {
            call->hook->returned(call, result);
        }
        g_hash_table_remove(calls, &sp);
    }
}

void helper_ib_call_hook(CPUArchState *env, uint64_t pc)
{
    CPUState *cs = env_cpu(env);
    const IbCallHook *hook;
    bool failed = false;

    bql_lock();
    hook = g_hash_table_lookup(addresses, &pc);
    if (hook) {
        failed = ib_calls_enter(cs, pc, hook);
    } else {
        ib_calls_return(cs, pc);
    }
    bql_unlock();
    if (failed) {
        cpu_loop_exit(cs);
    }
}

static void ib_calls_reset(void *opaque)
{
    g_hash_table_remove_all(calls);
}

/* tb_flush() would not wait for a lone CPU to leave its code. */
static void ib_calls_flush(CPUState *cs, run_on_cpu_data data)
{
    tb_flush(cs);
}

static const IbCallHook *ib_calls_find(const IbCallHook *hook, const char *name)
{
    for (; hook->function; hook++) {
        const char *rest = name + strlen(hook->function);

        if (g_str_has_prefix(name, hook->function) &&
            (!*rest || !strcmp(rest, "_noprof"))) {
            return hook;
        }
    }
    return NULL;
}

unsigned ib_calls_hook(const IbCallHook *hooks)
{
    const GArray *symbols = ib_symbols_image(NULL)->symbols;
    unsigned count = 0;

    if (!addresses) {
        addresses = g_hash_table_new(g_int64_hash, g_int64_equal);
        calls = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL,
                                      g_free);
        qemu_mutex_init(&addresses_lock);
        qemu_register_reset(ib_calls_reset, NULL);
    }
    for (unsigned i = 0; i < symbols->len; i++) {
        const IbSymbol *symbol = &g_array_index(symbols, IbSymbol, i);
        const IbCallHook *hook = symbol->name ?
                                 ib_calls_find(hooks, symbol->name) : NULL;

        if (hook) {
            ib_calls_add_address(symbol->address, hook);
            count++;
        }
    }
    qatomic_store_release(&translator_block_hook, ib_calls_translate);
    if (runstate_is_running()) {
        async_safe_run_on_cpu(first_cpu, ib_calls_flush, RUN_ON_CPU_NULL);
    } else if (first_cpu) {
        tb_flush(first_cpu);
    }
    return count;
}

GSList *ib_calls_under_way(const IbCallHook *hook)
{
    g_autoptr(GList) all = calls ? g_hash_table_get_values(calls) : NULL;
    GSList *found = NULL;

    for (GList *each = all; each; each = each->next) {
        if (((IbCall *)each->data)->hook == hook) {
            found = g_slist_prepend(found, each->data);
        }
    }
    return found;
}
