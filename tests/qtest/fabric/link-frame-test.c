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
#include "link.h"

#define SESSION     0x1234
#define HELLO       1
#define DATA        2
#define HELLO_SIZE  36
#define DATA_SIZE   32
#define SMP_SIZE    290
#define SMP_WINDOW  2

typedef struct Peer {
    Fixture *f;
    int fd;
    uint32_t echo;
    uint32_t smps_sent;
    uint8_t frame[65536];
} Peer;

static QDict *query_link(Fixture *f)
{
    g_autoptr(QDict) reply = qtest_qmp(f->qts, "{'execute': 'query-ib-links'}");

    return qobject_to(QDict, qlist_pop(qdict_get_qlist(reply, "return")));
}

uint64_t link_number(Fixture *f, const char *name)
{
    g_autoptr(QDict) link = query_link(f);

    return member_u64(link, name);
}

bool link_is(Fixture *f, const char *state)
{
    g_autoptr(QDict) link = query_link(f);

    return g_str_equal(qdict_get_str(link, "state"), state);
}

static void wait_for_frames(Peer *p, uint64_t count)
{
    for (int i = 0; link_number(p->f, "frames-received") < count; i++) {
        g_assert_cmpint(i, <, MAX_POLL_ROUNDS);
    }
}

/* Send p->frame.  With @wait, return only when QEMU has processed it. */
static void put(Peer *p, size_t size, bool wait)
{
    uint64_t before = link_number(p->f, "frames-received");
    uint32_t length = cpu_to_be32(size);

    g_assert_cmpint(qemu_write_full(p->fd, &length, 4), ==, 4);
    g_assert_cmpint(qemu_write_full(p->fd, p->frame, size), ==, size);
    if (wait) {
        wait_for_frames(p, before + 1);
    }
}

/* Receive a frame into p->frame; returns its size, or 0 if none is waiting. */
static size_t get(Peer *p)
{
    uint32_t length;

    if (recv(p->fd, &length, 4, MSG_DONTWAIT) != 4) {
        return 0;
    }
    length = be32_to_cpu(length);
    g_assert_cmpuint(length, <=, sizeof(p->frame));
    g_assert_cmpint(recv(p->fd, p->frame, length, MSG_WAITALL), ==, length);
    return length;
}

static void begin(Peer *p, uint8_t type)
{
    memset(p->frame, 0, sizeof(p->frame));
    memcpy(p->frame, "IBLK\1", 5);
    p->frame[5] = type;
    stl_be_p(p->frame + 8, SESSION);
    stl_be_p(p->frame + 12, p->echo);
}

/* Build the hello of port 7 of node 99: 1X or 4X, SDR, MTU 1024. */
static void begin_hello(Peer *p)
{
    begin(p, HELLO);
    stq_be_p(p->frame + 16, 99);
    memcpy(p->frame + 24, "\7\2\3\1\3", 5);
    stw_be_p(p->frame + 32, SMP_WINDOW);
    stw_be_p(p->frame + 34, 10);
}

/* Build a data frame with @count NodeInfo requests; returns its size. */
static size_t begin_data(Peer *p, unsigned count, uint32_t limit)
{
    uint8_t *record = p->frame + DATA_SIZE;

    begin(p, DATA);
    stl_be_p(p->frame + 16, p->smps_sent);
    stl_be_p(p->frame + 20, limit);
    for (; count--; record += 4 + SMP_SIZE) {
        uint8_t *mad = record + 4 + 28;

        stl_be_p(record, 1 << 16 | SMP_SIZE);
        stq_be_p(record + 4, 0xf002ffff0048ffff);
        stl_be_p(record + 12, 0x6400ffff);
        stq_be_p(mad, 0x0181010100000101);
        stq_be_p(mad + 8, p->smps_sent++);
        stw_be_p(mad + 16, 0x11);
        stl_be_p(mad + 32, 0xffffffff);
    }
    return record - p->frame;
}

/* Check that responses @first to @end - 1 have come, and no others. */
static void expect_answers(Peer *p, unsigned first, unsigned end)
{
    size_t size;

    while ((size = get(p))) {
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
    begin_hello(p);
    put(p, HELLO_SIZE, true);
    g_assert_true(link_is(p->f, "down"));
    while (get(p)) {
        g_assert_cmpmem(p->frame, 6, "IBLK\1\1", 6);
        p->echo = ldl_be_p(p->frame + 8);
    }
    g_assert_cmpuint(ldl_be_p(p->frame + 12), ==, SESSION);
    g_assert_cmpuint(ldq_be_p(p->frame + 16), ==, 0x500);
    g_assert_cmpmem(p->frame + 24, 12, "\1\2\3\3\5\0\0\0\0\10\0\60", 12);

    /* QEMU must accept a longer hello, as a later version may send. */
    begin_hello(p);
    put(p, HELLO_SIZE + 20, true);
    g_assert_true(link_is(p->f, "up"));
}

static void with_peer(const void *test)
{
    g_autofree Peer *p = g_new0(Peer, 1);
    g_autofree char *devices = NULL;
    int fds[2];

    g_assert_cmpint(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), ==, 0);
    qemu_set_cloexec(fds[0]);
    devices = g_strdup_printf("-netdev stream,id=n,addr.type=fd,addr.str=%d "
                              "-device ehca,guid=0x500,netdev=n,sm=off",
                              fds[1]);
    p->f = machine_start(devices);
    p->fd = fds[0];
    close(fds[1]);
    train(p);
    ((void (*)(Peer *))test)(p);
    machine_stop(p->f);
    close(p->fd);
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
    put(p, begin_data(p, 7, SMP_WINDOW), true);
    expect_answers(p, 0, 2);
    g_assert_cmpuint(link_number(p->f, "queued"), ==, 5);
    put(p, begin_data(p, 0, 3), true);
    expect_answers(p, 2, 3);
    put(p, begin_data(p, 0, 5), true);
    expect_answers(p, 3, 5);
    g_assert_cmpuint(ldl_be_p(p->frame + 20), ==, 7 + 8);

    put(p, begin_data(p, 9, 5), true);
    g_assert_true(link_is(p->f, "down"));
}

PEER_TEST(stopped)
{
    qtest_qmp_assert_success(p->f->qts, "{'execute': 'stop'}");
    put(p, begin_data(p, 1, SMP_WINDOW), false);
    put(p, begin_data(p, 1, SMP_WINDOW), false);
    g_assert_true(link_is(p->f, "up"));
    expect_answers(p, 0, 0);
    qtest_qmp_assert_success(p->f->qts, "{'execute': 'cont'}");
    wait_for_frames(p, 4);
    expect_answers(p, 0, 2);
}

PEER_TEST(silence)
{
    unsigned probes = 0;

    step_clock(p->f, 600 * NANOSECONDS_PER_SECOND);
    while (get(p)) {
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
    g_assert_cmpuint(get(p), ==, 60);
    put(p, 60, true);
    put(p, sizeof(p->frame), true);
    begin(p, 77);
    put(p, 100, true);
    begin_hello(p);
    put(p, HELLO_SIZE - 1, true);
    put(p, 3, true);
    put(p, begin_data(p, 1, SMP_WINDOW) - 1, true);
    g_assert_cmpuint(link_number(p->f, "junk-frames"), ==, 6);

    /* A record type of a later version, and a malformed packet */
    p->smps_sent = 0;
    begin_data(p, 0, SMP_WINDOW);
    memcpy(p->frame + DATA_SIZE, "\7\7\0\1x" "\0\1\0\2\xf0y", 11);
    put(p, DATA_SIZE + 11, true);
    g_assert_cmpuint(link_number(p->f, "bad-packets"), ==, 1);

    p->smps_sent = 1;
    put(p, begin_data(p, 1, SMP_WINDOW), true);
    g_assert_cmpuint(get(p), ==, DATA_SIZE + 4 + SMP_SIZE);
    g_assert_cmpuint(link_number(p->f, "junk-frames"), ==, 6);
    g_assert_cmpuint(link_number(p->f, "link-downs"), ==, 0);
}

PEER_TEST(version)
{
    begin_hello(p);
    p->frame[4] = 2;
    put(p, 6, true);
    g_assert_true(link_is(p->f, "wrong-version"));
    g_assert_cmpuint(link_number(p->f, "peer-version"), ==, 2);
    g_assert_cmpuint(get(p), ==, HELLO_SIZE);
    train(p);
}

/* As a subnet manager would, set an attribute to the @size bytes at @data. */
static void set_attribute(Peer *p, uint16_t attribute, const void *data,
                          size_t size)
{
    uint8_t *mad = p->frame + DATA_SIZE + 4 + 28;
    size_t frame_size = begin_data(p, 1, p->smps_sent + SMP_WINDOW);

    mad[3] = 2;
    stw_be_p(mad + 16, attribute);
    memcpy(mad + 64, data, size);
    put(p, frame_size, true);
    g_assert_cmpuint(get(p), >, DATA_SIZE);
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
    while (get(p)) {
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
