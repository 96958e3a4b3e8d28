/*
 * eHCA fuzzers: the monitor's commands, in whatever state an input has reached
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-ehca.h"
#include "qapi/qapi-commands-ehca-debug.h"
#include "qapi/qapi-commands-infiniband.h"
#include "qapi/qapi-commands-misc.h"
#include "rig.h"

#define WHOLE(query) query(NULL, false, 0, false, 0, NULL)

static uint32_t any_number(Input *in)
{
    return rarely(in) ? below(in, 32) : any_qp(in)->qpn;
}

static void query_ring(Input *in)
{
    EhcaRingKind ring = below(in, EHCA_RING_KIND__MAX);
    uint32_t number = any_number(in);
    uint32_t first = take(in, 1);

    qapi_free_EhcaEntryInfoList(qmp_query_ehca_ring(NULL, ring, number, first,
                                                    first, true, 4, NULL));
}

void step_query(Input *in)
{
    switch (below(in, 8)) {
    case 0:
        qapi_free_EhcaInfoList(qmp_query_ehca(NULL));
        qapi_free_IbLinkInfoList(qmp_query_ib_links(NULL));
        break;
    case 1:
        qapi_free_EhcaQpInfoList(WHOLE(qmp_query_ehca_qps));
        break;
    case 2:
        qapi_free_EhcaCqInfoList(WHOLE(qmp_query_ehca_cqs));
        qapi_free_EhcaEqInfoList(qmp_query_ehca_eqs(NULL, NULL));
        qapi_free_EhcaMrInfoList(WHOLE(qmp_query_ehca_mrs));
        break;
    case 3:
        qapi_free_IbPortCountersList(qmp_query_ehca_counters(NULL, NULL));
        break;
    case 4:
        qapi_free_IbFaultInfoList(qmp_query_ehca_faults(NULL, NULL));
        qapi_free_IbHistoryInfoList(qmp_query_ehca_history(NULL, true, 4,
                                                           NULL));
        break;
    default:
        query_ring(in);
    }
    charge_steps(10);
}

/* An adapter is likelier than a switch. */
IbDebug *any_node(Input *in)
{
    return ib_debug_node(below(in, 8)) ?: adapter->hca.node.hooks.debug;
}

void step_query_node(Input *in)
{
    g_autofree char *node = ib_debug_name(any_node(in));

    switch (below(in, 6)) {
    case 0:
        qapi_free_IbNodeSummaryList(qmp_query_ib_nodes(&error_abort));
        break;
    case 1:
        qapi_free_IbPortCountersList(qmp_query_ib_counters(node, &error_abort));
        break;
    case 2:
        qapi_free_IbFaultInfoList(qmp_query_ib_faults(node, &error_abort));
        qapi_free_IbRuleInfoList(qmp_query_ib_reports(node, &error_abort));
        break;
    case 3:
        qmp_ib_set_link(node, below(in, 6), !rarely(in), NULL);
        break;
    default:
        qapi_free_IbHistoryInfoList(
            qmp_query_ib_history(node, true, below(in, 64), &error_abort));
    }
    charge_steps(10);
}

void human_query(Input *in, const char *command, const char *const *words)
{
    const char *word = words[below(in, g_strv_length((char **)words))];
    g_autofree char *line = below(in, 2) ?
        g_strdup_printf("%s %s", command, word) :
        g_strdup_printf("%s %s %u", command, word, any_number(in));

    g_free(qmp_human_monitor_command(line, false, 0, &error_abort));
    charge_steps(200);
}

void step_inject(Input *in)
{
    EhcaEvent event = below(in, EHCA_EVENT__MAX);
    EhcaSubject subject = ehca_event_subject(event);
    uint32_t number = any_number(in);

    qmp_ehca_inject_event(NULL, event, subject == EHCA_SUBJECT_QP, number,
                          subject == EHCA_SUBJECT_CQ, number,
                          subject == EHCA_SUBJECT_PORT, number, NULL);
}

/* The command makes JSON of its arguments, which is too slow to repeat. */
static void set_cable(Input *in, unsigned port, bool up)
{
    if (in->round) {
        ib_debug_set_cable(adapter->hca.node.hooks.debug, port, up);
    } else {
        qmp_ehca_set_link(NULL, port, up, &error_abort);
    }
}

void step_cable(Input *in)
{
    unsigned choice = below(in, 6);

    set_cable(in, rig_port(choice), choice >= 4);
    if (choice < 2) {
        set_cable(in, rig_port(choice), true);
    }
    charge_steps(4);
}
