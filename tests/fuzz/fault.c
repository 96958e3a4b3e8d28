/*
 * eHCA fuzzers: specifications of faults, and work that they can hit
 *
 * After its first byte an input has specifications as plain text, separated by
 * ';'.  The steps follow a zero byte, and can make up more faults.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "hw/rdma/debug/fault-spec.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-ehca-debug.h"
#include "qapi/qapi-commands-infiniband.h"
#include "rig.h"

static void add_faults(Input *in)
{
    g_autofree char *text = g_strndup((const char *)in->data ?: "", in->left);
    g_auto(GStrv) specs = g_strsplit(text, ";", 0);

    take(in, strlen(text) + 1);
    for (char **spec = specs; *spec; spec++) {
        g_autoptr(IbFaultInfo) info = NULL;
        Error *error = NULL;

        /* QMP's parser lets only valid UTF-8 through. */
        if (g_utf8_validate(*spec, -1, NULL)) {
            compare_text = true;
            info = qmp_ehca_add_fault(NULL, *spec, &error);
            compare_text = false;
            g_assert(!info != !error);
            error_free(error);
        }
    }
    if (adapter->hca.node.hooks.debug->faults.count) {
        hca_h_query_port(&rig.hca.fw, 1, &(HcaPortInfo) { });
        hca_arm_cq(&rig.cqs[0], HCA_ARM_NEXT);
        post_everything();
        machine_wait(20 * SCALE_MS);
    }
}

static const IbFaultKind *any_kind(Input *in, const IbDebug *debug)
{
    const IbFaultKind *tables[] = { debug->ops->fault_kinds,
                                    ib_link_fault_kinds,
                                    debug->ops->driver_fault_kinds };
    const IbFaultKind *kinds[64];
    unsigned count = 0;

    for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
        for (const IbFaultKind *kind = tables[i]; kind && kind->param; kind++) {
            g_assert(count < ARRAY_SIZE(kinds));
            kinds[count++] = kind;
        }
    }
    return kinds[below(in, count)];
}

/* A word of @param, and if possible one that means @variant */
static const char *any_word(Input *in, const IbFaultParam *param,
                            int64_t variant)
{
    g_autoptr(GArray) words = g_array_new(false, false, sizeof(IbName));
    const IbName *word = NULL;
    unsigned first = take(in, 1);

    for (const IbName *at = param->words; at && at->name; at++) {
        g_array_append_vals(words, at, 1);
    }
    if (param->add_words) {
        param->add_words(words);
    }
    for (unsigned i = 0; i < words->len; i++) {
        word = &g_array_index(words, IbName, (first + i) % words->len);
        if (variant == IB_FAULT_ANY ||
            variant == (param->variant ? param->variant(word->value) :
                                         word->value)) {
            break;
        }
    }
    return word ? word->name : "1";
}

static void add_param(Input *in, GString *spec, const IbFaultParam *param,
                      int64_t variant)
{
    /* The functions are those of kernel.c. */
    static const char *const sites[] = {
        "probe", "^probe+0x10", "post/probe", ".start < probe+4 [driver]",
        "^helper/post/start", "nothing",
    };

    g_string_append_printf(spec, "%s%s=", spec->len ? "," : "", param->name);
    switch (param->syntax) {
    case IB_FAULT_WORD:
        g_string_append(spec, any_word(in, param, variant));
        break;
    case IB_FAULT_TIME:
        g_string_append_printf(spec, "%" PRIu64 "us", BIT_ULL(below(in, 24)));
        break;
    case IB_FAULT_FRACTION:
        g_string_append_printf(spec, "0.%u", below(in, 10));
        break;
    case IB_FAULT_SITE:
        g_string_append(spec, sites[below(in, ARRAY_SIZE(sites))]);
        break;
    default:
        g_string_append_printf(spec, "%" PRIu64,
                               param == &ib_fault_qp ? any_qp(in)->qpn :
                               rarely(in) ? take(in, 4) :
                                            param->min + below(in, 8));
    }
}

static void maybe_add(Input *in, GString *spec, const IbFaultParam *param,
                      bool wanted)
{
    if (param && wanted) {
        add_param(in, spec, param, IB_FAULT_ANY);
    }
}

char *any_fault(Input *in, const IbDebug *debug)
{
    const IbFaultKind *kind = any_kind(in, debug);
    GString *spec = g_string_new(NULL);
    unsigned wanted = take(in, 1), when = below(in, 8), often = below(in, 8);

    add_param(in, spec, kind->param, kind->variant);
    for (unsigned i = 0; kind->takes && kind->takes[i]; i++) {
        maybe_add(in, spec, kind->takes[i], wanted >> i & 1);
    }
    if (kind->act) {
        maybe_add(in, spec, &ib_fault_after, when == 1);
        maybe_add(in, spec, &ib_fault_every, when == 2);
        maybe_add(in, spec, debug->ops->trigger, when >= 4);
        maybe_add(in, spec, debug->ops->trigger_selector, when == 6);
        maybe_add(in, spec, &ib_fault_at, when == 7);
    }
    maybe_add(in, spec, &ib_fault_nth, often == 1 || often == 2);
    maybe_add(in, spec, &ib_fault_count, often == 2 || often == 3);
    maybe_add(in, spec, &ib_fault_probability, often == 4);
    return g_string_free(spec, false);
}

void step_fault(Input *in)
{
    IbDebug *debug = any_node(in);
    g_autofree char *node = ib_debug_name(debug);
    g_autofree char *spec = rarely(in) ? NULL : any_fault(in, debug);
    IbFaultOptions options = { node, IB_FAULT_TYPE_SPEC, .u.spec = { spec } };

    qapi_free_IbFaultInfo(spec ? qmp_ib_add_fault(&options, NULL) :
                          qmp_ib_remove_fault(node, below(in, 8), NULL));
    charge_steps(8);
}

static void take_occurrences(Input *in, IbFaultOccurrences *occurrences)
{
    *occurrences = (IbFaultOccurrences) { };
    occurrences->has_nth = occurrences->nth = below(in, 4);
    occurrences->has_count = occurrences->count = below(in, 4);
    occurrences->has_probability = rarely(in);
    occurrences->probability = (int8_t)take(in, 1) / 100.0;
}

/* The typed forms of ib-add-fault */
static void step_typed_fault(Input *in)
{
    g_autofree char *node = ib_debug_name(any_node(in));
    IbFaultOptions options = { node, IB_FAULT_TYPE_PACKET };
    IbPacketFaultOptions *packet = &options.u.packet;
    IbLinkFaultOptions *link = &options.u.link;

    if (below(in, 2)) {
        take_occurrences(in, qapi_IbPacketFaultOptions_base(packet));
        packet->action = below(in, IB_PACKET_FAULT_ACTION__MAX);
        packet->has_traffic = packet->traffic = below(in,
                                                      IB_FAULT_TRAFFIC__MAX);
        packet->has_port = packet->port = below(in, 4);
        packet->has_delay = packet->delay = take(in, below(in, 9));
    } else {
        options.type = IB_FAULT_TYPE_LINK;
        take_occurrences(in, qapi_IbLinkFaultOptions_base(link));
        link->action = below(in, IB_LINK_FAULT_ACTION__MAX);
        link->has_delay = link->delay = take(in, below(in, 9));
        link->has_after = link->after = take(in, below(in, 9));
        link->has_every = link->every = take(in, below(in, 9));
    }
    qapi_free_IbFaultInfo(qmp_ib_add_fault(&options, NULL));
    charge_steps(8);
}

static void step_remove(Input *in)
{
    qapi_free_IbFaultInfo(qmp_ehca_remove_fault(NULL, below(in, 8), NULL));
}

const Target fault_target = {
    .name = "fault",
    .devices = SWITCH ADAPTER ON_SWITCH,
    .steps = TRAFFIC_AND(step_wait, step_resource, step_resource, step_remove,
                         step_query, step_cable, step_reset, step_migrate,
                         step_fault, step_fault, step_typed_fault, step_flush,
                         step_events, step_query_node),
    .begin = add_faults,
};
