/*
 * eHCA qtests: the link protocol, with the test as the peer on a socket pair
 *
 * The frames are written from docs/specs/link-protocol.rst.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "qemu/timer.h"
#include "endpoint.h"
#include "link-peer.h"

/* Check that responses @first to @end - 1 have come, and no others. */
static void expect_answers(Peer *p, unsigned first, unsigned end)
{
    size_t size;

    while ((size = peer_get(p))) {
        g_assert_cmpuint(p->frame[5], ==, DATA);
        g_assert_cmpuint(ldl_be_p(p->frame + 16), ==, first);
        for (size_t at = DATA_SIZE; at < size; at += 4 + SMP_SIZE) {
            g_assert_cmphex(p->frame[at + 4 + 28 + 3], ==, 0x81);
            g_assert_cmpuint(ldq_be_p(p->frame + at + 4 + 28 + 8), ==, first);
            first++;
        }
    }
    g_assert_cmpuint(first, ==, end);
}

static void train(Peer *p)
{
    p->echo = p->smps_sent = 0;
    peer_begin_hello(p);
    peer_put(p, HELLO_SIZE, true);
    g_assert_true(link_is(p->f, "down"));
    while (peer_get(p)) {
        g_assert_cmpmem(p->frame, 6, "IBLK\1\1", 6);
        p->echo = ldl_be_p(p->frame + 8);
    }
    g_assert_cmpuint(ldl_be_p(p->frame + 12), ==, SESSION);
    g_assert_cmpuint(ldq_be_p(p->frame + 16), ==, 0x500);
    g_assert_cmpmem(p->frame + 24, 12, "\1\2\3\3\5\0\0\2\0\10\0\60", 12);

    /* QEMU must accept a longer hello, as a later version may send. */
    peer_begin_hello(p);
    peer_put(p, HELLO_SIZE + 20, true);
    g_assert_true(link_is(p->f, "up"));
}

static void with_peer(const void *test)
{
    g_autofree Peer *p = peer_start("");

    train(p);
    ((void (*)(Peer *))test)(p);
    peer_stop(p);
}

#define PEER_TEST(name)                 \
    static void name(Peer *p);          \
    LINK_TEST(name, with_peer, name)    \
    static void name(Peer *p)

PEER_TEST(training)
{
    g_assert_cmpuint(link_number(p->f, "peer-guid"), ==, 99);
    g_assert_cmpuint(link_number(p->f, "peer-port"), ==, 7);
    g_assert_cmpuint(link_number(p->f, "credits"), ==, 10);

    /* The peer keeps its session number, but has forgotten QEMU's. */
    train(p);
    g_assert_cmpuint(link_number(p->f, "link-downs"), ==, 1);
}

PEER_TEST(credits)
{
    peer_put(p, peer_begin_data(p, 7, SMP_WINDOW), true);
    expect_answers(p, 0, 2);
    g_assert_cmpuint(link_number(p->f, "queued"), ==, 5);
    peer_put(p, peer_begin_data(p, 0, 3), true);
    expect_answers(p, 2, 3);
    peer_put(p, peer_begin_data(p, 0, 5), true);
    expect_answers(p, 3, 5);
    g_assert_cmpuint(ldl_be_p(p->frame + 20), ==, 7 + 8);

    peer_put(p, peer_begin_data(p, 9, 5), true);
    g_assert_true(link_is(p->f, "down"));
}

PEER_TEST(stopped)
{
    qtest_qmp_assert_success(p->f->qts, "{'execute': 'stop'}");
    peer_put(p, peer_begin_data(p, 1, SMP_WINDOW), false);
    peer_put(p, peer_begin_data(p, 1, SMP_WINDOW), false);
    g_assert_true(link_is(p->f, "up"));
    expect_answers(p, 0, 0);
    qtest_qmp_assert_success(p->f->qts, "{'execute': 'cont'}");
    peer_wait_for_frames(p, 4);
    expect_answers(p, 0, 2);
}

PEER_TEST(silence)
{
    unsigned probes = 0;

    step_clock(p->f, 600 * NANOSECONDS_PER_SECOND);
    while (peer_get(p)) {
        g_assert_cmpuint(lduw_be_p(p->frame + 6), ==, 1);
        probes++;
    }
    g_assert_cmpuint(probes, ==, 10);
    g_assert_true(link_is(p->f, "up"));
}

PEER_TEST(hang_up)
{
    shutdown(p->fd, SHUT_RDWR);
    qtest_qmp_eventwait(p->f->qts, "NETDEV_STREAM_DISCONNECTED");
    step_clock(p->f, 100 * SCALE_MS);
    g_assert_true(link_is(p->f, "disconnected"));
    g_assert_cmpuint(link_number(p->f, "link-downs"), ==, 1);
}

PEER_TEST(junk)
{
    /* QEMU's own RARP, which follows every migration */
    qtest_qmp_assert_success(p->f->qts, "{'execute': 'announce-self',"
        " 'arguments': {'initial': 1, 'max': 1, 'rounds': 1, 'step': 1}}");
    g_assert_cmpuint(peer_get(p), ==, 60);
    peer_put(p, 60, true);
    peer_put(p, sizeof(p->frame), true);
    peer_begin(p, 77);
    peer_put(p, 100, true);
    peer_begin_hello(p);
    peer_put(p, HELLO_SIZE - 1, true);
    peer_put(p, 3, true);
    peer_put(p, peer_begin_data(p, 1, SMP_WINDOW) - 1, true);
    g_assert_cmpuint(link_number(p->f, "junk-frames"), ==, 6);

    /* A record type of a later version, and a malformed packet */
    p->smps_sent = 0;
    peer_begin_data(p, 0, SMP_WINDOW);
    memcpy(p->frame + DATA_SIZE, "\7\7\0\1x" "\0\1\0\2\xf0y", 11);
    peer_put(p, DATA_SIZE + 11, true);
    g_assert_cmpuint(link_number(p->f, "bad-packets"), ==, 1);

    p->smps_sent = 1;
    peer_put(p, peer_begin_data(p, 1, SMP_WINDOW), true);
    g_assert_cmpuint(peer_get(p), ==, DATA_SIZE + 4 + SMP_SIZE);
    g_assert_cmpuint(link_number(p->f, "junk-frames"), ==, 6);
    g_assert_cmpuint(link_number(p->f, "link-downs"), ==, 0);
}

PEER_TEST(version)
{
    peer_begin_hello(p);
    p->frame[4] = 2;
    peer_put(p, 6, true);
    g_assert_true(link_is(p->f, "wrong-version"));
    g_assert_cmpuint(link_number(p->f, "peer-version"), ==, 2);
    g_assert_cmpuint(peer_get(p), ==, HELLO_SIZE);
    train(p);
}

/* As a subnet manager would, set an attribute to the @size bytes at @data. */
static void set_attribute(Peer *p, uint16_t attribute, const void *data,
                          size_t size)
{
    uint8_t *mad = p->frame + DATA_SIZE + 4 + 28;
    size_t frame_size = peer_begin_data(p, 1, p->smps_sent + SMP_WINDOW);

    mad[3] = 2;
    stw_be_p(mad + 16, attribute);
    memcpy(mad + 64, data, size);
    peer_put(p, frame_size, true);
    g_assert_cmpuint(peer_get(p), >, DATA_SIZE);
    g_assert_cmphex(lduw_be_p(mad + 4), ==, 0x8000);
}

static void set_port(Peer *p, uint16_t lid, uint16_t sm_lid, uint8_t state,
                     bool reregister)
{
    uint8_t info[64] = {
        [8] = 0xfe, 0x80, [32] = state, [36] = 0x30, [51] = reregister << 7,
    };

    stl_be_p(info + 16, lid << 16 | sm_lid);
    set_attribute(p, 0x15, info, sizeof(info));
}

static HcaPortInfo expect_change(Fixture *f, uint8_t code)
{
    HcaEvent event = expect_event(f, &f->hca->neq);
    HcaPortInfo info;

    g_assert_cmphex(event.code, ==, code);
    g_assert_cmpuint(event.port, ==, 1);
    assert_ok(hca_h_reset_events(f->fw, f->hca->neq.handle));
    assert_ok(hca_h_query_port(f->fw, 1, &info));
    return info;
}

/* The manager gives the port the four LIDs from 8 on. */
PEER_TEST(lmc)
{
    uint8_t info[64] = { [8] = 0xfe, 0x80, [17] = 8, [19] = 1, [34] = 2,
                         [36] = 0x30 };
    Fixture *f = p->f;
    HcaCompletion wc;
    Endpoint end;
    HcaSend wr;
    HcaSge sge;

    for (info[32] = HCA_PORT_ARMED; info[32] <= HCA_PORT_ACTIVE; info[32]++) {
        set_attribute(p, 0x15, info, sizeof(info));
    }
    attach_adapter(f, f->hca, 0, PORTS_UP);
    open_endpoint(f->hca, &end, 1, NULL);
    sge = hca_sge(&end.out, 0, 10);
    wr = datagram(address_of(&end), 1, &sge);
    /* Path bits beyond the LMC do not count. */
    wr.to.path_bits = 0x71;
    for (wr.to.lid = 8; wr.to.lid < 12; wr.to.lid++) {
        post_recv(&end, 2, 10);
        hca_post_send(&end.qp, &wr);
        wc = expect_wc(&end.recv_cq, 2, HCA_WC_OK);
        g_assert_cmpuint(wc.dlid, ==, wr.to.lid - 8);
        g_assert_cmpuint(wc.src_lid, ==, 9);
    }
    post_recv(&end, 3, 10);
    hca_post_send(&end.qp, &wr);
    assert_no_wc_yet(&end.recv_cq);
}

PEER_TEST(manager_changes)
{
    Fixture *f = p->f;

    set_port(p, 5, 1, HCA_PORT_ARMED, false);
    set_port(p, 5, 1, HCA_PORT_ACTIVE, false);
    attach_adapter(f, f->hca, 0, PORTS_UP);
    while (peer_get(p)) {
        /* Discard the link's keep-alive frames. */
    }

    set_port(p, 5, 1, 0, false);
    assert_no_event(f, &f->hca->neq);
    set_port(p, 6, 1, 0, false);
    g_assert_cmpuint(expect_change(f, HCA_EV_PORT_CONFIG).lid, ==, 6);
    set_port(p, 6, 9, 0, false);
    g_assert_cmpuint(expect_change(f, HCA_EV_PORT_CONFIG).sm_lid, ==, 9);
    set_attribute(p, 0x16, "\xff\xff\x80\x07", 4);
    g_assert_cmphex(expect_change(f, HCA_EV_PORT_CONFIG).pkey[1], ==, 0x8007);
    set_port(p, 6, 9, 0, true);
    expect_change(f, 0x34);
}
