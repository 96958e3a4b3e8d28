/*
 * eHCA fuzzers: the monitor's commands, in whatever state an input has reached
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qapi/qapi-commands-ehca.h"
#include "qapi/qapi-commands-ehca-debug.h"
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

void step_cable(Input *in)
{
    unsigned choice = below(in, 6);

    qmp_ehca_set_link(NULL, rig_port(choice), choice >= 4, NULL);
    if (choice < 2) {
        qmp_ehca_set_link(NULL, rig_port(choice), true, NULL);
    }
}
