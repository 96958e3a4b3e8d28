/*
 * verbs-test: the attributes and events of QPs, CQs, SRQs and groups
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "tests.h"

#define TO_INIT (IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | \
                 IBV_QP_ACCESS_FLAGS)
#define TO_RTR (IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | \
                IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | \
                IBV_QP_MIN_RNR_TIMER)
#define TO_RTS (IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | \
                IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC)

static struct ibv_ah_attr global_path(const Port *from, const Port *to,
                                      unsigned seed)
{
    return (struct ibv_ah_attr) {
        .grh = { to->gid, 0x12340 + seed, 0, 5 + seed, 0x50 + seed },
        .dlid = to->lid,
        .sl = 1 + seed,
        .static_rate = IBV_RATE_2_5_GBPS,
        .is_global = true,
        .port_num = from->number,
    };
}

/* The alternate path leaves by the peer's port, and goes to this end's. */
static struct ibv_qp_attr full_attributes(const Pair *pair, const End *end)
{
    const Port *own = end->port, *peer = pair->ends[end == pair->ends].port;

    return (struct ibv_qp_attr) {
        .path_mtu = IBV_MTU_512, .path_mig_state = IBV_MIG_REARM,
        .rq_psn = 0x123456, .sq_psn = 0x123456, .dest_qp_num = end->peer_qpn,
        .ah_attr = global_path(own, peer, 0),
        .alt_ah_attr = global_path(peer, own, 1),
        .max_rd_atomic = 1, .max_dest_rd_atomic = 2, .min_rnr_timer = 14,
        .port_num = own->number, .alt_port_num = peer->number,
        .timeout = 19, .alt_timeout = 20, .retry_cnt = 6, .rnr_retry = 5,
    };
}

static int try_move(const End *end, struct ibv_qp_attr attr,
                    enum ibv_qp_state state, int mask)
{
    attr.qp_state = state;
    return ibv_modify_qp(end->qp, &attr, mask);
}

/* Take an end from any state to @last, with full_attributes(). */
static void restart(const Pair *pair, const End *end, enum ibv_qp_state last)
{
    static const int masks[] = {
        IBV_QP_STATE, TO_INIT, TO_RTR | IBV_QP_ALT_PATH,
        TO_RTS | IBV_QP_PATH_MIG_STATE,
    };

    for (enum ibv_qp_state state = IBV_QPS_RESET; state <= last; state++) {
        device_did(pair->setup.dev, "MODIFY_QP",
                   try_move(end, full_attributes(pair, end), state,
                            masks[state]));
    }
}

static struct ibv_qp_attr query(const Pair *pair, const End *end)
{
    struct ibv_qp_init_attr init;
    struct ibv_qp_attr attr;

    device_did(pair->setup.dev, "QUERY_QP",
               ibv_query_qp(end->qp, &attr, IBV_QP_STATE, &init));
    return attr;
}

#define SAME(field) expect_equal(#field, got.field, set.field)
#define SAME_PATH(path) do { \
    SAME(path.dlid); SAME(path.sl); SAME(path.is_global); \
    SAME(path.grh.flow_label); SAME(path.grh.hop_limit); \
    SAME(path.grh.traffic_class); SAME(path.grh.dgid.global.interface_id); \
} while (0)

const char *test_attributes(Setup setup)
{
    struct ibv_qp_attr set, got;
    Pair pair;

    pair_open(&pair, &setup);
    restart(&pair, &pair.ends[0], IBV_QPS_RTS);
    restart(&pair, &pair.ends[1], IBV_QPS_RTS);
    set = full_attributes(&pair, &pair.ends[0]);
    set.qp_state = IBV_QPS_RTS;
    got = query(&pair, &pair.ends[0]);
    SAME(qp_state);
    SAME(path_mtu);
    SAME(rq_psn);
    SAME(sq_psn);
    SAME(dest_qp_num);
    SAME(min_rnr_timer);
    SAME(timeout);
    SAME(retry_cnt);
    SAME(rnr_retry);
    SAME_PATH(ah_attr);
    SAME_PATH(alt_ah_attr);
    pass_message(&pair, &pair.ends[0], 1000);
    expect_equal("the next PSN", query(&pair, &pair.ends[0]).sq_psn,
                 set.sq_psn + 2);
    /* Last, since old drivers lose them */
    SAME(max_rd_atomic);
    SAME(max_dest_rd_atomic);
    SAME(port_num);
    pair_close(&pair);
    return NULL;
}

static void refuse_creates(const Pair *pair)
{
    const Device *dev = pair->setup.dev;
    struct ibv_cq *cq = pair->ends[0].cq;
    const struct {
        const char *what;
        struct ibv_qp_init_attr attr;
    } qps[] = {
        { "a QP with 253 SGEs",
          { NULL, cq, cq, NULL, { 1, 1, 253, 1 }, IBV_QPT_RC } },
        { "a UD QP with 251 SGEs",
          { NULL, cq, cq, NULL, { 1, 1, 1, 251 }, IBV_QPT_UD } },
        { "a raw QP",
          { NULL, cq, cq, NULL, { 1, 1, 1, 1 }, IBV_QPT_RAW_PACKET } },
    };
    struct ibv_ah_attr path = pair->ends[0].path;

    for (size_t i = 0; i < LENGTH_OF(qps); i++) {
        struct ibv_qp_init_attr attr = qps[i].attr;

        expect_no_object(qps[i].what, ibv_create_qp(dev->pd, &attr), 0);
    }
    expect_no_object("a CQ beyond the limit",
                     ibv_create_cq(dev->context, dev->attr.max_cqe + 1, NULL,
                                   NULL, 0), 0);
    expect_no_object("a CQ of -1 entries",
                     ibv_create_cq(dev->context, -1, NULL, NULL, 0), EINVAL);
    expect_error("freeing a CQ that is in use", ibv_destroy_cq(cq), EBUSY);
    expect_error("freeing a PD that is in use", ibv_dealloc_pd(dev->pd), EBUSY);
    path.port_num = 3;
    expect_no_object("an AH on port 3", ibv_create_ah(dev->pd, &path), 0);
}

#define REFUSE(state, mask, field, value) do { \
    struct ibv_qp_attr attr = full_attributes(pair, end); \
    attr.field = value; \
    expect_error(#field " = " #value, try_move(end, attr, state, mask), 0); \
} while (0)

static void refuse_moves(const Pair *pair, const End *end)
{
    /* Early drivers check no rate, alternate path or migration state. */
    bool checks_more = ehcadv_abi(pair->setup.dev->context) >= 8;

    restart(pair, end, IBV_QPS_RESET);
    REFUSE(IBV_QPS_RTS, TO_RTS, sq_psn, 0);
    REFUSE(IBV_QPS_INIT, IBV_QP_STATE, pkey_index, 0);
    REFUSE(IBV_QPS_INIT, TO_INIT, pkey_index, 16);
    REFUSE(IBV_QPS_INIT, TO_INIT, port_num, 3);
    restart(pair, end, IBV_QPS_INIT);
    REFUSE(IBV_QPS_RTR, TO_RTR, path_mtu, 0);
    if (checks_more) {
        REFUSE(IBV_QPS_RTR, TO_RTR | IBV_QP_ALT_PATH, alt_port_num, 3);
        REFUSE(IBV_QPS_RTR, TO_RTR | IBV_QP_ALT_PATH, alt_pkey_index, 16);
        REFUSE(IBV_QPS_RTR, TO_RTR, ah_attr.static_rate, 99);
        REFUSE(IBV_QPS_RTR, TO_RTR | IBV_QP_ALT_PATH, alt_ah_attr.static_rate,
               99);
    }
    restart(pair, end, IBV_QPS_RTR);
    REFUSE(IBV_QPS_RTS, TO_RTS | IBV_QP_CUR_STATE, cur_qp_state, IBV_QPS_INIT);
    if (checks_more) {
        REFUSE(IBV_QPS_RTS, TO_RTS | IBV_QP_PATH_MIG_STATE, path_mig_state,
               IBV_MIG_ARMED);
    }
    expect_equal("the state", query(pair, end).qp_state, IBV_QPS_RTR);
}

static void refuse_send(const char *what, const End *end, struct ibv_send_wr wr,
                        int expected)
{
    struct ibv_send_wr *bad = NULL;

    expect_error(what, ibv_post_send(end->qp, &wr, &bad), expected);
    expect_equal("whether the bad request is named", bad == &wr, true);
}

const char *test_refusals(Setup setup)
{
    static struct ibv_sge sges[MAX_SGES];
    struct ibv_send_wr wr;
    Pair pair;
    End *end = &pair.ends[0];

    pair_open(&pair, &setup);
    refuse_creates(&pair);
    refuse_moves(&pair, end);
    wr = pair_request(end, 0, IBV_WR_SEND, sges, 1);
    refuse_send("a send in RTR", end, wr, EINVAL);
    restart(&pair, end, IBV_QPS_RTS);
    restart(&pair, &pair.ends[1], IBV_QPS_RTS);
    refuse_send("a bind", end, pair_request(end, 0, IBV_WR_BIND_MW, NULL, 0),
                EINVAL);
    refuse_send("a send with too many SGEs", end,
                pair_request(end, 0, IBV_WR_SEND, sges, MAX_SGES), EINVAL);
    wr.send_flags = IBV_SEND_INLINE;
    refuse_send("inline data", end, wr, EINVAL);
    pass_message(&pair, end, 100);
    pair_close(&pair);
    return NULL;
}

const char *test_qp_events(Setup setup)
{
    struct ibv_qp_attr attr = { .en_sqd_async_notify = true };
    Pair pair;
    End *end = &pair.ends[0], *peer = &pair.ends[1];

    pair_open(&pair, &setup);
    restart(&pair, end, IBV_QPS_RTS);
    restart(&pair, peer, IBV_QPS_RTR);
    pass_message(&pair, end, 100);
    expect_event(&pair, peer->qp, IBV_EVENT_COMM_EST);
    device_did(setup.dev, "MODIFY_QP",
               try_move(peer, full_attributes(&pair, peer), IBV_QPS_RTS,
                        TO_RTS | IBV_QP_PATH_MIG_STATE));

    set_context(AT_MESSAGE, "draining");
    device_did(setup.dev, "MODIFY_QP",
               try_move(end, attr, IBV_QPS_SQD,
                        IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
    expect_event(&pair, end->qp, IBV_EVENT_SQ_DRAINED);
    expect_equal("the state", query(&pair, end).qp_state, IBV_QPS_SQD);
    qp_move(setup.dev, end->qp, IBV_QPS_RTS);

    set_context(AT_MESSAGE, "migrating");
    pass_message(&pair, end, 100);
    pass_message(&pair, peer, 100);
    attr.path_mig_state = IBV_MIG_MIGRATED;
    device_did(setup.dev, "MODIFY_QP",
               try_move(end, attr, IBV_QPS_RTS,
                        IBV_QP_STATE | IBV_QP_PATH_MIG_STATE));
    expect_event(&pair, end->qp, IBV_EVENT_PATH_MIG);
    pass_message(&pair, end, 100);
    expect_event(&pair, peer->qp, IBV_EVENT_PATH_MIG);
    expect_equal("the path's LID", query(&pair, end).ah_attr.dlid,
                 end->port->lid);
    pair_close(&pair);
    return NULL;
}

/* ehca_init_device() leaves the command out of uverbs_cmd_mask. */
const char *test_resize_cq(Setup setup)
{
    Pair pair;
    int entries;

    pair_open(&pair, &setup);
    entries = pair.ends[0].cq->cqe;
    expect_error("a resize", ibv_resize_cq(pair.ends[0].cq, 2 * entries), 0);
    expect_equal("the CQ's size", pair.ends[0].cq->cqe, entries);
    for (int i = 0; i < 2 * entries; i++) {
        pass_message(&pair, &pair.ends[i % 2], 100);
    }
    pair_close(&pair);
    return NULL;
}

/* Returns how many receives the SRQ takes. */
static unsigned srq_fill(struct ibv_srq *srq)
{
    struct ibv_recv_wr wr = { 0 }, *bad;
    int error;

    while (!(error = ibv_post_srq_recv(srq, &wr, &bad))) {
        wr.wr_id++;
    }
    expect_error("a receive for a full SRQ", error, ENOMEM);
    return wr.wr_id;
}

static void srq_refusals(const Pair *pair)
{
    const Device *dev = pair->setup.dev;
    struct ibv_srq_init_attr wide = { .attr = { 1, MAX_SRQ_SGES + 1 } };
    struct ibv_srq_attr larger = { .max_wr = 1000 };
    struct ibv_recv_wr wr = { 0 }, *bad;

    expect_no_object("an SRQ with 4 SGEs", ibv_create_srq(dev->pd, &wide),
                     EINVAL);
    expect_error("resizing an SRQ",
                 ibv_modify_srq(pair->srq, &larger, IBV_SRQ_MAX_WR), EINVAL);
    expect_error("a receive for a QP that has an SRQ",
                 ibv_post_recv(pair->ends[0].qp, &wr, &bad), EINVAL);
    expect_error("freeing an SRQ that is in use", ibv_destroy_srq(pair->srq),
                 EBUSY);
}

const char *test_srq(Setup setup)
{
    struct ibv_srq_attr attr;
    unsigned depth;
    Pair pair;
    End *from = &pair.ends[0], *to = &pair.ends[1];

    if (!setup.dev->attr.max_srq) {
        return NO_SRQS;
    }
    setup.srq = true;
    pair_open(&pair, &setup);
    srq_refusals(&pair);
    pass_message(&pair, from, 100);
    depth = srq_fill(pair.srq);
    device_did(setup.dev, "QUERY_SRQ", ibv_query_srq(pair.srq, &attr));
    expect_equal("the SRQ's depth", attr.max_wr, depth);
    expect_equal("the SRQ's SGEs", attr.max_sge, MAX_SRQ_SGES);

    /* The limit is set anew after each event. */
    for (unsigned i = 0; i < 3; i++) {
        srq_set_limit(setup.dev, pair.srq, depth - i);
        expect_equal("the SRQ's limit", srq_limit(setup.dev, pair.srq),
                     depth - i);
        send_empty(from, i, IBV_SEND_SIGNALED);
        pair_expect(&pair, from, i, IBV_WC_SEND, IBV_WC_SUCCESS);
        pair_expect(&pair, to, i, IBV_WC_RECV, IBV_WC_SUCCESS);
        expect_event(&pair, pair.srq, IBV_EVENT_SRQ_LIMIT_REACHED);
    }

    /* The SRQ keeps its receives when a QP fails. */
    qp_move(setup.dev, to->qp, IBV_QPS_ERR);
    expect_event(&pair, to->qp, IBV_EVENT_QP_FATAL);
    expect_event(&pair, to->qp, IBV_EVENT_QP_LAST_WQE_REACHED);
    expect_equal("the room in the SRQ", srq_fill(pair.srq), 3);
    pair_close(&pair);
    return NULL;
}

/* The switch forwards only for groups that are joined; mckey does that. */
const char *test_multicast(Setup setup)
{
    const union ibv_gid group = { { 0xff, 0x12, [15] = 1 } };
    const Device *dev = setup.dev;
    const uint16_t lid = 0xc123;
    struct ibv_qp *qp;
    Pair pair;

    pair_open(&pair, &setup);
    expect_error("an RC QP in a group",
                 ibv_attach_mcast(pair.ends[0].qp, &group, lid), EINVAL);
    pair_close(&pair);

    setup.type = IBV_QPT_UD;
    pair_open(&pair, &setup);
    qp = pair.ends[0].qp;
    expect_error("a unicast GID",
                 ibv_attach_mcast(qp, &setup.ports[0].gid, lid), EINVAL);
    expect_error("a unicast LID", ibv_attach_mcast(qp, &group, 1), EINVAL);
    expect_error("leaving without joining", ibv_detach_mcast(qp, &group, lid),
                 0);
    device_did(dev, "ATTACH_MCAST", ibv_attach_mcast(qp, &group, lid));
    expect_error("freeing a QP that is in a group", ibv_destroy_qp(qp), EBUSY);
    pass_message(&pair, &pair.ends[0], 100);
    pass_message(&pair, &pair.ends[1], 100);
    device_did(dev, "DETACH_MCAST", ibv_detach_mcast(qp, &group, lid));
    pair_close(&pair);
    return NULL;
}
