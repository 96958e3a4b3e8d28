/*
 * wire-test: a send queue that is held, and a path that migrates
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "tests.h"

/* After this long, another send gives the queue a push. */
#define RESUME_MS 1000

const char *test_drain(Setup setup)
{
    for (setup.type = IBV_QPT_RC; setup.type <= IBV_QPT_UD; setup.type++) {
        struct ibv_sge room;
        int sges = setup.type == IBV_QPT_UD;
        uint64_t last = 2;
        Pair pair;
        End *from = &pair.ends[0], *to = &pair.ends[1];

        set_context(AT_RUN, "QP type %d", setup.type);
        pair_open(&pair, &setup);
        end_modify(from, (struct ibv_qp_attr) { IBV_QPS_SQD }, 0);
        end_expect_state(from, IBV_QPS_SQD);
        room = end_sge(to, GRH_SIZE);
        qp_receive(to->qp, 2, &room, sges);
        send_empty(from, 1, IBV_SEND_SIGNALED);

        /* Had the send left, its completions would be in the way here. */
        pass_message(&pair, to, 100);
        device_did(from->port->dev, "REQ_NOTIFY_CQ",
                   ibv_req_notify_cq(from->cq, false));
        end_modify(from, (struct ibv_qp_attr) { IBV_QPS_RTS }, 0);
        if (!cq_wait_event(from->cq, RESUME_MS)) {
            complain("a send that was posted in SQD stays in RTS");
            qp_receive(to->qp, 3, &room, sges);
            send_empty(from, 4, 0);
            pair_expect(&pair, to, 2, IBV_WC_RECV, IBV_WC_SUCCESS);
            last = 3;
        }
        pair_expect(&pair, from, 1, IBV_WC_SEND, IBV_WC_SUCCESS);
        pair_expect(&pair, to, last, IBV_WC_RECV, IBV_WC_SUCCESS);
        pair_close(&pair);
    }
    return NULL;
}

const char *test_migration(Setup setup)
{
    Pair pair;
    End *end = &pair.ends[0], *peer = &pair.ends[1];
    struct ibv_qp_init_attr init;
    struct ibv_qp_attr attr;

    /* The card has one port, so the paths differ in their service level. */
    pair_open(&pair, &setup);
    for (End *each = end; each <= peer; each++) {
        attr = end_attributes(&pair, each);
        attr.qp_state = IBV_QPS_RTS;
        attr.alt_ah_attr = attr.ah_attr;
        attr.alt_ah_attr.sl = 1;
        attr.alt_port_num = attr.port_num;
        attr.alt_timeout = attr.timeout;
        attr.path_mig_state = IBV_MIG_REARM;
        end_modify(each, attr, IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE);
    }
    pass_message(&pair, end, 100);
    pass_message(&pair, peer, 100);
    attr.path_mig_state = IBV_MIG_MIGRATED;
    end_modify(end, attr, IBV_QP_PATH_MIG_STATE);
    end_expect_event(&pair, end, IBV_EVENT_PATH_MIG);
    pass_message(&pair, end, 100);
    end_expect_event(&pair, peer, IBV_EVENT_PATH_MIG);
    device_did(peer->port->dev, "QUERY_QP",
               ibv_query_qp(peer->qp, &attr, IBV_QP_AV, &init));
    expect_equal("the peer's service level", attr.ah_attr.sl, 1);
    pair_close(&pair);
    return NULL;
}
