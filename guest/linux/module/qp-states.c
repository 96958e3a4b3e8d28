/*
 * The states, attributes and paths of QPs
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "fixture.h"

enum { ACK_TIMEOUT_4_MS = 10 };

static Endpoint *new_unconnected_pair(int type)
{
    Endpoint *peer = new_endpoint(2, qp_init(type));

    return pair_up(new_endpoint(1, qp_init(type)), peer);
}

static int modify(Endpoint *e, struct ib_qp_attr attr, int mask)
{
    return ib_modify_qp(e->qp, &attr, mask);
}

static void check_states(int type)
{
    Endpoint *e = new_unconnected_pair(type);
    struct ib_qp_attr attr = connection_of(e);
    int round;

    about("type %d", type);
    for (round = 0; round < 2; round++) {
        EQUAL(state_of(e), IB_QPS_RESET);
        bring_up(e, attr, IB_QPS_INIT, IB_QPS_INIT);
        EQUAL(move_to(e, IB_QPS_INIT), 0);
        EQUAL(state_of(e), IB_QPS_INIT);
        bring_up(e, attr, IB_QPS_RTR, IB_QPS_RTR);
        EQUAL(state_of(e), IB_QPS_RTR);
        bring_up(e->peer, connection_of(e->peer), IB_QPS_INIT, IB_QPS_RTS);
        CHECK(delivers(e->peer));
        CHECK(type == IB_QPT_UD || await_event(e, IB_EVENT_COMM_EST));
        bring_up(e, attr, IB_QPS_RTS, IB_QPS_RTS);
        attr.cur_qp_state = attr.qp_state = IB_QPS_RTS;
        EQUAL(modify(e, attr, IB_QP_STATE | IB_QP_CUR_STATE), 0);
        CHECK(delivers(e));

        EQUAL(move_to(e, IB_QPS_SQD), 0);
        CHECK(await_event(e, IB_EVENT_SQ_DRAINED));
        EQUAL(move_to(e, IB_QPS_SQD), 0);
        EQUAL(state_of(e), IB_QPS_SQD);
        CHECK(delivers(e->peer));
        EQUAL(move_to(e, IB_QPS_RTS), 0);
        CHECK(delivers(e));

        /* RESET discards these, whether the QP has been in ERR or not. */
        post_receives(e, 2);
        EQUAL(move_to(e, IB_QPS_ERR), 0);
        EQUAL(state_of(e), IB_QPS_ERR);
        post_receives(e->peer, 2);
        EQUAL(move_to(e, IB_QPS_RESET), 0);
        EQUAL(move_to(e->peer, IB_QPS_RESET), 0);
        CHECK(is_empty(e->recv_cq) && is_empty(e->peer->recv_cq));
    }
}

static void test_qp_states(void)
{
    check_states(IB_QPT_RC);
    check_states(IB_QPT_UC);
    check_states(IB_QPT_UD);
}

static void check_path(const struct ib_ah_attr *found,
                       const struct ib_ah_attr *path)
{
    EQUAL(found->dlid, path->dlid);
    EQUAL(found->sl, path->sl);
    EQUAL(found->ah_flags, path->ah_flags);
    CHECK(!memcmp(&found->grh, &path->grh, sizeof(path->grh)));
}

static void test_qp_attributes(void)
{
    Endpoint *e = new_unconnected_pair(IB_QPT_RC), *ud = new_pair(IB_QPT_UD);
    struct ib_qp_attr attr = connection_of(e), found = { };
    struct ib_qp_init_attr init;

    attr.path_mtu = IB_MTU_512;
    attr.rq_psn = 0x123456;
    attr.timeout = 19;
    attr.retry_cnt = 5;
    attr.rnr_retry = 6;
    attr.max_dest_rd_atomic = 1;
    attr.max_rd_atomic = 100;
    attr.ah_attr.sl = 3;
    add_grh(&attr.ah_attr, port_gid(2));
    bring_up(e, attr, IB_QPS_INIT, IB_QPS_RTS);
    attr.min_rnr_timer = 9;
    attr.alt_ah_attr = path_between(2, 1);
    attr.alt_ah_attr.sl = 4;
    add_grh(&attr.alt_ah_attr, port_gid(1));
    attr.alt_port_num = 2;
    attr.alt_pkey_index = 15;
    attr.alt_timeout = 18;
    EQUAL(modify(e, attr, IB_QP_MIN_RNR_TIMER | IB_QP_ALT_PATH), 0);

    MUST(EQUAL(ib_query_qp(e->qp, &found, IB_QP_STATE | IB_QP_AV, &init), 0));
    EQUAL(found.qp_state, IB_QPS_RTS);
    EQUAL(found.path_mtu, attr.path_mtu);
    EQUAL(found.rq_psn, attr.rq_psn);
    EQUAL(found.sq_psn, attr.sq_psn);
    EQUAL(found.dest_qp_num, attr.dest_qp_num);
    EQUAL(found.port_num, 1);
    EQUAL(found.timeout, attr.timeout);
    EQUAL(found.retry_cnt, attr.retry_cnt);
    EQUAL(found.rnr_retry, attr.rnr_retry);
    EQUAL(found.min_rnr_timer, attr.min_rnr_timer);
    EQUAL(found.max_dest_rd_atomic, 1);
    /* internal_modify_qp lowers it to the adapter's limit. */
    EQUAL(found.max_rd_atomic, 2);
    EQUAL(found.alt_port_num, attr.alt_port_num);
    EQUAL(found.alt_pkey_index, attr.alt_pkey_index);
    EQUAL(found.alt_timeout, attr.alt_timeout);
    EQUAL(found.cap.max_recv_wr, e->cap.max_recv_wr);
    EQUAL(found.cap.max_send_sge, e->cap.max_send_sge);
    check_path(&found.ah_attr, &attr.ah_attr);
    check_path(&found.alt_ah_attr, &attr.alt_ah_attr);
    CHECK(init.send_cq == e->send_cq && init.recv_cq == e->recv_cq);
    EQUAL(init.qp_type, IB_QPT_RC);

    found = attributes_of(ud);
    EQUAL(found.qkey, QKEY);
    EQUAL(found.cap.max_recv_sge, ud->cap.max_recv_sge);
}

static void arm_alternate_path(Endpoint *e)
{
    struct ib_qp_attr attr = {
        .alt_ah_attr = path_between(2, 2),
        .alt_port_num = 2,
        .alt_timeout = ACK_TIMEOUT_4_MS,
        .path_mig_state = IB_MIG_REARM,
    };

    EQUAL(modify(e, attr, IB_QP_ALT_PATH | IB_QP_PATH_MIG_STATE), 0);
}

/* Both ends move from port 1 to port 2. */
static void check_migration(int by_loss)
{
    Endpoint *peer = new_endpoint(1, qp_init(IB_QPT_RC));
    Endpoint *e = pair_up(new_endpoint(1, qp_init(IB_QPT_RC)), peer);
    struct ib_qp_attr attr = connection_of(e);

    about(by_loss ? "by loss" : "by verb");
    attr.timeout = ACK_TIMEOUT_4_MS;
    attr.retry_cnt = 2;
    bring_up(e, attr, IB_QPS_INIT, IB_QPS_RTS);
    bring_up(peer, connection_of(peer), IB_QPS_INIT, IB_QPS_RTS);
    arm_alternate_path(e);
    arm_alternate_path(peer);
    CHECK(delivers(e) && delivers(peer));
    EQUAL(attributes_of(e).path_mig_state, IB_MIG_ARMED);
    if (by_loss) {
        inject("packet=drop,port=1,qp=%u", e->qp->qp_num);
    } else {
        attr.path_mig_state = IB_MIG_MIGRATED;
        EQUAL(modify(e, attr, IB_QP_PATH_MIG_STATE), 0);
    }
    CHECK(delivers(e) && delivers(peer));
    CHECK(await_event(e, IB_EVENT_PATH_MIG));
    CHECK(await_event(peer, IB_EVENT_PATH_MIG));
    attr = attributes_of(peer);
    EQUAL(attr.path_mig_state, IB_MIG_MIGRATED);
    EQUAL(attr.port_num, 2);
    EQUAL(attr.ah_attr.dlid, port_lid(2));
}

static void test_path_migration(void)
{
    check_migration(0);
    check_migration(1);
}

static void test_path_without_a_grh(void)
{
    Endpoint *e = new_endpoint(1, qp_init(IB_QPT_RC));
    struct ib_qp_attr attr = connection_of(e);

    add_grh(&attr.ah_attr, port_gid(1));
    bring_up(e, attr, IB_QPS_INIT, IB_QPS_RTS);
    EQUAL(move_to(e, IB_QPS_SQD), 0);
    CHECK(await_event(e, IB_EVENT_SQ_DRAINED));
    attr.ah_attr = path_between(1, 2);
    EQUAL(modify(e, attr, IB_QP_AV), 0);
    attr = attributes_of(e);
    EQUAL(attr.ah_attr.dlid, port_lid(2));
    CLAIM(!attr.ah_attr.ah_flags, "the new path has the old one's GRH");
}

static void test_qp_without_remote_rights(void)
{
    Endpoint *e = new_unconnected_pair(IB_QPT_RC);
    struct ib_qp_attr attr = connection_of(e->peer);
    Request write = request_of(e, IB_WR_RDMA_WRITE, MESSAGE_SIZE);

    attr.qp_access_flags = 0;
    bring_up(e->peer, attr, IB_QPS_INIT, IB_QPS_RTS);
    bring_up(e, connection_of(e), IB_QPS_INIT, IB_QPS_RTS);
    fill_pattern(e->buffer->data, MESSAGE_SIZE, 0);
    carry_out(e, &write);
    CLAIM(!has_pattern(e->peer->buffer->data, MESSAGE_SIZE, 0),
          "a QP without IB_ACCESS_REMOTE_WRITE has taken an RDMA write");
}

/* The move to @state with one field of good attributes changed must fail. */
#define REFUSES(e, state, extra_mask, field, value) ({                  \
    struct ib_qp_attr bad_ = good;                                      \
    enum ib_qp_state before_ = state_of(e);                             \
    bad_.qp_state = state;                                              \
    bad_.field = value;                                                 \
    about("%s = %s", #field, #value);                                   \
    EQUAL(modify(e, bad_, required_mask(e, state) | (extra_mask)), -EINVAL); \
    EQUAL(state_of(e), before_);                                        \
})

static void test_bad_qp_attributes(void)
{
    Endpoint *e = new_unconnected_pair(IB_QPT_RC);
    struct ib_qp_attr good = connection_of(e);
    struct ib_qp_init_attr init;

    good.alt_port_num = 2;
    good.alt_ah_attr = path_between(2, 2);
    EQUAL(move_to(e, IB_QPS_INIT), -EINVAL);
    REFUSES(e, IB_QPS_INIT, 0, qp_state, IB_QPS_RTS);
    REFUSES(e, IB_QPS_INIT, 0, qp_state, IB_QPS_ERR + 1);
    REFUSES(e, IB_QPS_INIT, IB_QP_QKEY, qkey, 1);
    REFUSES(e, IB_QPS_INIT, 0, pkey_index, 16);
    REFUSES(e, IB_QPS_INIT, 0, port_num, 0);
    REFUSES(e, IB_QPS_INIT, 0, port_num, 3);
    bring_up(e, good, IB_QPS_INIT, IB_QPS_INIT);
    REFUSES(e, IB_QPS_RTR, 0, ah_attr.static_rate, 63);
    REFUSES(e, IB_QPS_RTR, IB_QP_ALT_PATH, alt_port_num, 3);
    REFUSES(e, IB_QPS_RTR, IB_QP_ALT_PATH, alt_pkey_index, 16);
    REFUSES(e, IB_QPS_RTR, IB_QP_ALT_PATH, alt_ah_attr.static_rate, 63);
    bring_up(e, good, IB_QPS_RTR, IB_QPS_RTR);
    REFUSES(e, IB_QPS_RTS, IB_QP_CUR_STATE, cur_qp_state, IB_QPS_SQD);
    REFUSES(e, IB_QPS_RTS, IB_QP_PATH_MIG_STATE, path_mig_state, IB_MIG_ARMED);
    REFUSES(e, IB_QPS_RTS, IB_QP_CAP, cap.max_send_wr, 1);
    /* The driver leaves this to the firmware. */
    REFUSES(e, IB_QPS_RTS, 0, timeout, 32);

    about("afterwards");
    EQUAL(ib_query_qp(e->qp, &good, IB_QP_ACCESS_FLAGS, &init), -EINVAL);
    bring_up(e, good, IB_QPS_RTS, IB_QPS_RTS);
    bring_up(e->peer, connection_of(e->peer), IB_QPS_INIT, IB_QPS_RTS);
    CHECK(delivers(e));
}

static void test_qp_state_hcalls(void)
{
    Endpoint *e = new_unconnected_pair(IB_QPT_RC);
    struct ib_qp_attr attr = connection_of(e), found;
    int mask = required_mask(e, IB_QPS_INIT);
    struct ib_qp_init_attr init;

    attr.qp_state = IB_QPS_INIT;
    inject("hcall=QUERY_QP,status=H_NOT_ENOUGH_RESOURCES,count=2");
    EQUAL(modify(e, attr, mask), -ENOMEM);
    EQUAL(ib_query_qp(e->qp, &found, 0, &init), -ENOMEM);
    /* No state has this code. */
    inject("hcall=QUERY_QP,set=block+0x24,value=7,count=2");
    EQUAL(modify(e, attr, mask), -EINVAL);
    EQUAL(ib_query_qp(e->qp, &found, 0, &init), -EINVAL);
    fail_hcall("MODIFY_QP", 1);
    EQUAL(modify(e, attr, mask), -ENOMEM);
    EQUAL(state_of(e), IB_QPS_RESET);
    /* The second call enables the QP. */
    fail_hcall("MODIFY_QP", 2);
    EQUAL(modify(e, attr, mask), -ENOMEM);
    CHECK(delivers(connect_pair(e, e->peer)));

    /* On a move to ERR, the driver asks where the queues have stopped. */
    fail_hcall("DISABLE_AND_GETC", 1);
    EQUAL(move_to(new_pair(IB_QPT_RC), IB_QPS_ERR), -ENOMEM);
    inject("hcall=DISABLE_AND_GETC,set=r4,value=8,nth=1");
    EQUAL(move_to(new_pair(IB_QPT_RC), IB_QPS_ERR), -EFAULT);
    inject("hcall=DISABLE_AND_GETC,set=r5,value=8,nth=1");
    EQUAL(move_to(new_pair(IB_QPT_RC), IB_QPS_ERR), -EFAULT);
}

static const Test qp_state_tests[] = {
    TEST(qp_states),
    TEST(qp_attributes),
    TEST(path_migration),
    TEST(path_without_a_grh),
    TEST(qp_without_remote_rights),
    TEST(bad_qp_attributes),
    TEST(qp_state_hcalls),
    { }
};
