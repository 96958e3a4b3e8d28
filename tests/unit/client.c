/*
 * A client of the subnet administrator and the performance agents
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "client.h"

uint8_t request[IB_MAD_SIZE];

void begin_request(uint8_t class, uint8_t version, uint8_t method,
                   uint16_t attribute)
{
    static uint64_t tid;

    memset(request, 0, sizeof(request));
    stl_be_p(request, 1 << 24 | class << 16 | version << 8 | method);
    stq_be_p(request + 8, ++tid);
    stw_be_p(request + 16, attribute);
}

IbPacket request_packet(const TestAdapter *a, uint16_t lid, uint32_t qp)
{
    static const struct iovec iov = { request, sizeof(request) };
    IbPacket pkt = datagram(a->port, lid, sizeof(request));

    pkt.dest_qp = qp;
    pkt.src_qp = 1;
    pkt.qkey = 0x80010000;
    pkt.iov = &iov;
    return pkt;
}

unsigned ask_with(TestAdapter *a, const IbPacket *pkt)
{
    unsigned before = a->received;

    ib_loop_enter();
    ib_port_send(a->port, pkt);
    ib_loop_leave();
    if (a->received == before) {
        return NO_ANSWER;
    }
    g_assert_cmpuint(a->last.slid, ==, pkt->dlid);
    g_assert_cmpuint(a->last.src_qp, ==, pkt->dest_qp);
    g_assert_cmpuint(a->last.dest_qp, ==, pkt->src_qp);
    g_assert_cmphex(a->last.qkey, ==, 0x80010000);
    g_assert_true(a->payload[3] & 0x80);
    g_assert_cmpmem(a->payload + 8, 10, request + 8, 10);
    return lduw_be_p(a->payload + 4);
}

unsigned ask_sa(TestAdapter *a)
{
    IbPacket pkt = request_packet(a, a->port->sm_lid, 1);

    return ask_with(a, &pkt);
}

uint8_t *begin_sa(uint8_t method, uint16_t attribute, uint64_t mask)
{
    begin_request(3, 2, method, attribute);
    stq_be_p(request + 48, mask);
    return request + 56;
}

uint8_t *begin_member(const TestAdapter *a, uint8_t method, unsigned group,
                      uint8_t state)
{
    /* Both GIDs, P_Key and JoinState; Q_Key, TClass, SL and FlowLabel */
    uint8_t *record = begin_sa(method, 0x38, 0x10083 | (group ? 0x3044 : 0));

    stq_be_p(record, 0xff12401bffff0000);
    stq_be_p(record + 8, group ?: UINT32_MAX);
    ib_port_gid(a->port, 0, record + 16);
    stl_be_p(record + 32, 0x1234);
    stw_be_p(record + 40, 0xffff);
    record[48] = state;
    return record;
}

unsigned acknowledge_table(TestAdapter *a, uint32_t segment, uint32_t window)
{
    stl_be_p(request + 24, 0x01020100);
    stl_be_p(request + 28, segment);
    stl_be_p(request + 32, window);
    return ask_sa(a);
}

unsigned read_table(TestAdapter *a, unsigned record_size)
{
    uint32_t length, segment = 1;

    /* A long survey takes several runs of the loop. */
    if (ask_sa(a) == NO_ANSWER) {
        clock_step(SCALE_MS);
    }
    g_assert_cmpmem(a->payload + 8, 8, request + 8, 8);
    g_assert_cmphex(lduw_be_p(a->payload + 4), ==, 0);
    length = ldl_be_p(a->payload + 32);
    g_assert_cmpuint(lduw_be_p(a->payload + 44), ==,
                     length == 20 ? 0 : record_size / 8);
    while (acknowledge_table(a, segment, segment + 1) != NO_ANSWER) {
        segment++;
        g_assert_cmpuint(ldl_be_p(a->payload + 28), ==, segment);
    }
    g_assert_cmpuint((length - 20 * segment) % record_size, ==, 0);
    return (length - 20 * segment) / record_size;
}

uint16_t join_group(TestAdapter *a, unsigned group)
{
    begin_member(a, SET, group, 1);
    g_assert_cmphex(ask_sa(a), ==, 0);
    return lduw_be_p(sa_record(a) + 36);
}

unsigned receivers(TestAdapter *from, uint16_t mlid, TestAdapter **adapters,
                   unsigned count)
{
    unsigned set = 0;

    for (unsigned i = 0; i < count; i++) {
        adapters[i]->received = 0;
    }
    send_datagram(from->port, mlid);
    for (unsigned i = 0; i < count; i++) {
        g_assert_cmpuint(adapters[i]->received, <=, 1);
        set |= (adapters[i] != from && adapters[i]->received) << i;
    }
    return set;
}
