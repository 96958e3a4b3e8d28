/*
 * Address handles and multicast groups
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "fixture.h"

enum {
    MULTICAST_QPN = 0xffffff,
    /* No group of the subnet manager has this LID. */
    GROUP_LID = 0xc123,
};

static struct ib_ah *new_ah(struct ib_ah_attr path)
{
    return KEEP(ib_create_ah(rig.pd, &path), destroy_ah);
}

static struct ib_ah_attr ah_attributes(struct ib_ah *ah)
{
    struct ib_ah_attr attr = { };

    MUST(EQUAL(ib_query_ah(ah, &attr), 0));
    return attr;
}

static void test_address_handles(void)
{
    Endpoint *e = new_pair(IB_QPT_UD);
    struct ib_ah_attr path = path_between(1, 2), found;
    struct ib_grh *grh = (struct ib_grh *)e->peer->buffer->data;
    union ib_gid source = port_gid(1);
    struct ib_wc wc;

    path.sl = 5;
    path.static_rate = IB_RATE_2_5_GBPS;
    add_grh(&path, port_gid(2));
    e->ah = new_ah(path);
    found = ah_attributes(e->ah);
    EQUAL(found.dlid, path.dlid);
    EQUAL(found.sl, path.sl);
    CHECK(!memcmp(&found.grh, &path.grh, sizeof(path.grh)));

    post_receives(e->peer, 1);
    EQUAL(post_send(e, IB_WR_SEND), 0);
    COMPLETES(e->send_cq, 1, IB_WC_SUCCESS);
    wc = next_wc(e->peer->recv_cq);
    EQUAL(wc.status, IB_WC_SUCCESS);
    EQUAL(wc.sl, path.sl);
    EQUAL(wc.slid, port_lid(1));
    EQUAL(wc.src_qp, e->qp->qp_num);
    EQUAL(be32_to_cpu(grh->version_tclass_flow),
          6 << 28 | path.grh.traffic_class << 20 | path.grh.flow_label);
    EQUAL(grh->hop_limit, path.grh.hop_limit);
    CHECK(!memcmp(&grh->sgid, &source, sizeof(source)));
    CHECK(!memcmp(&grh->dgid, &path.grh.dgid, sizeof(source)));

    /* ehca_init_device does not offer ehca_modify_ah. */
    found.dlid = port_lid(1);
    EQUAL(ib_modify_ah(e->ah, &found), -ENOSYS);
    CHECK(delivers(e));
    path.static_rate = IB_RATE_120_GBPS;
    e->ah = new_ah(path);
    CHECK(delivers(e));
}

static void test_bad_address_handles(void)
{
    struct ib_ah_attr path = path_between(1, 2);

    path.static_rate = 63;
    REFUSED(ib_create_ah(rig.pd, &path), -EINVAL);
    path.static_rate = IB_RATE_10_GBPS;
    fail_hcall("QUERY_PORT", 1);
    REFUSED(ib_create_ah(rig.pd, &path), -EINVAL);

    /* For a GRH, the driver queries the port and then its GID. */
    path.static_rate = IB_RATE_PORT_CURRENT;
    add_grh(&path, port_gid(2));
    fail_hcall("QUERY_PORT", 1);
    REFUSED(ib_create_ah(rig.pd, &path), -EINVAL);
    fail_hcall("QUERY_PORT", 2);
    REFUSED(ib_create_ah(rig.pd, &path), -EINVAL);
}

static void test_query_of_a_global_address(void)
{
    struct ib_ah_attr path = path_between(1, 2);

    add_grh(&path, port_gid(2));
    CLAIM(ah_attributes(new_ah(path)).ah_flags & IB_AH_GRH,
          "the query has lost IB_AH_GRH");
}

static void test_query_of_a_rate(void)
{
    Endpoint *e = new_endpoint(1, qp_init(IB_QPT_RC));
    struct ib_qp_attr attr = connection_of(e);
    int of_ah, of_qp;

    attr.ah_attr.static_rate = IB_RATE_10_GBPS;
    bring_up(e, attr, IB_QPS_INIT, IB_QPS_RTR);
    of_ah = ah_attributes(new_ah(attr.ah_attr)).static_rate;
    of_qp = attributes_of(e).ah_attr.static_rate;
    CLAIM(of_ah == IB_RATE_10_GBPS && of_qp == IB_RATE_10_GBPS,
          "rate %d reads back as %d from an AH and %d from a QP",
          IB_RATE_10_GBPS, of_ah, of_qp);
}

static union ib_gid group_gid(u8 number)
{
    union ib_gid gid = { .raw = { 0xff, 0x12, [15] = number } };

    return gid;
}

static void send_to_group(Endpoint *e, u8 number)
{
    struct ib_ah_attr path = { .dlid = GROUP_LID, .port_num = e->port };
    Request request = request_of(e, IB_WR_SEND, MESSAGE_SIZE);

    add_grh(&path, group_gid(number));
    UD_PART(&request.send).ah = new_ah(path);
    UD_PART(&request.send).remote_qpn = MULTICAST_QPN;
    fill_pattern(e->buffer->data, MESSAGE_SIZE, e->sends);
    EQUAL(carry_out(e, &request), IB_WC_SUCCESS);
}

/* Whether the member's next message is the sender's last */
static int hears(Endpoint *member, Endpoint *sender)
{
    return next_wc(member->recv_cq).status == IB_WC_SUCCESS &&
           has_pattern(member->buffer->data + GRH_SIZE, MESSAGE_SIZE,
                       sender->sends) && is_empty(member->recv_cq);
}

/* All QPs are on one port, so the switch need not know of the groups. */
static void test_multicast(void)
{
    Endpoint *e = new_pair(IB_QPT_UD);
    Endpoint *first = new_pair(IB_QPT_UD), *second = new_pair(IB_QPT_UD);
    union ib_gid gid = group_gid(1), other = group_gid(2);

    post_receives(first, 4);
    post_receives(second, 4);
    EQUAL(ib_attach_mcast(first->qp, &gid, GROUP_LID), 0);
    EQUAL(ib_attach_mcast(second->qp, &gid, GROUP_LID), 0);
    EQUAL(ib_attach_mcast(second->qp, &other, GROUP_LID), 0);
    send_to_group(e, 1);
    CHECK(hears(first, e) && hears(second, e));
    send_to_group(e, 2);
    CHECK(hears(second, e) && is_empty(first->recv_cq));
    EQUAL(ib_detach_mcast(second->qp, &gid, GROUP_LID), 0);
    send_to_group(e, 1);
    CHECK(hears(first, e) && is_empty(second->recv_cq));
    EQUAL(ib_detach_mcast(first->qp, &gid, GROUP_LID), 0);
    EQUAL(ib_detach_mcast(second->qp, &other, GROUP_LID), 0);
}

static void test_bad_multicast(void)
{
    struct ib_qp *ud = new_pair(IB_QPT_UD)->qp, *rc = new_pair(IB_QPT_RC)->qp;
    union ib_gid gid = group_gid(1), unicast = port_gid(1);
    /* ib_core would refuse some of these before the driver. */
    int (*methods[])(struct ib_qp *, union ib_gid *, u16) = {
        rig.device->attach_mcast, rig.device->detach_mcast,
    };
    size_t i;

    for (i = 0; i < ARRAY_SIZE(methods); i++) {
        about(i ? "detach" : "attach");
        EQUAL(methods[i](rc, &gid, GROUP_LID), -EINVAL);
        EQUAL(methods[i](ud, &unicast, GROUP_LID), -EINVAL);
        EQUAL(methods[i](ud, &gid, 0xbfff), -EINVAL);
        EQUAL(methods[i](ud, &gid, 0xffff), -EINVAL);
        fail_hcall(i ? "DETACH_MCQP" : "ATTACH_MCQP", 1);
        EQUAL(methods[i](ud, &gid, GROUP_LID), -ENOMEM);
        EQUAL(methods[i](ud, &gid, GROUP_LID), 0);
    }
}

static const Test address_tests[] = {
    TEST(address_handles),
    TEST(bad_address_handles),
    TEST(query_of_a_global_address),
    TEST(query_of_a_rate),
    TEST(multicast),
    TEST(bad_multicast),
    { }
};
