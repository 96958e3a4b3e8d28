/*
 * QP0 and QP1, and the activation of a port
 *
 * With nr_ports=-1, the driver saves the moves of such a QP, and
 * ehca_recover_sqp makes them once the port is active.  Except for
 * test_second_qp1, these tests need a kernel in which ib_mad is not loaded.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "fixture.h"

static int is_active(u8 port)
{
    struct ib_port_attr attr;

    return !ib_query_port(rig.device, port, &attr) &&
           attr.state == IB_PORT_ACTIVE;
}

/* The port is held back by its cable, until plug_in(). */
static Endpoint *new_unplugged_qp1(u8 port)
{
    ask_host("link %d down", port);
    return new_endpoint(port, qp_init(IB_QPT_GSI));
}

static void plug_in(Endpoint *e, enum ib_qp_state state)
{
    ask_host("link %d up", e->port);
    MUST(CHECK(EVENTUALLY(is_active(e->port) && state_of(e) == state)));
}

static int bind_to_port(Endpoint *e)
{
    struct ib_qp_attr attr = { .qp_state = IB_QPS_INIT, .port_num = e->port };

    return ib_modify_qp(e->qp, &attr, required_mask(e, IB_QPS_INIT));
}

static void test_special_qps(void)
{
    Endpoint *ud = new_endpoint(1, qp_init(IB_QPT_UD));
    Endpoint *qp0 = new_endpoint(1, qp_init(IB_QPT_SMI)), *first, *second;

    EQUAL(qp0->qp->qp_num, 0);
    EQUAL(bind_to_port(ud), -EFAULT);
    first = new_unplugged_qp1(1);
    EQUAL(first->qp->qp_num, 1);
    EQUAL(first->cap.max_send_wr, DEPTH);
    EQUAL(bind_to_port(ud), -EFAULT);

    bring_up(qp0, connection_of(qp0), IB_QPS_INIT, IB_QPS_RTS);
    bring_up(first, connection_of(first), IB_QPS_INIT, IB_QPS_RTS);
    /* The driver saves at most four moves. */
    EQUAL(move_to(first, IB_QPS_RTS), 0);
    EQUAL(move_to(first, IB_QPS_RTS), -EINVAL);
    post_receives(first, 1);
    EQUAL(state_of(first), IB_QPS_RESET);
    plug_in(first, IB_QPS_RTS);
    EQUAL(state_of(qp0), IB_QPS_RTS);
    CHECK(EVENTUALLY(bind_to_port(ud) == 0));

    /* A saved move that fails is dropped, with those after it. */
    second = new_unplugged_qp1(2);
    bring_up(second, connection_of(second), IB_QPS_INIT, IB_QPS_INIT);
    EQUAL(move_to(second, IB_QPS_SQD), 0);
    bring_up(second, connection_of(second), IB_QPS_RTR, IB_QPS_RTR);
    plug_in(second, IB_QPS_INIT);
    bring_up(second, connection_of(second), IB_QPS_RTR, IB_QPS_RTS);

    /* The receive from before the activation takes the first message. */
    pair_up(first, second);
    EQUAL(post_send(second, IB_WR_SEND), 0);
    COMPLETES(second->send_cq, 1, IB_WC_SUCCESS);
    COMPLETES(first->recv_cq, 1, IB_WC_SUCCESS);
    CHECK(delivers(first) && delivers(second));

    /* internal_modify_qp binds QP0 to its port in a move of its own. */
    EQUAL(move_to(qp0, IB_QPS_RESET), 0);
    fail_hcall("MODIFY_QP", 1);
    CHECK(bind_to_port(qp0) < 0);
    EQUAL(bind_to_port(qp0), 0);
    EQUAL(attributes_of(qp0).port_num, 1);
}

static long try_qp1(void)
{
    struct ib_qp_init_attr init = qp_init(IB_QPT_GSI);

    init.port_num = 1;
    init.send_cq = init.recv_cq =
        KEEP(create_cq(rig.device, 1, NULL, NULL, NULL), destroy_cq);
    return error_of(ib_create_qp(rig.pd, &init));
}

static void test_qp1_hcalls(void)
{
    fail_hcall("DEFINE_AQP1", 1);
    EQUAL(try_qp1(), -ENOMEM);
    new_endpoint(1, qp_init(IB_QPT_GSI));
    CHECK(EVENTUALLY(is_active(1)));
}

static void test_second_qp1(void)
{
    Endpoint *e = new_endpoint(1, qp_init(IB_QPT_UD));
    int error;

    EQUAL(try_qp1(), -EINVAL);
    error = bind_to_port(e);
    CLAIM(!error, "the port takes no QP after the refusal: %d", error);
}

static const Test special_qp_tests[] = {
    TEST(special_qps),
    TEST(qp1_hcalls),
    TEST(second_qp1),
    { }
};
