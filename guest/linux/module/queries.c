/*
 * The attributes of the adapter and its ports
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "fixture.h"

enum {
    IBM_VENDOR_ID = 0x5076,
    LINK_UP = 5,
    PKEY_TABLE = 16,
};

static struct ib_port_attr port_attributes(u8 port)
{
    struct ib_port_attr attr;

    MUST(EQUAL(ib_query_port(rig.device, port, &attr), 0));
    return attr;
}

static int query_pkey(u8 port, u16 index, u16 *pkey)
{
    return rig.device->query_pkey(rig.device, port, index, pkey);
}

static int query_gid(u8 port, int index, union ib_gid *gid)
{
    return rig.device->query_gid(rig.device, port, index, gid);
}

/* The host knows the adapter's properties and LIDs. */
static long host_value(const char *name)
{
    return simple_strtoul(ask_host("value %s", name), NULL, 0);
}

static void test_device_attributes(void)
{
    int ehca2 = host_value("generation") == 2;

    EQUAL(rig.attr.vendor_id, IBM_VENDOR_ID);
    EQUAL(rig.attr.vendor_part_id, ehca2);
    EQUAL(rig.attr.page_size_cap, ehca2 ? 0x1111000 : 0x1000);
    EQUAL(rig.attr.max_srq_sge, ehca2 ? 3 : 0);
    EQUAL(!!rig.device->create_srq, ehca2);
    EQUAL(rig.attr.max_pkeys, PKEY_TABLE);
    EQUAL(rig.attr.max_qp, host_value("max-qp"));
    EQUAL(rig.attr.max_cq, host_value("max-cq"));
    EQUAL(rig.attr.max_mr, host_value("max-mr"));
    EQUAL(rig.attr.max_mw, host_value("max-mw"));
    EQUAL(be64_to_cpu(rig.device->node_guid), host_value("guid"));
}

static void test_port_attributes(void)
{
    int ehca2 = host_value("generation") == 2;
    union ib_gid gid;
    u16 pkey;
    u8 port;

    for (port = 1; port <= 2; port++) {
        struct ib_port_attr attr = port_attributes(port);

        about("port %d", port);
        EQUAL(attr.state, IB_PORT_ACTIVE);
        EQUAL(attr.phys_state, LINK_UP);
        EQUAL(attr.active_mtu, ehca2 ? IB_MTU_4096 : IB_MTU_2048);
        EQUAL(attr.active_width, ehca2 ? IB_WIDTH_4X : IB_WIDTH_12X);
        EQUAL(attr.active_speed, ehca2 ? 2 : 1);
        EQUAL(attr.pkey_tbl_len, PKEY_TABLE);
        EQUAL(attr.lid, host_value(port == 1 ? "lid1" : "lid2"));
        EQUAL(query_pkey(port, 0, &pkey), 0);
        EQUAL(pkey, 0xffff);
        gid = port_gid(port);
        EQUAL(be64_to_cpu(gid.global.subnet_prefix), 0xfe80UL << 48);
        EQUAL(be64_to_cpu(gid.global.interface_id),
              be64_to_cpu(rig.device->node_guid) + port);
    }
    about("bad arguments");
    EQUAL(query_pkey(1, PKEY_TABLE + 1, &pkey), -EINVAL);
    EQUAL(query_gid(1, 256, &gid), -EINVAL);
}

static int change_port(int mask, u32 set, u32 clear)
{
    struct ib_port_modify change = { set, clear };

    return ib_modify_port(rig.device, 2, mask, &change);
}

static void test_modify_port(void)
{
    const u32 extra = IB_PORT_DEVICE_MGMT_SUP | IB_PORT_SNMP_TUNNEL_SUP;
    u32 before = port_attributes(2).port_cap_flags;
    Endpoint *e = new_pair(IB_QPT_UD);
    Request request = request_of(e, IB_WR_SEND, MESSAGE_SIZE);

    EQUAL(change_port(0, extra, 0), 0);
    EQUAL(port_attributes(2).port_cap_flags, before | extra);
    EQUAL(port_attributes(1).port_cap_flags & extra, 0);
    EQUAL(change_port(0, IB_PORT_TRAP_SUP, extra), -EINVAL);
    EQUAL(change_port(IB_PORT_INIT_TYPE, 0, extra), 0);
    EQUAL(port_attributes(2).port_cap_flags, before);

    UD_PART(&request.send).remote_qkey = QKEY + 1;
    EQUAL(carry_out(e, &request), IB_WC_SUCCESS);
    CHECK(EVENTUALLY(port_attributes(2).qkey_viol_cntr == 1));
    EQUAL(change_port(IB_PORT_RESET_QKEY_CNTR, 0, 0), 0);
    EQUAL(port_attributes(2).qkey_viol_cntr, 0);
}

/* The port stays down until the driver is loaded again. */
static void test_port_shutdown(void)
{
    EQUAL(change_port(IB_PORT_SHUTDOWN, 0, 0), 0);
    CHECK(EVENTUALLY(port_attributes(2).state == IB_PORT_DOWN));
    EQUAL(port_attributes(1).state, IB_PORT_ACTIVE);
}

static void test_query_hcalls(void)
{
    struct ib_device_attr device;
    struct ib_port_attr port;
    union ib_gid gid;
    u16 pkey;

    fail_hcall("QUERY_HCA", 1);
    EQUAL(ib_query_device(rig.device, &device), -EINVAL);
    inject("hcall=QUERY_PORT,status=H_HARDWARE,count=4");
    EQUAL(ib_query_port(rig.device, 1, &port), -EINVAL);
    EQUAL(query_pkey(1, 0, &pkey), -EINVAL);
    EQUAL(query_gid(1, 0, &gid), -EINVAL);
    EQUAL(change_port(0, IB_PORT_DEVICE_MGMT_SUP, 0), -EINVAL);
    fail_hcall("MODIFY_PORT", 1);
    EQUAL(change_port(0, IB_PORT_DEVICE_MGMT_SUP, 0), -EINVAL);
    EQUAL(port_attributes(2).port_cap_flags & IB_PORT_DEVICE_MGMT_SUP, 0);
}

/* Each of the driver's two wrappers makes a busy call five times. */
static void test_busy_hcalls(void)
{
    Endpoint *e = new_pair(IB_QPT_RC);
    struct ib_qp_init_attr init;
    struct ib_qp_attr qp;

    inject("hcall=QUERY_QP,status=long-busy,count=9;"
           "hcall=MODIFY_QP,status=long-busy,count=9");
    EQUAL(ib_query_qp(e->qp, &qp, 0, &init), -EBUSY);
    EQUAL(state_of(e), IB_QPS_RTS);
    EQUAL(move_to(e, IB_QPS_RESET), -EBUSY);
    EQUAL(move_to(e, IB_QPS_RESET), 0);
    EQUAL(state_of(e), IB_QPS_RESET);
}

static const Test query_tests[] = {
    TEST(device_attributes),
    TEST(port_attributes),
    TEST(modify_port),
    TEST(port_shutdown),
    TEST(query_hcalls),
    TEST(busy_hcalls),
    { }
};
