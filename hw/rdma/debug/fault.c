/*
 * A node's faults, and which occurrences they fire on
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/debug/timeline.h"
#include "qapi/error.h"
#include "qemu/xxhash.h"
#include "fault-spec.h"
#include "trace.h"

/* How soon an action tries again if what it acts on does not exist yet */
#define RETRY_NS (10 * SCALE_MS)

static bool ib_fault_agrees(const IbFault *fault, const IbFaultParam *param,
                            const IbFaultValues *context)
{
    return !ib_fault_has(&fault->params, param) ||
           (ib_fault_has(context, param) &&
            ib_fault_get(context, param, 0) ==
            ib_fault_get(&fault->params, param, 0));
}

static bool ib_fault_is_at(const IbFault *fault, const IbFaultValues *context)
{
    return !fault->at ||
           (context->site && ib_site_matches(context->site, fault->at));
}

static bool ib_fault_selects(const IbFault *fault, const IbFaultValues *context)
{
    for (unsigned i = 0; i < fault->params.count; i++) {
        const IbFaultParam *param = fault->params.params[i];

        if (param->selects && !ib_fault_agrees(fault, param, context)) {
            return false;
        }
    }
    return ib_fault_is_at(fault, context) &&
           (!fault->kind->applies || fault->kind->applies(fault, context));
}

/*
 * Whether an occasion is a match of the fault.  An action's other selecting
 * parameters name what it acts on.
 */
static bool ib_fault_matches(const IbFault *fault, const IbFaultParam *param,
                             const IbFaultValues *context)
{
    const IbDebugOps *ops = fault->debug->ops;

    if (param != ops->trigger) {
        return fault->kind->param == param && !fault->kind->act &&
               ib_fault_selects(fault, context);
    }
    return ib_fault_has(&fault->params, param) &&
           (ib_fault_get(&fault->params, param, 0) == IB_FAULT_ANY ||
            ib_fault_agrees(fault, param, context)) &&
           ib_fault_agrees(fault, ops->trigger_selector, context) &&
           ib_fault_is_at(fault, context);
}

/*
 * Whether a fault has used up its count.  The default count is 1 for an action
 * or a fault with nth, unless it has every or probability.
 */
static bool ib_fault_is_spent(const IbFault *fault)
{
    const IbFaultValues *params = &fault->params;
    bool once = (ib_fault_has(params, &ib_fault_nth) || fault->kind->act) &&
                !ib_fault_has(params, &ib_fault_every) &&
                !ib_fault_has(params, &ib_fault_probability);

    return fault->hits >=
           ib_fault_get(params, &ib_fault_count, once ? 1 : INT64_MAX);
}

/*
 * Whether the one match that a fault names with nth has gone by.  The fault has
 * missed it if an older one took it, or if there was nothing to act on.  An
 * action that no trigger starts has no occasions to choose from: its matches
 * are its attempts.
 */
static bool ib_fault_has_missed(const IbFault *fault)
{
    const IbFaultValues *params = &fault->params;

    return fault->matches > ib_fault_get(params, &ib_fault_nth, INT64_MAX) &&
           !ib_fault_has(params, &ib_fault_count) &&
           !ib_fault_has(params, &ib_fault_probability) &&
           (!fault->kind->act ||
            ib_fault_has(params, fault->debug->ops->trigger)) &&
           !ib_node_is_format1(fault->debug->node);
}

/*
 * Whether the fault fires on its latest match.  The random number is a hash
 * with no state, so faults do not affect each other.
 */
static bool ib_fault_is_due(const IbFault *fault)
{
    const IbFaultValues *params = &fault->params;

    return !ib_fault_is_spent(fault) && !ib_fault_has_missed(fault) &&
           fault->matches >= ib_fault_get(params, &ib_fault_nth, 1) &&
           qemu_xxhash6(fault->debug->node->seed, fault->matches, fault->id,
                        0) <
               ib_fault_get(params, &ib_fault_probability, IB_FAULT_CERTAIN);
}

static char *ib_fault_hit_text(const IbDebug *debug,
                               const IbHistoryEntry *entry)
{
    return entry->value == 1 ?
           g_strdup_printf("fault %u fired", entry->subject) :
           g_strdup_printf("fault %u fired (hit %" PRIu64 ")", entry->subject,
                           entry->value);
}

static void ib_fault_count_hit(IbFault *fault)
{
    static const IbHistoryKind kind = { "fault", ib_fault_hit_text };
    IbDebug *debug = fault->debug;

    fault->hits++;
    trace_ib_fault(debug->label, fault->id, fault->spec, fault->hits);
    ib_history_add(debug, (IbHistoryEntry) {
        .kind = &kind, .name = "hit", .subject = fault->id,
        .value = fault->hits,
    });
    if (ib_timeline_is_on()) {
        ib_timeline_fault(fault);
    }
    if (debug->ops->fault_hit) {
        debug->ops->fault_hit(fault);
    }
}

IbFault *ib_fault_match(IbDebug *debug, const IbFaultParam *param,
                        const IbFaultValues *context)
{
    IbFault *first = NULL;

    ib_occasions_add(debug, param, context);
    for (uint32_t i = 0; i < debug->faults.count; i++) {
        IbFault *fault = debug->faults.list[i];

        if (!ib_fault_matches(fault, param, context)) {
            continue;
        }
        fault->matches++;
        if (!first && ib_fault_is_due(fault)) {
            first = fault;
            ib_fault_count_hit(fault);
        }
    }
    return first;
}

static void ib_fault_try_action(IbFault *fault, const IbFaultValues *context)
{
    fault->matches++;
    if (ib_fault_is_due(fault) && fault->kind->act(fault, context)) {
        ib_fault_count_hit(fault);
    }
}

void ib_faults_trigger(IbDebug *debug, const IbFaultValues *context)
{
    ib_occasions_add(debug, debug->ops->trigger, context);
    for (uint32_t i = 0; i < debug->faults.count; i++) {
        IbFault *fault = debug->faults.list[i];

        if (ib_fault_matches(fault, debug->ops->trigger, context)) {
            ib_fault_try_action(fault, context);
        }
    }
}

bool ib_faults_want_sites(const IbDebug *debug)
{
    bool wanted = debug->occasions;

    for (uint32_t i = 0; !wanted && i < debug->faults.count; i++) {
        wanted = debug->faults.list[i]->at;
    }
    return wanted;
}

static void ib_fault_arm(IbFault *fault, int64_t ns)
{
    timer_mod(&fault->trigger, qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) + ns);
}

static void ib_fault_trigger_expired(void *opaque)
{
    IbFault *fault = opaque;

    ib_loop_enter();
    ib_fault_try_action(fault, &(IbFaultValues) { });
    ib_loop_leave();
    if (!ib_fault_is_spent(fault)) {
        ib_fault_arm(fault,
                     ib_fault_get(&fault->params, &ib_fault_every, RETRY_NS));
    }
}

void ib_fault_end_after(IbFault *fault, int64_t default_delay)
{
    timer_mod_anticipate(&fault->end, qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) +
                         ib_fault_get(&fault->params, &ib_fault_delay,
                                      default_delay));
}

static void ib_fault_end(void *opaque)
{
    IbFault *fault = opaque;

    if (fault->kind->end) {
        fault->kind->end(fault);
    }
}

uint8_t ib_fault_port_of(const IbFault *fault, const IbFaultValues *context)
{
    int64_t port = ib_fault_get(context, &ib_fault_port, 1);
    bool exists = port >= 1 && port <= fault->debug->node->port_count;

    return ib_fault_get(&fault->params, &ib_fault_port, exists ? port : 1);
}

/* The hook is set only while needed, so that packets can bypass the egress. */
void ib_faults_update_hook(IbDebug *debug)
{
    IbNodeHooks *hooks = &debug->node->hooks;

    hooks->packet_fault = debug->occasions ? ib_link_fault_kinds->at_egress :
                                             NULL;
    for (uint32_t i = 0; !hooks->packet_fault && i < debug->faults.count; i++) {
        hooks->packet_fault = debug->faults.list[i]->kind->at_egress;
    }
}

IbFault *ib_fault_create(IbDebug *debug, const char *spec, Error **errp)
{
    g_autofree IbFault *fault = g_new0(IbFault, 1);
    g_autoptr(Error) error = NULL;

    if (debug->faults.count == IB_MAX_FAULTS) {
        error_setg(errp, "the %s takes at most %d faults", ib_debug_noun(debug),
                   IB_MAX_FAULTS);
        return NULL;
    }
    if (strlen(spec) > IB_FAULT_MAX_SPEC) {
        error_setg(errp, "a fault has at most %d characters",
                   IB_FAULT_MAX_SPEC);
        return NULL;
    }
    fault->debug = debug;
    if (!ib_fault_parse(fault, spec, &error) ||
        (fault->kind->prepare && !fault->kind->prepare(&error))) {
        g_autofree char *quoted = ib_fault_make_visible(spec);
        g_autofree char *cause = ib_fault_make_visible(error_get_pretty(error));

        error_setg(errp, "fault '%s': %s", quoted, cause);
        ib_site_pattern_free(fault->at);
        return NULL;
    }
    g_strlcpy(fault->spec, spec, sizeof(fault->spec));
    timer_init_ns(&fault->trigger, QEMU_CLOCK_VIRTUAL, ib_fault_trigger_expired,
                  fault);
    timer_init_ns(&fault->end, QEMU_CLOCK_VIRTUAL, ib_fault_end, fault);
    debug->faults.list[debug->faults.count++] = fault;
    ib_faults_update_hook(debug);
    return g_steal_pointer(&fault);
}

IbFault *ib_fault_add(IbDebug *debug, const char *spec, Error **errp)
{
    IbFault *fault = ib_fault_create(debug, spec, errp);

    if (!fault) {
        return NULL;
    }
    fault->id = ++debug->faults.last_id;
    if (fault->kind->act &&
        !ib_fault_has(&fault->params, debug->ops->trigger)) {
        int64_t every = ib_fault_get(&fault->params, &ib_fault_every, 0);

        ib_fault_arm(fault,
                     ib_fault_get(&fault->params, &ib_fault_after, every));
    }
    return fault;
}

bool ib_faults_add_all(IbDebug *debug, const char *specs, Error **errp)
{
    g_auto(GStrv) list = g_strsplit(specs, ";", 0);

    for (char **spec = list; *spec; spec++) {
        if (*g_strstrip(*spec) && !ib_fault_add(debug, *spec, errp)) {
            ib_faults_discard(debug);
            return false;
        }
    }
    return true;
}

IbFault *ib_fault_find(const IbDebug *debug, uint32_t id)
{
    for (uint32_t i = 0; i < debug->faults.count; i++) {
        if (debug->faults.list[i]->id == id) {
            return debug->faults.list[i];
        }
    }
    return NULL;
}

static void ib_fault_destroy(IbFault *fault)
{
    IbFaults *faults = &fault->debug->faults;
    uint32_t i = 0;

    while (faults->list[i] != fault) {
        i++;
    }
    faults->count--;
    memmove(&faults->list[i], &faults->list[i + 1],
            (faults->count - i) * sizeof(fault));
    ib_faults_update_hook(fault->debug);
    timer_del(&fault->trigger);
    timer_del(&fault->end);
    ib_site_pattern_free(fault->at);
    g_free(fault);
}

/* Returns false if the fault would have fired. */
static bool ib_fault_catch_up(IbFault *fault, const GPtrArray *occasions)
{
    int64_t now = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);

    if (timer_pending(&fault->trigger)) {
        int64_t due = timer_expire_time_ns(&fault->trigger) - now;

        timer_mod(&fault->trigger, due);
        return due > now || !now;
    }
    for (unsigned i = 0; i < occasions->len; i++) {
        const IbOccasion *occasion = occasions->pdata[i];
        IbFaultValues context = occasion->context;

        context.site = &occasion->site;
        if (!ib_fault_matches(fault, occasion->param, &context)) {
            continue;
        }
        for (unsigned each = 0; each < occasion->times->len; each++) {
            fault->matches++;
            if (ib_fault_is_due(fault)) {
                return false;
            }
        }
    }
    return true;
}

IbFault *ib_fault_backdate(IbDebug *debug, const char *spec, Error **errp)
{
    const GPtrArray *occasions = ib_occasions_list(debug, errp);
    IbFault *fault = occasions ? ib_fault_add(debug, spec, errp) : NULL;

    if (fault && !ib_fault_catch_up(fault, occasions)) {
        error_setg(errp, "the fault would have fired already");
        debug->faults.last_id--;
        g_clear_pointer(&fault, ib_fault_destroy);
    }
    return fault;
}

void ib_fault_remove(IbFault *fault)
{
    if (timer_pending(&fault->end)) {
        ib_fault_end(fault);
    }
    ib_fault_destroy(fault);
}

void ib_faults_discard(IbDebug *debug)
{
    while (debug->faults.count) {
        ib_fault_destroy(debug->faults.list[0]);
    }
}
