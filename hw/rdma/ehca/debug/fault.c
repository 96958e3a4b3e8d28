/*
 * An adapter's faults, and which occurrences set them off
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/rdma/ehca/state.h"
#include "migration/qemu-file.h"
#include "migration/vmstate.h"
#include "qapi/error.h"
#include "qemu/error-report.h"
#include "qemu/xxhash.h"
#include "system/system.h"
#include "hw/rdma/ehca/trace.h"

#define SELECTORS (BIT(FAULT_NTH) - BIT(FAULT_TYPE))

/* How often an action looks whether its subject exists by now */
#define RETRY_NS (10 * SCALE_MS)

void ehca_describe_resource(EhcaTerms *facts, const EhcaResource *res)
{
    static const EhcaKey numbers[EHCA_KINDS] = {
        [EHCA_QP] = FAULT_QP, [EHCA_CQ] = FAULT_CQ, [EHCA_EQ] = FAULT_EQ,
        [EHCA_MR] = FAULT_MR,
    };
    bool neq = res->kind == EHCA_EQ &&
               container_of(res, EhcaEq, res)->notification;

    ehca_put(facts, FAULT_TYPE, neq ? FAULT_TYPE_NEQ : res->kind);
    if (numbers[res->kind]) {
        ehca_put(facts, numbers[res->kind], res->number);
    }
    if (res->kind == EHCA_QP) {
        ehca_put(facts, FAULT_PORT,
                 container_of(res, EhcaQp, res)->ib.attr.path.port);
    }
}

static bool selects(const EhcaFault *fault, uint32_t keys,
                    const EhcaTerms *facts)
{
    for (keys &= fault->terms.given; keys; keys &= keys - 1) {
        EhcaKey key = ctz32(keys);

        if (!ehca_has(facts, key) ||
            facts->value[key] != fault->terms.value[key]) {
            return false;
        }
    }
    return true;
}

static bool names_call(const EhcaFault *fault, EhcaKey key,
                       const EhcaTerms *facts)
{
    int64_t call = fault->terms.value[key];

    return ehca_has(&fault->terms, key) &&
           (call == FAULT_ANY_HCALL || call == facts->value[FAULT_HCALL]);
}

/* An action is taken once, as is anything with nth, unless more is implied. */
static bool spent(const EhcaFault *fault)
{
    const EhcaTerms *t = &fault->terms;
    bool once = (ehca_has(t, FAULT_NTH) ||
                 ehca_fault_is_action(fault->kind, t)) &&
                !ehca_has(t, FAULT_EVERY) && !ehca_has(t, FAULT_PROBABILITY);

    return fault->hits >= ehca_get(t, FAULT_COUNT, once ? 1 : INT64_MAX);
}

/* Count a match.  The draw has no state, so faults do not affect each other. */
static bool due(EhcaFault *fault)
{
    fault->matches++;
    return !spent(fault) &&
           fault->matches >= ehca_get(&fault->terms, FAULT_NTH, 1) &&
           qemu_xxhash6(fault->adapter->hca.node.seed, fault->matches,
                        fault->id, 0) <
               ehca_get(&fault->terms, FAULT_PROBABILITY, FAULT_CERTAIN);
}

static void hit(EhcaFault *fault)
{
    fault->hits++;
    trace_ehca_fault(fault->adapter->index, fault->id, fault->spec,
                     fault->hits);
    ehca_history_add(fault->adapter, EHCA_OPERATION_KIND_FAULT, "hit",
                     fault->id, fault->hits, NULL);
}

EhcaFault *ehca_fault_strike(EhcaState *s, EhcaKey kind, const EhcaTerms *facts)
{
    EhcaFault *first = NULL;

    for (uint32_t i = 0; i < s->faults.count; i++) {
        EhcaFault *fault = s->faults.list[i];

        if (fault->kind != kind || ehca_fault_is_action(kind, &fault->terms) ||
            !selects(fault, SELECTORS, facts)) {
            continue;
        }
        /* A CQE is made to fail at another moment than it is altered. */
        if ((kind == FAULT_HCALL && !names_call(fault, kind, facts)) ||
            (kind == FAULT_CQE && (fault->terms.value[kind] == CQE_ERROR) !=
                                  (facts->value[kind] == CQE_ERROR))) {
            continue;
        }
        if (due(fault) && !first) {
            first = fault;
            hit(fault);
        }
    }
    return first;
}

/* For an action, the other selectors name what it acts on. */
void ehca_faults_before_hcall(EhcaState *s, const EhcaTerms *facts)
{
    for (uint32_t i = 0; i < s->faults.count; i++) {
        EhcaFault *fault = s->faults.list[i];

        if (names_call(fault, FAULT_ON, facts) &&
            selects(fault, BIT(FAULT_TYPE), facts) && due(fault) &&
            ehca_fault_act(fault, facts)) {
            hit(fault);
        }
    }
}

static void arm(EhcaFault *fault, int64_t ns)
{
    timer_mod(&fault->trigger, qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) + ns);
}

static void time_is_up(void *opaque)
{
    EhcaFault *fault = opaque;

    ib_loop_enter();
    if (due(fault) && ehca_fault_act(fault, &(EhcaTerms) { })) {
        hit(fault);
    }
    ib_loop_leave();
    if (!spent(fault)) {
        arm(fault, ehca_get(&fault->terms, FAULT_EVERY, RETRY_NS));
    }
}

static bool check_port(const EhcaState *s, const EhcaFault *fault, Error **errp)
{
    int64_t port = ehca_get(&fault->terms, FAULT_PORT, 1);

    /* An event may lie about its port, as broken firmware might. */
    if (fault->kind != FAULT_EVENT && (port < 1 || port > s->port_count)) {
        error_setg(errp, "the adapter has no port %" PRId64, port);
        return false;
    }
    return true;
}

static EhcaFault *create(EhcaState *s, const char *spec, Error **errp)
{
    ERRP_GUARD();
    g_autofree EhcaFault *fault = g_new0(EhcaFault, 1);

    if (s->faults.count == EHCA_MAX_FAULTS) {
        error_setg(errp, "an adapter takes at most %d faults", EHCA_MAX_FAULTS);
        return NULL;
    }
    if (strlen(spec) > EHCA_MAX_SPEC) {
        error_setg(errp, "a fault has at most %d characters", EHCA_MAX_SPEC);
        return NULL;
    }
    if (!ehca_fault_parse(spec, &fault->kind, &fault->terms, errp) ||
        !check_port(s, fault, errp)) {
        error_prepend(errp, "fault '%s': ", spec);
        return NULL;
    }
    fault->adapter = s;
    g_strlcpy(fault->spec, spec, sizeof(fault->spec));
    timer_init_ns(&fault->trigger, QEMU_CLOCK_VIRTUAL, time_is_up, fault);
    timer_init_ns(&fault->end, QEMU_CLOCK_VIRTUAL, ehca_fault_end, fault);
    s->faults.list[s->faults.count++] = fault;
    return g_steal_pointer(&fault);
}

EhcaFault *ehca_fault_add(EhcaState *s, const char *spec, Error **errp)
{
    EhcaFault *fault = create(s, spec, errp);

    if (fault) {
        const EhcaTerms *t = &fault->terms;

        fault->id = ++s->faults.last_id;
        if (ehca_fault_is_action(fault->kind, t) && !ehca_has(t, FAULT_ON)) {
            arm(fault, ehca_get(t, FAULT_AFTER, ehca_get(t, FAULT_EVERY, 0)));
        }
    }
    return fault;
}

static void destroy(EhcaFaults *faults, unsigned index)
{
    EhcaFault *fault = faults->list[index];

    timer_del(&fault->trigger);
    timer_del(&fault->end);
    g_free(fault);
    faults->count--;
    memmove(&faults->list[index], &faults->list[index + 1],
            (faults->count - index) * sizeof(fault));
}

/* A flap or a delay that is under way ends now. */
void ehca_fault_remove(EhcaState *s, unsigned index)
{
    if (timer_pending(&s->faults.list[index]->end)) {
        ehca_fault_end(s->faults.list[index]);
    }
    destroy(&s->faults, index);
}

void ehca_faults_discard(EhcaState *s)
{
    while (s->faults.count) {
        destroy(&s->faults, s->faults.count - 1);
    }
}

bool ehca_faults_init(EhcaState *s, Error **errp)
{
    g_auto(GStrv) specs = g_strsplit(s->faults.at_start ?: "", ";", 0);

    for (char **spec = specs; *spec; spec++) {
        if (*g_strstrip(*spec) && !ehca_fault_add(s, *spec, errp)) {
            ehca_faults_discard(s);
            return false;
        }
    }
    return true;
}

/* A test whose fault never fired has not tested what its author thinks. */
static void report_hits(Notifier *notifier, void *data)
{
    EhcaState *s = container_of(notifier, EhcaState, faults.exit);

    for (uint32_t i = 0; i < s->faults.count; i++) {
        const EhcaFault *fault = s->faults.list[i];

        if (fault->hits) {
            info_report("ehca%u: fault '%s' fired; hits: %" PRIu64
                        ", matches: %" PRIu64, s->index, fault->spec,
                        fault->hits, fault->matches);
        } else {
            warn_report("ehca%u: fault '%s' never fired; matches: %" PRIu64,
                        s->index, fault->spec, fault->matches);
        }
    }
}

void ehca_faults_watch_exit(EhcaState *s)
{
    s->faults.exit.notify = report_hits;
    qemu_add_exit_notifier(&s->faults.exit);
}

static const VMStateDescription vmstate_fault = {
    .name = "ehca-fault",
    .fields = (const VMStateField[]) {
        VMSTATE_UINT32(id, EhcaFault),
        VMSTATE_UINT64(matches, EhcaFault),
        VMSTATE_UINT64(hits, EhcaFault),
        VMSTATE_TIMER(trigger, EhcaFault),
        VMSTATE_TIMER(end, EhcaFault),
        VMSTATE_UINT8(flapped_port, EhcaFault),
        VMSTATE_END_OF_LIST()
    },
};

/* A fault travels as its text, so that a load checks it as a user's. */
static int put_faults(QEMUFile *f, void *opaque, size_t size,
                      const VMStateField *field, JSONWriter *vmdesc)
{
    const EhcaFaults *faults = opaque;
    int ret = 0;

    qemu_put_be32(f, faults->last_id);
    qemu_put_be32(f, faults->count);
    for (uint32_t i = 0; !ret && i < faults->count; i++) {
        qemu_put_counted_string(f, faults->list[i]->spec);
        ret = vmstate_save_state(f, &vmstate_fault, faults->list[i], NULL);
    }
    return ret;
}

static int get_faults(QEMUFile *f, void *opaque, size_t size,
                      const VMStateField *field)
{
    EhcaState *s = container_of(opaque, EhcaState, faults);
    uint32_t count;

    ehca_faults_discard(s);
    s->faults.last_id = qemu_get_be32(f);
    count = qemu_get_be32(f);
    while (s->faults.count < count) {
        char spec[EHCA_MAX_SPEC + 1] = "";
        Error *error = NULL;
        EhcaFault *fault;

        qemu_get_counted_string(f, spec);
        fault = create(s, spec, &error);
        if (!fault) {
            error_report_err(error);
        }
        if (!fault || vmstate_load_state(f, &vmstate_fault, fault, 0) ||
            fault->flapped_port > s->port_count ||
            (timer_pending(&fault->trigger) &&
             !ehca_fault_is_action(fault->kind, &fault->terms))) {
            ehca_faults_discard(s);
            return -EINVAL;
        }
    }
    return 0;
}

const VMStateInfo vmstate_info_ehca_faults = {
    .name = "ehca-faults",
    .get = get_faults,
    .put = put_faults,
};
