/*
 * A qtest of your own.  With qemu-ehca installed:
 *
 *   cc lost-packet.c $(pkg-config --cflags --libs ehca-qtest) && ./a.out
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <ehca-qtest.h>

EHCA_TEST(example, lost_packet_is_sent_again, PORTS_UP)
{
    int64_t fault = add_fault(f, "packet=drop,opcode=write-middle,count=1");
    Pair p;

    open_connection(f, &p, HCA_RC);
    post_op(&p.a, &p.b, HCA_OP_RDMA_WRITE, 7, 12000);
    expect_wc(&p.a.send_cq, 7, HCA_WC_OK);

    assert_arrived(&p.b.in, 12000);
    assert_counted(f, 1, "received/nak/sequence", 1);
    end_fault(f, fault, 1);
}
