/*
 * The QMP commands that watch a Linux guest's modules: their leaks and sleeps
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/debug/qmp.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-infiniband.h"
#include "system/tcg.h"
#include "calls.h"
#include "guest.h"
#include "watch.h"

/* Only sleeps with a module in their stack are followed. */
static IbCallAction ib_schedule_entered(CPUState *cs, IbCall *call)
{
    const IbFrame *frames = call->site.frames;
    IbStack stack;

    ib_arch_call_backtrace(cs, call, &stack);
    ib_linux_site(cs, &stack, &call->site);
    call->time = ib_loop_time();
    /* A task that has ended never returns from its last call. */
    if (!call->site.depth || !g_strcmp0(frames[0].function, "do_exit")) {
        return IB_CALL_IGNORE;
    }
    for (unsigned i = 0; i < call->site.depth; i++) {
        if (frames[i].image && frames[i].image->module) {
            return IB_CALL_FOLLOW;
        }
    }
    return IB_CALL_IGNORE;
}

static const IbCallHook scheduler[] = {
    { "schedule", ib_schedule_entered },
    { }
};

void qmp_x_ib_watch_linux(bool memory, bool sleeps, Error **errp)
{
    static bool watches_sleeps;

    if (!ib_symbols_require(errp) || (memory && !ib_allocations_watch(errp))) {
        return;
    }
    if (sleeps && !watches_sleeps && tcg_enabled()) {
        watches_sleeps = true;
        ib_calls_hook(scheduler);
    }
}

static gint ib_allocation_compare(const void *a, const void *b)
{
    const IbAllocation *one = a, *other = b;

    return (one->time > other->time) - (one->time < other->time);
}

static IbLeakInfoList *ib_watch_leaks(void)
{
    g_autoptr(GList) all = ib_allocations_live();
    g_autoptr(GHashTable) by_site = g_hash_table_new(g_str_hash, g_str_equal);
    IbLeakInfoList *list = NULL, **tail = &list;

    all = g_list_sort(all, ib_allocation_compare);
    for (GList *each = all; each; each = each->next) {
        const IbAllocation *allocation = each->data;
        g_autofree char *site = NULL;
        IbLeakInfo *info;

        if (ib_linux_is_loaded(allocation->site.frames[0].image)) {
            continue;
        }
        site = ib_site_text(&allocation->site);
        info = g_hash_table_lookup(by_site, site);
        if (!info) {
            info = g_new(IbLeakInfo, 1);
            *info = (IbLeakInfo) {
                .allocator = g_strdup(allocation->allocator),
                .site = g_steal_pointer(&site),
                .time = allocation->time,
            };
            g_hash_table_insert(by_site, info->site, info);
            QAPI_LIST_APPEND(tail, info);
        }
        info->count++;
    }
    return list;
}

static gint ib_call_compare(const void *a, const void *b)
{
    const IbCall *one = a, *other = b;

    return (one->time > other->time) - (one->time < other->time);
}

static IbSleepInfoList *ib_watch_sleeps(void)
{
    g_autoptr(GSList) calls = g_slist_sort(ib_calls_under_way(scheduler),
                                           ib_call_compare);
    IbSleepInfoList *list = NULL, **tail = &list;

    for (GSList *each = calls; each; each = each->next) {
        const IbCall *call = each->data;
        IbSleepInfo *info = g_new(IbSleepInfo, 1);

        *info = (IbSleepInfo) { .site = ib_site_text(&call->site),
                                .time = call->time };
        QAPI_LIST_APPEND(tail, info);
    }
    return list;
}

IbLinuxInfo *qmp_x_query_ib_linux(Error **errp)
{
    g_autoptr(IbCpuStackList) cpus = NULL;
    g_autoptr(GPtrArray) modules = NULL;
    IbLinuxInfo *info;
    strList **tail;

    if (!ib_symbols_require(errp)) {
        return NULL;
    }
    /* This also reads the list of modules. */
    cpus = ib_qmp_stacks();
    info = g_new(IbLinuxInfo, 1);
    *info = (IbLinuxInfo) { .leaks = ib_watch_leaks(),
                            .sleeps = ib_watch_sleeps() };
    modules = ib_linux_loaded();
    for (unsigned i = 0; i < modules->len; i++) {
        QAPI_LIST_PREPEND(info->modules, g_strdup(modules->pdata[i]));
    }
    tail = &info->cpus;
    for (IbCpuStackList *cpu = cpus; cpu; cpu = cpu->next) {
        const uint64List *at;
        IbStack stack = { };
        IbSite site;

        for (at = cpu->value->stack; at; at = at->next) {
            stack.frames[stack.depth++] = at->value;
        }
        ib_linux_site(NULL, &stack, &site);
        QAPI_LIST_APPEND(tail, ib_site_text(&site));
    }
    return info;
}
