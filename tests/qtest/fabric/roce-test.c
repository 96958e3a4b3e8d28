/*
 * eHCA qtests: the ib-roce device, with the test as the Ethernet
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qemu/bswap.h"
#include "qemu/sockets.h"
#include "qemu/timer.h"
#include "qobject/qdict.h"
#include "connection.h"
#include "link.h"

#define SECOND NANOSECONDS_PER_SECOND

/* Offsets in a frame */
enum {
    TYPE = 12, IP = 14, IP_CLASS = 15, IP_LENGTH = 16, IP_FRAGMENT = 20,
    IP_HOPS = 22, IP_CARRIES = 23, IP_SUM = 24, IP_FROM = 26, IP_TO = 30,
    UDP_PORT = 36, UDP_LENGTH = 38, UDP_SUM = 40,
    BTH = 42, BTH_PKEY = 44, BTH_QP = 46, BTH_PSN = 50, DETH = 54, DATA = 62,
    ARP_OPERATION = 20, ARP_FROM = 22, ARP_TO = 32,
};

#define BASE 0x0a4e0000
#define PEER (BASE + 200)
#define PEER_QP 0x11
#define PEER_MAC "\x52\x54\x00\x00\x00\xc8"
#define GATEWAY_MAC "\x02\x1c\x0a\x4e\x00\x00"
#define EVERYONE "\xff\xff\xff\xff\xff\xff"

typedef struct Frame {
    size_t size;
    uint8_t data[5000];
} Frame;

typedef struct Rig {
    Fixture *f;
    char *path, *devices;
    int server, fd;
    Endpoint ud;
    uint32_t ip;                /* of the adapter's port */
    HcaAddress peer;
} Rig;

#define ROCE_TEST(name, properties)                                     \
    static void name(Rig *r);                                           \
    static void __attribute__((constructor)) add_##name(void)           \
    {                                                                   \
        static const Test test = { name, properties };                  \
                                                                        \
        add_plain_test("roce/" #name, run_test, &test);                 \
    }                                                                   \
    static void name(Rig *r)

typedef struct Test {
    void (*run)(Rig *r);
    const char *properties;
} Test;

static int64_t property(Rig *r, const char *name)
{
    g_autoptr(QDict) reply = qtest_qmp(r->f->qts,
        "{'execute': 'qom-get', 'arguments': {'path': 'gw', 'property': %s}}",
        name);

    return qdict_get_int(reply, "return");
}

static void let_run(Rig *r, unsigned round)
{
    g_assert_cmpuint(round, <, MAX_POLL_ROUNDS);
    g_usleep(round < 20 ? 0 : 1000);
    step_clock(r->f, SCALE_US);
}

static void await_drops(Rig *r, const char *cause, int64_t count)
{
    g_autofree char *name = g_strconcat("dropped-", cause, NULL);

    for (unsigned round = 0; property(r, name) < count; round++) {
        let_run(r, round);
    }
    g_assert_cmpint(property(r, name), ==, count);
}

static void put(Rig *r, const Frame *frame)
{
    uint8_t data[4 + sizeof(frame->data)];

    stl_be_p(data, frame->size);
    memcpy(data + 4, frame->data, frame->size);
    g_assert_cmpint(qemu_send_full(r->fd, data, 4 + frame->size), ==,
                    4 + frame->size);
}

/*
 * Send a frame that the gateway drops.  Once the drop is counted, all earlier
 * frames have been received too.
 */
static void catch_up(Rig *r)
{
    int64_t before = property(r, "dropped-protocol");

    put(r, &(Frame) { 60 });
    for (unsigned round = 0; property(r, "dropped-protocol") == before;
         round++) {
        g_assert_cmpuint(round, <, MAX_POLL_ROUNDS);
        g_usleep(1000);
    }
}

static Frame get(Rig *r)
{
    GPollFD poll = { r->fd, G_IO_IN };
    uint8_t size[4];
    Frame frame;

    /* QEMU announces a NIC with RARP after a migration. */
    do {
        for (unsigned round = 0; g_poll(&poll, 1, 0) < 1; round++) {
            let_run(r, round);
        }
        g_assert_cmpint(recv(r->fd, size, 4, MSG_WAITALL), ==, 4);
        frame.size = ldl_be_p(size);
        g_assert_cmpuint(frame.size, <=, sizeof(frame.data));
        g_assert_cmpint(recv(r->fd, frame.data, frame.size, MSG_WAITALL), ==,
                        frame.size);
    } while (lduw_be_p(frame.data + TYPE) == 0x8035);
    return frame;
}

static void plug(Rig *r)
{
    close(r->fd);
    r->fd = accept(r->server, NULL, NULL);
    g_assert_cmpint(r->fd, >=, 0);
    catch_up(r);
}

static void run_test(const void *data)
{
    const Test *test = data;
    Rig r = { .path = temp_file(), .fd = -1 };

    r.server = unix_listen(r.path, &error_abort);
    r.devices = g_strdup_printf(
        "-device ehca,ports=1 -netdev stream,id=n,addr.type=unix,addr.path=%s"
        " -device ib-roce,id=gw,netdev=n%s", r.path, test->properties);
    r.f = machine_start(r.devices);
    plug(&r);
    attach_adapter(r.f, r.f->hca, 0, PORTS_UP);
    settle(r.f);
    open_endpoint(r.f->hca, &r.ud, 1,
                  &(HcaQpAttr) { .send_wrs = 500, .recv_wrs = 500 });
    r.peer = address_of(&r.ud);
    r.ip = BASE + r.peer.lid;
    r.peer.lid = property(&r, "lid");
    r.peer.qpn = PEER_QP;
    r.peer.grh = true;
    r.peer.dgid = (HcaGid) { 0, 0xffffULL << 32 | PEER };
    r.peer.traffic_class = 0x28;
    r.peer.hop_limit = 9;

    test->run(&r);

    machine_stop(r.f);
    close(r.fd);
    close(r.server);
    unlink(r.path);
    g_free(r.path);
    g_free(r.devices);
}

static Frame arp(unsigned operation, const char *to, const char *from_mac,
                 uint32_t from_ip, const char *to_mac, uint32_t to_ip)
{
    Frame frame = { 60 };

    memcpy(frame.data, to, 6);
    memcpy(frame.data + 6, from_mac, 6);
    memcpy(frame.data + TYPE, "\x08\x06\x00\x01\x08\x00\x06\x04", 8);
    stw_be_p(frame.data + ARP_OPERATION, operation);
    memcpy(frame.data + ARP_FROM, from_mac, 6);
    stl_be_p(frame.data + ARP_FROM + 6, from_ip);
    memcpy(frame.data + ARP_TO, to_mac, 6);
    stl_be_p(frame.data + ARP_TO + 6, to_ip);
    return frame;
}

static void expect_frame(Rig *r, Frame expected)
{
    Frame got = get(r);

    g_assert_cmpmem(got.data, got.size, expected.data, expected.size);
}

static void expect_arp_request(Rig *r, uint32_t ip)
{
    expect_frame(r, arp(1, EVERYONE, GATEWAY_MAC, r->ip, "\0\0\0\0\0", ip));
}

static void send_arp_reply(Rig *r)
{
    Frame frame = arp(2, GATEWAY_MAC, PEER_MAC, PEER, GATEWAY_MAC, r->ip);

    put(r, &frame);
}

static void send_arp_request(Rig *r, uint32_t from, uint32_t ip)
{
    Frame frame = arp(1, EVERYONE, PEER_MAC, from, "\0\0\0\0\0", ip);

    put(r, &frame);
}

/*
 * Ask ARP for the adapter's address.  The reply also proves that no other frame
 * was queued.
 */
static void exchange_arp(Rig *r, uint32_t from)
{
    send_arp_request(r, from, r->ip);
    expect_frame(r, arp(2, PEER_MAC, GATEWAY_MAC, r->ip, PEER_MAC, from));
}

static uint32_t crc_of(const uint8_t *data, size_t size)
{
    uint32_t crc = UINT32_MAX;

    for (size_t bit = 0; bit < 8 * size; bit++) {
        crc = crc >> 1 ^ ((crc ^ data[bit / 8] >> bit % 8) & 1) * 0xedb88320;
    }
    return ~crc;
}

/* Put in the IP checksum and the ICRC. */
static void set_checksums(Frame *frame)
{
    static const uint8_t variant[] = {
        IP_CLASS, IP_HOPS, IP_SUM, IP_SUM + 1, UDP_SUM, UDP_SUM + 1, BTH_QP,
    };
    Frame masked = *frame;
    uint32_t sum = 0;

    stw_be_p(frame->data + IP_SUM, 0);
    for (unsigned at = IP; at < IP + 20; at += 2) {
        sum += lduw_be_p(frame->data + at);
    }
    stw_be_p(frame->data + IP_SUM, ~(sum % 0xffff));
    memset(masked.data + IP - 8, 0xff, 8);
    for (unsigned i = 0; i < ARRAY_SIZE(variant); i++) {
        masked.data[variant[i]] = 0xff;
    }
    stl_le_p(frame->data + frame->size - 4,
             crc_of(masked.data + IP - 8, frame->size - IP + 8 - 4));
}

/* A RoCEv2 UD frame with @length bytes of the pattern, in either direction */
static Frame roce(Rig *r, bool inward, uint32_t length, uint32_t psn)
{
    Frame frame = { DATA + ROUND_UP(length, 4) + 4 };
    uint8_t *data = frame.data;

    memcpy(data, inward ? GATEWAY_MAC PEER_MAC : PEER_MAC GATEWAY_MAC, 12);
    memcpy(data + TYPE, "\x08\x00\x45\x28\0\0\0\0\x40\x00\x09\x11", 12);
    stw_be_p(data + IP_LENGTH, frame.size - IP);
    stl_be_p(data + IP_FROM, inward ? PEER : r->ip);
    stl_be_p(data + IP_TO, inward ? r->ip : PEER);
    stw_be_p(data + UDP_PORT - 2, 0xc000 | PEER_QP);
    stw_be_p(data + UDP_PORT, 4791);
    stw_be_p(data + UDP_LENGTH, frame.size - IP - 20);
    stl_be_p(data + BTH, 0x64c0ffff | (-length & 3) << 20);
    stl_be_p(data + BTH_QP, inward ? r->ud.qp.qpn : PEER_QP);
    stl_be_p(data + BTH_PSN, psn);
    stl_be_p(data + DETH, TEST_QKEY);
    stl_be_p(data + DETH + 4, inward ? PEER_QP : r->ud.qp.qpn);
    hca_mr_read(&r->ud.out, 0, data + DATA, MIN(length, 4096));
    set_checksums(&frame);
    return frame;
}

static void send_to(Rig *r, HcaAddress to, uint32_t length, unsigned count)
{
    HcaSge sge = hca_sge(&r->ud.out, 0, length);
    HcaSend wr = datagram(to, 0, &sge);

    wr.flags = 0;
    for (unsigned i = 0; i < count; i++) {
        hca_write_send(&r->ud.qp, &wr);
    }
    hca_ring_send(&r->ud.qp, count);
}

static HcaCompletion await_receive(Rig *r)
{
    HcaCompletion wc;

    for (unsigned round = 0; !hca_poll_cq(&r->ud.recv_cq, &wc); round++) {
        let_run(r, round);
    }
    g_assert_cmphex(wc.status, ==, HCA_WC_OK);
    return wc;
}

static void expect_datagram(Rig *r, uint32_t length)
{
    HcaCompletion wc = await_receive(r);
    uint8_t grh[HCA_GRH_SIZE], expected[] = {
        0x62, 0x80, 0, 0, 0, 0, 0x1b, 9, [HCA_GRH_SIZE - 1] = 0,
    };

    g_assert_cmpuint(wc.length, ==, HCA_GRH_SIZE + length);
    g_assert_cmpuint(wc.src_lid, ==, r->peer.lid);
    g_assert_cmpuint(wc.src_qpn, ==, PEER_QP);
    g_assert_true(wc.flags & HCA_WC_GRH);
    stw_be_p(expected + 4, 24 + ROUND_UP(length, 4));
    hca_store_gid(expected + 8, r->peer.dgid);
    hca_store_gid(expected + 24, hca_port(r->f->hca, 1)->info.gid);
    hca_mr_read(&r->ud.in, 0, grh, sizeof(grh));
    g_assert_cmpmem(grh, sizeof(grh), expected, sizeof(expected));
    assert_pattern(&r->ud.in, HCA_GRH_SIZE, 0, length);
}

ROCE_TEST(both_ways, "")
{
    static const uint32_t lengths[] = { 1, 2, 100, 4096 };

    for (unsigned i = 0; i < ARRAY_SIZE(lengths); i++) {
        Frame frame = roce(r, true, lengths[i], 0);

        post_recv(&r->ud, i, lengths[i]);
        put(r, &frame);
        expect_datagram(r, lengths[i]);

        send_to(r, r->peer, lengths[i], 1);
        if (!i) {
            expect_arp_request(r, PEER);
            send_arp_reply(r);
        }
        expect_frame(r, roce(r, false, lengths[i], i));
    }
}

ROCE_TEST(arp_is_answered_for_its_lids, ",lids=10")
{
    send_arp_request(r, PEER, BASE);
    send_arp_request(r, PEER, BASE + 11);
    send_arp_request(r, BASE + 10, r->ip);
    send_arp_request(r, PEER, BASE + 10);
    expect_frame(r, arp(2, PEER_MAC, GATEWAY_MAC, BASE + 10, PEER_MAC, PEER));
    await_drops(r, "address", 1);
}

ROCE_TEST(silent_peer_is_given_up, "")
{
    HcaAddress silent = r->peer;

    silent.dgid.id++;
    exchange_arp(r, PEER);
    send_to(r, silent, 8, 70);
    expect_arp_request(r, PEER + 1);
    await_drops(r, "unresolved", 70 - 64);
    send_to(r, r->peer, 8, 1);
    expect_frame(r, roce(r, false, 8, 70));
    for (unsigned i = 0; i < 2; i++) {
        step_clock(r->f, SECOND);
        expect_arp_request(r, PEER + 1);
    }
    settle(r->f);
    await_drops(r, "unresolved", 70);
    exchange_arp(r, PEER);
    send_to(r, silent, 8, 1);
    expect_arp_request(r, PEER + 1);
}

ROCE_TEST(neighbours_age_and_are_replaced, "")
{
    exchange_arp(r, PEER);
    step_clock(r->f, 31 * SECOND);
    send_to(r, r->peer, 8, 1);
    expect_frame(r, roce(r, false, 8, 0));
    expect_arp_request(r, PEER);
    send_arp_reply(r);

    for (unsigned i = 1; i <= 256; i++) {
        exchange_arp(r, PEER + i);
    }
    send_to(r, r->peer, 8, 1);
    expect_arp_request(r, PEER);
}

ROCE_TEST(bad_frames_are_counted, ",mtu=1088")
{
    static const struct {
        const char *cause;
        uint8_t at, flip;
        bool fix_checksums;
    } flaws[] = {
        { "address", 5, 1 },
        { "protocol", TYPE, 0x80 },
        { "malformed", TYPE + 1, 0x06 },
        { "malformed", IP, 0x20, true },
        { "malformed", IP_LENGTH, 1, true },
        { "checksum", IP_SUM, 1 },
        { "fragment", IP_FRAGMENT, 0x20, true },
        { "fragment", IP_FRAGMENT + 1, 1, true },
        { "protocol", IP_CARRIES, 0x17, true },
        { "protocol", UDP_PORT, 1, true },
        { "malformed", UDP_LENGTH + 1, 4, true },
        { "checksum", UDP_SUM, 1, true },
        { "icrc", DATA, 1 },
        { "icrc", BTH_PSN + 3, 1 },
        { "opcode", BTH, 0x64 ^ 0x81, true },           /* CNP */
        { "opcode", BTH, 0x64 ^ 0x17, true },           /* invalidate */
        { "malformed", BTH, 0x64 ^ 0x11, true },        /* an ACK with data */
        { "malformed", BTH + 1, 1, true },              /* the version */
        { "partition", BTH_PKEY, 1, true },
        { "address", IP_FROM, 0xea, true },             /* multicast */
        /* the address of a LID */
        { "address", IP_FROM + 3, 0x80, true },
        { "address", IP_TO + 3, 0x80, true },
        { "address", IP_TO + 3, 1, true },              /* the gateway's own */
    };
    Frame frame;

    post_recv(&r->ud, 0, 4096);
    for (unsigned i = 0; i < ARRAY_SIZE(flaws); i++) {
        g_autofree char *name = g_strconcat("dropped-", flaws[i].cause, NULL);
        int64_t before = property(r, name);

        frame = roce(r, true, 64, 0);
        frame.data[flaws[i].at] ^= flaws[i].flip;
        if (flaws[i].fix_checksums) {
            set_checksums(&frame);
        }
        put(r, &frame);
        await_drops(r, flaws[i].cause, before + 1);
    }
    for (uint32_t qp = 0; qp < 2; qp++) {
        frame = roce(r, true, 256, 0);
        stl_be_p(frame.data + BTH_QP, qp);
        set_checksums(&frame);
        put(r, &frame);
        await_drops(r, "management", qp + 1);
    }
    frame = roce(r, true, 1040, 0);
    put(r, &frame);
    await_drops(r, "too-long", 1);

    frame = roce(r, true, 8, 0);
    for (int64_t count = property(r, "dropped-malformed"); --frame.size;) {
        put(r, &frame);
        await_drops(r, "malformed", ++count);
    }

    /* No port has this LID. */
    frame = roce(r, true, 8, 0);
    stl_be_p(frame.data + IP_TO, BASE + 100);
    set_checksums(&frame);
    put(r, &frame);
    catch_up(r);
    settle(r->f);
    await_drops(r, "unresolved", 1);

    /* Congestion bits (FECN, BECN) and Ethernet padding are accepted. */
    assert_no_wc_yet(&r->ud.recv_cq);
    frame = roce(r, true, 1036, 0);
    frame.data[BTH_QP] = 0xc0;
    frame.size += 100;
    put(r, &frame);
    expect_datagram(r, 1036);
}

ROCE_TEST(bad_packets_are_counted, ",mtu=1088")
{
    static const uint64_t ids[] = {
        PEER, 0xffffe0000001, 0xffff7f000001, 0xffff00000000,
        0xffff00000000 | (BASE + 1),
    };
    HcaAddress to = r->peer;

    for (unsigned i = 0; i < ARRAY_SIZE(ids); i++) {
        to.dgid.id = ids[i];
        send_to(r, to, 8, 1);
        await_drops(r, "address", i + 1);
    }
    to = r->peer;
    to.grh = false;
    send_to(r, to, 8, 1);
    await_drops(r, "address", ARRAY_SIZE(ids) + 1);
    send_to(r, r->peer, 1037, 1);
    await_drops(r, "too-long", 1);
    exchange_arp(r, PEER);
}

ROCE_TEST(lid_without_address, ",lids=1")
{
    send_to(r, r->peer, 8, 1);
    await_drops(r, "address", 1);
}

/* More datagrams than the socket and the gateway's queue hold together */
#define FLOOD 480

ROCE_TEST(slow_ethernet_holds_senders_back, "")
{
    exchange_arp(r, PEER);
    send_to(r, r->peer, 4096, FLOOD);
    step_clock(r->f, SECOND / 2);
    for (unsigned i = 0; i < FLOOD; i++) {
        expect_frame(r, roce(r, false, 4096, i));
    }
    await_drops(r, "queue-full", 0);
}

ROCE_TEST(dead_ethernet_lets_senders_go, "")
{
    exchange_arp(r, PEER);
    send_to(r, r->peer, 4096, FLOOD);
    post_recv(&r->ud, 1, 8);
    post_send(&r->ud, &r->ud, 2, 8);
    step_clock(r->f, SECOND / 2);
    assert_no_wc_yet(&r->ud.recv_cq);
    settle(r->f);
    expect_wc(&r->ud.recv_cq, 1, HCA_WC_OK);
    g_assert_cmpint(property(r, "dropped-queue-full"), >, 0);
}

/* With the clock stopped, the gateway fills up and pauses its netdev. */
ROCE_TEST(slow_subnet_holds_the_ethernet_back, "")
{
    enum { COUNT = 300 };
    Frame frame = roce(r, true, 8, 0);
    g_autoptr(GByteArray) burst = g_byte_array_new();
    uint32_t size = cpu_to_be32(frame.size);

    /* Frames with a wrong P_Key count as drops when they leave the queue. */
    frame.data[BTH_PKEY] ^= 1;
    set_checksums(&frame);
    for (unsigned i = 0; i < COUNT; i++) {
        g_byte_array_append(burst, (uint8_t *)&size, sizeof(size));
        g_byte_array_append(burst, frame.data, frame.size);
    }
    g_assert_cmpint(qemu_send_full(r->fd, burst->data, burst->len), ==,
                    burst->len);
    await_drops(r, "partition", COUNT);
    await_drops(r, "queue-full", 0);
}

ROCE_TEST(migration_keeps_both_queues, "")
{
    Frame frame = roce(r, true, 100, 0);

    send_to(r, r->peer, 200, 2);
    expect_arp_request(r, PEER);
    post_recv(&r->ud, 0, 100);
    put(r, &(Frame) { 1 });
    put(r, &frame);
    catch_up(r);
    assert_no_wc_yet(&r->ud.recv_cq);

    machine_migrate(r->f);
    plug(r);
    expect_datagram(r, 100);
    await_drops(r, "malformed", 1);
    step_clock(r->f, SECOND);
    expect_arp_request(r, PEER);
    send_arp_reply(r);
    expect_frame(r, roce(r, false, 200, 0));
    expect_frame(r, roce(r, false, 200, 1));

    machine_migrate(r->f);
    plug(r);
    send_to(r, r->peer, 8, 1);
    expect_frame(r, roce(r, false, 8, 2));
}

ROCE_TEST(frames_before_the_manager_are_counted, "")
{
    g_autofree char *devices = g_strdup_printf(
        "-device ib-switch,id=s,managed=off %s,switch=s", r->devices);
    Frame frame = roce(r, true, 8, 0);

    r->f->devices = devices;
    machine_replace(r->f, "");
    plug(r);
    put(r, &frame);
    await_drops(r, "port-down", 1);
}
