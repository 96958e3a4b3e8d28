/*
 * The allocations of a Linux guest's modules: making them fail, finding leaks
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/debug/backtrace.h"
#include "qapi/error.h"
#include "qemu/error-report.h"
#include "system/reset.h"
#include "system/tcg.h"
#include "calls.h"
#include "guest.h"
#include "watch.h"

#define MAX_ALLOCATIONS (256 * 1024)
/* The guest's ENOMEM */
#define LINUX_ENOMEM    12
/* kmalloc(0) returns ZERO_SIZE_PTR, and kfree_rcu() once passed an offset. */
#define FIRST_POINTER   4096

enum { KMALLOC, SLAB, PAGE, VMALLOC, IDR, SKB, OTHER };

static const IbFaultParam alloc_param = {
    "alloc",
    .words = IB_NAMES({ IB_FAULT_ANY, "any" }, { KMALLOC, "kmalloc" },
                      { SLAB, "slab" }, { PAGE, "page" },
                      { VMALLOC, "vmalloc" }, { IDR, "idr" }, { SKB, "skb" },
                      { OTHER, "other" }),
};

/* The IbAllocations that have not been freed, by address; NULL if unwatched */
static GHashTable *live;

static IbCallAction ib_allocator_entered(CPUState *cs, IbCall *call)
{
    IbFaultValues context = { .site = &call->site };
    bool fails = false;
    IbDebug *debug;
    IbFrame caller;
    IbStack stack;

    if (ib_image_find(ib_symbols_image(NULL), call->return_address, &caller)) {
        return IB_CALL_IGNORE;
    }
    ib_arch_call_backtrace(cs, call, &stack);
    ib_linux_site(cs, &stack, &call->site);
    if (!ib_site_module(&call->site)) {
        return IB_CALL_IGNORE;
    }
    call->time = ib_loop_time();
    ib_fault_put(&context, &alloc_param, call->hook->detail);
    for (unsigned i = 0; (debug = ib_debug_node(i)); i++) {
        fails |= !!ib_fault_match(debug, &alloc_param, &context);
    }
    return fails ? IB_CALL_FAIL : IB_CALL_FOLLOW;
}

static void ib_allocator_returned(const IbCall *call, uint64_t address)
{
    IbAllocation *allocation;

    if (!live || address < FIRST_POINTER) {
        return;
    }
    if (g_hash_table_size(live) == MAX_ALLOCATIONS) {
        warn_report_once("the guest's modules hold over %d allocations; leaks "
                         "of further ones are not found", MAX_ALLOCATIONS);
        return;
    }
    allocation = g_new(IbAllocation, 1);
    *allocation = (IbAllocation) { address, call->hook->function, call->time,
                                   call->site };
    g_hash_table_replace(live, &allocation->address, allocation);
}

/* MEMORY returns what one of @freeing takes back, and so can leak. */
#define MEMORY(name, kind) \
    { name, ib_allocator_entered, ib_allocator_returned, .detail = kind }
#define OBJECT_OF(name, kind) { name, ib_allocator_entered, .detail = kind }
#define NUMBER(name) \
    { name, ib_allocator_entered, .failure = -LINUX_ENOMEM, .detail = IDR }

/* What the inline allocators of Linux 2.6.18 to 6.12 call */
static const IbCallHook allocators[] = {
    MEMORY("__kmalloc", KMALLOC), MEMORY("__kmalloc_node", KMALLOC),
    MEMORY("__kzalloc", KMALLOC), MEMORY("kmem_cache_alloc_trace", KMALLOC),
    MEMORY("kmem_cache_alloc_node_trace", KMALLOC),
    MEMORY("kmalloc_order", KMALLOC), MEMORY("kmalloc_order_trace", KMALLOC),
    MEMORY("kmalloc_trace", KMALLOC), MEMORY("kmalloc_node_trace", KMALLOC),
    MEMORY("kmalloc_large", KMALLOC), MEMORY("__kmalloc_large", KMALLOC),
    MEMORY("__kmalloc_large_node", KMALLOC), MEMORY("__kmalloc_cache", KMALLOC),
    MEMORY("__kmalloc_cache_node", KMALLOC), MEMORY("kvmalloc_node", KMALLOC),
    MEMORY("__kvmalloc_node", KMALLOC), MEMORY("kmemdup", KMALLOC),
    MEMORY("kstrdup", KMALLOC), MEMORY("kasprintf", KMALLOC),

    MEMORY("kmem_cache_alloc", SLAB), MEMORY("kmem_cache_alloc_node", SLAB),
    MEMORY("kmem_cache_zalloc", SLAB), OBJECT_OF("kmem_cache_create", SLAB),
    OBJECT_OF("__kmem_cache_create_args", SLAB),

    MEMORY("get_zeroed_page", PAGE), MEMORY("__get_free_pages", PAGE),
    MEMORY("get_free_pages", PAGE), OBJECT_OF("__alloc_pages", PAGE),
    OBJECT_OF("__alloc_pages_nodemask", PAGE), OBJECT_OF("alloc_pages", PAGE),
    OBJECT_OF("alloc_pages_current", PAGE),

    MEMORY("vmalloc", VMALLOC), MEMORY("vzalloc", VMALLOC),
    MEMORY("vmalloc_node", VMALLOC), MEMORY("vzalloc_node", VMALLOC),
    MEMORY("vmalloc_user", VMALLOC), MEMORY("__vmalloc", VMALLOC),

    NUMBER("idr_alloc"), NUMBER("idr_alloc_cyclic"), NUMBER("idr_alloc_u32"),
    NUMBER("ida_simple_get"), NUMBER("ida_alloc_range"), NUMBER("__xa_alloc"),
    NUMBER("__xa_alloc_cyclic"), NUMBER("__xa_insert"),
    OBJECT_OF("idr_pre_get", IDR),

    OBJECT_OF("__alloc_skb", SKB), OBJECT_OF("__netdev_alloc_skb", SKB),

    OBJECT_OF("__alloc_percpu", OTHER), OBJECT_OF("pcpu_alloc", OTHER),
    OBJECT_OF("__create_workqueue", OTHER), OBJECT_OF("alloc_workqueue", OTHER),
    OBJECT_OF("__create_workqueue_key", OTHER),
    OBJECT_OF("__alloc_workqueue_key", OTHER), OBJECT_OF("ioremap", OTHER),
    OBJECT_OF("ioremap_wc", OTHER), OBJECT_OF("dma_alloc_attrs", OTHER),
    OBJECT_OF("alloc_netdev", OTHER), OBJECT_OF("alloc_netdev_mq", OTHER),
    OBJECT_OF("alloc_netdev_mqs", OTHER),
    { }
};

/* The hook's detail is the number of the argument that has the address. */
static IbCallAction ib_free_entered(CPUState *cs, IbCall *call)
{
    g_hash_table_remove(live, &call->args[call->hook->detail]);
    return IB_CALL_IGNORE;
}

/* Before Linux 6.3, the second argument is the rcu_head's offset. */
static IbCallAction ib_free_rcu_entered(CPUState *cs, IbCall *call)
{
    if (call->args[1] < FIRST_POINTER) {
        call->args[1] = call->args[0] - call->args[1];
    }
    return ib_free_entered(cs, call);
}

static const IbCallHook freeing[] = {
    { "kfree", ib_free_entered }, { "kvfree", ib_free_entered },
    { "vfree", ib_free_entered }, { "free_pages", ib_free_entered },
    { "kmem_cache_free", ib_free_entered, .detail = 1 },
    { "kfree_call_rcu", ib_free_rcu_entered, .detail = 1 },
    { "kvfree_call_rcu", ib_free_rcu_entered, .detail = 1 },
    { }
};

bool ib_allocations_hook(Error **errp)
{
    static int count = -1;

    if (!tcg_enabled()) {
        error_setg(errp, "hooking allocations needs a guest that runs under "
                   "TCG");
        return false;
    }
    if (!ib_symbols_require(errp)) {
        return false;
    }
    if (count < 0) {
        count = ib_calls_hook(allocators);
    }
    if (!count) {
        error_setg(errp, "the kernel's symbols name no allocator; a stripped "
                   "kernel needs its System.map");
    }
    return count;
}

static void ib_allocations_reset(void *opaque)
{
    g_hash_table_remove_all(live);
}

bool ib_allocations_watch(Error **errp)
{
    if (!ib_allocations_hook(errp)) {
        return false;
    }
    if (!live) {
        live = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
        ib_calls_hook(freeing);
        qemu_register_reset(ib_allocations_reset, NULL);
    }
    return true;
}

GList *ib_allocations_live(void)
{
    return live ? g_hash_table_get_values(live) : NULL;
}

static bool ib_alloc_fault_applies(const IbFault *fault,
                                   const IbFaultValues *context)
{
    return (fault->what == IB_FAULT_ANY ||
            fault->what == ib_fault_get(context, &alloc_param, 0)) &&
           (fault->at || context->site->frames[0].image->is_driver);
}

const IbFaultKind ib_alloc_fault_kinds[] = {
    {
        &alloc_param,
        IB_FAULT_ANY,
        IB_FAULT_PARAMS(&ib_fault_at),
        .prepare = ib_allocations_hook,
        .applies = ib_alloc_fault_applies,
    },
    {}
};
