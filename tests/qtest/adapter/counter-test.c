/*
 * eHCA qtests: what the ports count
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "connection.h"

/* Header and trailer sizes in bytes, from the InfiniBand specification */
enum { LRH = 8, GRH = 40, BTH = 12, RETH = 16, AETH = 4, ICRC = 4 };
#define BASIC (LRH + BTH + ICRC)

static void assert_passed(Fixture *f, unsigned from, const char *opcode,
                          unsigned packets, unsigned bytes)
{
    for (unsigned port = 1; port <= 2; port++) {
        g_autofree char *name = g_strconcat(port == from ? "sent/" :
                                            "received/", opcode, NULL);
        g_autofree char *size = g_strconcat(name, "/bytes", NULL);

        assert_counted(f, port, name, packets);
        assert_counted(f, port, size, bytes);
    }
}

EHCA_TEST(counter, packets_and_bytes, PORTS_UP)
{
    Pair p;

    open_connection(f, &p, HCA_RC);
    FOR_SEND_WRITE_READ(op) {
        run_op(&p.a, &p.b, op, 3 * 4096 + 1);
    }
    assert_passed(f, 1, "rc-send-first", 1, BASIC + 4096);
    assert_passed(f, 1, "rc-send-middle", 2, 2 * (BASIC + 4096));
    assert_passed(f, 1, "rc-send-last", 1, BASIC + 4);
    assert_passed(f, 1, "rc-write-first", 1, BASIC + RETH + 4096);
    assert_passed(f, 1, "rc-read-request", 1, BASIC + RETH);
    assert_passed(f, 2, "rc-read-last", 1, BASIC + AETH + 4);
    assert_passed(f, 2, "rc-ack", 2, 2 * (BASIC + AETH));

    p.conn.peer.grh = true;
    connect_pair(&p);
    run_op(&p.b, &p.a, HCA_OP_SEND, 8);
    assert_passed(f, 2, "rc-send-only", 1, BASIC + GRH + 8);
}

EHCA_TEST(counter, fatal_naks, PORTS_UP)
{
    Pair p;

    open_connection(f, &p, HCA_RC);
    set_field(&p.b, HCA_QP_RESPONDER_READS, 0);
    post_op(&p.a, &p.b, HCA_OP_RDMA_READ, 1, 8);
    expect_refusal(f, &p, 1, HCA_WC_REMOTE_INVALID_REQUEST);
    assert_counted(f, 2, "sent/nak/invalid-request", 1);
    assert_counted(f, 1, "received/nak/invalid-request", 1);

    connect_pair(&p);
    p.b.out.region.rkey++;
    post_op(&p.a, &p.b, HCA_OP_RDMA_READ, 1, 8);
    assert_logged(f, "remote read");
    assert_counted(f, 2, "sent/nak/access", 1);
    assert_counted(f, 1, "received/nak/access", 1);
}

EHCA_TEST(counter, drops, PORTS_UP)
{
    Endpoint a, b;
    HcaSend wr;
    Pair p;

    open_pair(f, &a, &b);
    open_connection(f, &p, HCA_RC);
    wr = datagram(address_of(&b), 1, NULL);
    assert_dropped(f, &a, &b, &wr);
    assert_counted(f, 2, "drops/no-receive", 1);

    wr.to.grh = true;
    wr.to.dgid.id++;
    assert_dropped(f, &a, &b, &wr);
    assert_counted(f, 2, "drops/address", 1);

    wr.to = address_of(&p.b);
    assert_dropped(f, &a, &p.b, &wr);
    assert_counted(f, 2, "drops/wrong-peer", 1);

    wr.to.qpn = 0xfffffe;
    assert_dropped(f, &a, &b, &wr);
    assert_counted(f, 2, "drops/no-qp", 1);

    wr.to = address_of(&b);
    move_to(&b, HCA_QPS_ERR);
    assert_dropped(f, &a, &b, &wr);
    assert_counted(f, 2, "drops/qp-state", 1);

    set_link(f, 1, false);
    assert_dropped(f, &a, &b, &wr);
    assert_counted(f, 1, "drops/port-state", 1);
}

/* The subnet manager fills only the first entry of a P_Key table. */
EHCA_TEST_WITH(counter, key_violations, PORTS_UP, "-device ehca")
{
    HcaPortInfo info;
    Endpoint a, b;
    HcaSend wr;
    Pair p;

    open_pair(f, &a, &b);
    open_connection(f, &p, HCA_RC);
    post_recv(&b, 1, 0);
    wr = datagram(address_of(&b), 2, NULL);
    wr.to.qkey++;
    assert_dropped(f, &a, &b, &wr);

    wr.to.qkey--;
    set_field(&a, HCA_QP_PKEY_INDEX, 1);
    assert_dropped(f, &a, &b, &wr);

    set_field(&p.b, HCA_QP_PKEY_INDEX, 1);
    post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 3, 8);
    expect_local_failure(f, &p, 3, HCA_WC_RETRIES_EXCEEDED);
    assert_zero(&p.b.in, 0, 8);

    assert_ok(hca_h_query_port(f->fw, 2, &info));
    g_assert_cmpuint(info.bad_qkeys, ==, 1);
    g_assert_cmpuint(info.bad_pkeys, ==, 2 + p.conn.retries);
    assert_counted(f, 2, "drops/qkey", info.bad_qkeys);
    assert_counted(f, 2, "drops/pkey", info.bad_pkeys);
}

EHCA_TEST(counter, no_such_adapter, UNOPENED)
{
    assert_qmp_error(f, "query-ehca lists them",
                     "{'execute': 'query-ehca-counters',"
                     " 'arguments': {'adapter': 'none'}}");
}
