/*
 * InfiniPath qtests: cables to switches and netdevs, and other senders
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "card.h"
#include "endpoint.h"
#include "link.h"
#include "../migration/sections.h"

#define BURST 100

#define WAIT_FOR(f, condition)                              \
    for (unsigned round_ = 0; !(condition); round_++) {     \
        g_assert_cmpuint(round_, <, MAX_POLL_ROUNDS);       \
        step_clock(f, 100 * SCALE_US);                      \
    }

/* The sender has far more packets than the receiver's ring holds. */
static void assert_burst_arrives(Card *from, Card *to)
{
    for (unsigned i = 0; i < BURST; i++) {
        card_send(from, DATA(i, 2048, .dlid = card_lid(to)));
    }
    WAIT_FOR(to->f, card_waiting(to, 0) >= RING_FILL);
    for (unsigned i = 0; i < BURST; i++) {
        WAIT_FOR(to->f, card_waiting(to, 0));
        g_assert_cmpuint(card_waiting(to, 0), <=, RING_FILL);
        expect_packet(to, DATA(i, 2048, .dlid = card_lid(to)));
    }
    assert_errors(to, 0);
}

CARD_TEST_WITH(fabric, switch, JOINED, "|", "")
{
    g_assert_cmpuint(card_lid(c), !=, card_lid(c + 1));
    assert_burst_arrives(c, c + 1);
    assert_burst_arrives(c + 1, c);

    /* A data packet makes an armed port active. */
    card_command(c, DO_ARM);
    card_send(c + 1, DATA(1, 8, .dlid = card_lid(c)));
    assert_register(c, IBC_STATUS, ACTIVE);
    assert_waiting(c, 1);
}

CARD_TEST_WITH(fabric, above_the_mtu, JOINED, "|", "")
{
    c->ibc = MAX_DWORDS(31);
    card_command(c, 0);
    card_send(c + 1, DATA(1, 101, .dlid = card_lid(c)));
    assert_errors(c, E_RCV_LONG);
    assert_waiting(c, 0);
}

/* An opaque packet keeps its ICRC, so the receiver notices the change. */
CARD_TEST_WITH(fabric, corrupt_on_the_wire, JOINED, "|", "")
{
    card_add_fault(c, "packet=corrupt");
    card_send(c, &(Packet) { .opcode = 0xc3, .dlid = card_lid(c + 1),
                             .length = 2048 });
    expect_flags(c + 1, RHF_ICRC);
    assert_errors(c + 1, E_ICRC);
}

/* 4096 bytes take 4 us on 4X SDR, and then 1 to 3 us to arrive. */
CARD_TEST_WITH(fabric, timing, JOINED, "timing=link|", "")
{
    const Packet *p = DATA(1, 4096, .dlid = card_lid(c + 1));

    card_send(c, p);
    step_clock(f, 5 * SCALE_US);
    assert_waiting(c + 1, 0);
    step_clock(f, 2200);
    expect_packet(c + 1, p);
    assert_burst_arrives(c, c + 1);
}

CARD_PLAIN_TEST(fabric, capture)
{
    enum { FILE_HEADER = 24, RECORD_HEADER = 32, CRCS = 6 };
    g_autofree char *path = temp_file();
    g_autofree char *card = g_strconcat("switch=sw,capture=", path, NULL);
    Fixture *f = machine_start(
        card_options(card, "-device ib-switch,id=sw,managed=off"));
    g_autoptr(GBytes) file = NULL;
    uint8_t bytes[MAX_PACKET];
    size_t size = packet_build(SMP(1), bytes) - 8;
    Card c;

    card_map(&c, f, 0);
    card_probe(&c, SMALL_RING);
    step_clock(f, TRAINING_NS);
    card_send(&c, SMP(1));
    machine_stop(f);
    file = read_file(path);
    unlink(path);
    g_assert_cmpuint(g_bytes_get_size(file), ==,
                     FILE_HEADER + RECORD_HEADER + size + CRCS);
    g_assert_cmpmem(g_bytes_get_data(file, NULL) + FILE_HEADER + RECORD_HEADER,
                    size, bytes + 8, size);
}

static void use_netdev(Fixture *f, Card *cards)
{
    WAIT_FOR(f, card_get(cards, IBC_STATUS) == INIT &&
                card_get(cards + 1, IBC_STATUS) == INIT);
    for (Card *c = cards; c < cards + 2; c++) {
        card_command(c, DO_ARM);
        card_command(c, DO_ACTIVATE);
        card_calm(c);
        c->port_info[17] = 1 + c->index;
    }
    assert_burst_arrives(cards, cards + 1);
    assert_burst_arrives(cards + 1, cards);

    /* The far end sees a link go down that the driver has disabled. */
    card_command(cards, DO_DISABLE);
    WAIT_FOR(f, card_get(cards + 1, IBC_STATUS) == POLLING);
    card_command(cards, DO_POLL);
    WAIT_FOR(f, card_get(cards + 1, IBC_STATUS) == INIT);
}

/* Both ends of the socket are in one QEMU. */
CARD_PLAIN_TEST(fabric, netdev)
{
    g_autofree char *options = NULL;
    int fds[2];

    g_assert_no_errno(socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
    options = g_strdup_printf("-netdev stream,id=a,addr.type=fd,addr.str=%d "
                              "-netdev stream,id=b,addr.type=fd,addr.str=%d",
                              fds[0], fds[1]);
    run_card_test(&(CardTest) { PROBED, "netdev=a|netdev=b,link-crc=on",
                                options, use_netdev });
    close(fds[0]);
    close(fds[1]);
}

static void use_ehca(Fixture *f, Card *c)
{
    Packet p = { .opcode = 0x64, .slid = card_lid(c), .extension = 8,
                 .length = 4096 };
    HcaAddress to;
    Endpoint end;
    Arrival in;
    HcaSend wr;
    HcaSge sge;

    attach_adapter(f, f->hca, 0, PORTS_UP);
    cards_join(c, 1);
    open_endpoint(f->hca, &end, 1, &(HcaQpAttr) { .send_wrs = BURST });
    to = address_of(&end);
    p.dlid = to.lid;
    p.qp = to.qpn;
    post_recv(&end, 1, 4096);
    card_send(c, &p);
    expect_wc(&end.recv_cq, 1, HCA_WC_OK);
    assert_received(&end, 4096);

    to.lid = card_lid(c);
    for (unsigned i = 0; i < BURST; i++) {
        sge = hca_sge(&end.out, i, 4096);
        wr = datagram(to, i, &sge);
        wr.flags = 0;
        hca_post_send(&end.qp, &wr);
    }
    assert_waiting(c, RING_FILL);
    for (unsigned i = 0; i < BURST; i++) {
        uint8_t expected[MAX_PACKET];
        size_t size = packet_build(DATA(i, 4096), expected);

        card_take(c, 0, &in);
        g_assert_cmphex(in.flags, ==, 0);
        g_assert_cmpmem(in.payload, 4096, expected + size - 4096, 4096);
    }
    assert_errors(c, 0);
}

CARD_PLAIN_TEST(fabric, ehca)
{
    if (!skip_unless_pseries()) {
        run_card_test(&(CardTest) { JOINED, "", "-device ehca", use_ehca });
    }
}
