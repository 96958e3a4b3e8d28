/*
 * eHCA qtests: the ib-gateway device, on real netdevs and the built-in SA
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "qemu/sockets.h"
#include "qemu/timer.h"
#include "qobject/qdict.h"
#include "fixture.h"

#define FRAME_SIZE  1514

/* Two Ethernets of one host each, joined by two gateways and a switch */
typedef struct Tunnel {
    QTestState *qts;
    int near, far;
} Tunnel;

static QDict *get_property(QTestState *qts, const char *id, const char *name)
{
    return qtest_qmp(qts, "{'execute': 'qom-get', 'arguments':"
                     " {'path': %s, 'property': %s}}", id, name);
}

static bool joined(QTestState *qts, const char *id)
{
    g_autoptr(QDict) reply = get_property(qts, id, "joined");

    return qdict_get_bool(reply, "return");
}

static int64_t drops(QTestState *qts, const char *id, const char *name)
{
    g_autoptr(QDict) reply = get_property(qts, id, name);

    return qdict_get_int(reply, "return");
}

static Tunnel open_tunnel(void)
{
    int near[2], far[2];
    Tunnel t;

    g_assert_cmpint(socketpair(AF_UNIX, SOCK_STREAM, 0, near), ==, 0);
    g_assert_cmpint(socketpair(AF_UNIX, SOCK_STREAM, 0, far), ==, 0);
    t.qts = qtest_initf("-M none -device ib-switch,id=s"
                        " -netdev socket,id=a,fd=%d -netdev socket,id=b,fd=%d"
                        " -device ib-gateway,id=near,switch=s,netdev=a"
                        " -device ib-gateway,id=far,switch=s,netdev=b",
                        near[1], far[1]);
    close(near[1]);
    close(far[1]);
    t.near = near[0];
    t.far = far[0];
    g_assert_false(joined(t.qts, "near"));
    qtest_clock_step(t.qts, SCALE_MS);
    g_assert_true(joined(t.qts, "near") && joined(t.qts, "far"));
    return t;
}

static void close_tunnel(Tunnel *t)
{
    qtest_quit(t->qts);
    close(t->near);
    close(t->far);
}

/* An IPv4 packet whose data is @number over and over */
static void make_frame(uint8_t *frame, const uint8_t *to, uint8_t number)
{
    static const uint8_t headers[] = {
        0x52, 0x54, 0, 0, 0, 1, 0x08, 0x00,
        0x45, 0, 0x05, 0xdc, 0, 0, 0, 0, 64, 253, 0x60, 0x23,
        10, 0, 0, 1, 10, 0, 0, 2,
    };

    memset(frame, number, FRAME_SIZE);
    memcpy(frame, to, 6);
    memcpy(frame + 6, headers, sizeof(headers));
}

static void put_frame(int fd, const uint8_t *to, uint8_t number)
{
    uint8_t data[4 + FRAME_SIZE];

    stl_be_p(data, FRAME_SIZE);
    make_frame(data + 4, to, number);
    g_assert_cmpint(qemu_send_full(fd, data, sizeof(data)), ==, sizeof(data));
}

/* Receive frame @number from @fd, and store its source MAC in @from. */
static void get_frame(Tunnel *t, int fd, uint8_t number, uint8_t *from)
{
    uint8_t data[4 + FRAME_SIZE], *frame = data + 4, expected[FRAME_SIZE];
    GPollFD poll = { fd, G_IO_IN };

    for (unsigned tries = 0; g_poll(&poll, 1, !!tries) < 1; tries++) {
        g_assert_cmpuint(tries, <, 30000);
        qtest_clock_step(t->qts, SCALE_US);
    }
    g_assert_cmpint(recv(fd, data, sizeof(data), MSG_WAITALL), ==,
                    sizeof(data));
    g_assert_cmpuint(ldl_be_p(data), ==, FRAME_SIZE);
    make_frame(expected, frame, number);
    g_assert_cmpmem(frame + 12, FRAME_SIZE - 12, expected + 12,
                    FRAME_SIZE - 12);
    memcpy(from, frame + 6, 6);
}

/* Exchange broadcasts, so that each host learns the other's MAC. */
static void exchange_macs(Tunnel *t, uint8_t *near_mac, uint8_t *far_mac)
{
    static const uint8_t all[] = { 0xff, 0xff, 0xff, 0xff, 0xff, 0xff };

    put_frame(t->near, all, 1);
    get_frame(t, t->far, 1, near_mac);
    put_frame(t->far, all, 2);
    get_frame(t, t->near, 2, far_mac);
}

EHCA_TEST(gateway, both_ways, UNOPENED)
{
    Tunnel t = open_tunnel();
    uint8_t near_mac[6], far_mac[6], from[6];

    exchange_macs(&t, near_mac, far_mac);
    g_assert_cmpmem(near_mac, 6, "\x02\x1b\xac\x54\x00\xfe", 6);
    put_frame(t.near, far_mac, 3);
    get_frame(&t, t.far, 3, from);
    g_assert_cmpmem(from, 6, near_mac, 6);
    put_frame(t.far, near_mac, 4);
    get_frame(&t, t.near, 4, from);
    g_assert_cmpmem(from, 6, far_mac, 6);
    close_tunnel(&t);
}

/* With the clock stopped, the near gateway fills up and pauses its netdev. */
EHCA_TEST(gateway, back_pressure, UNOPENED)
{
    enum { COUNT = 170 };
    Tunnel t = open_tunnel();
    uint8_t near_mac[6], far_mac[6], from[6];

    exchange_macs(&t, near_mac, far_mac);
    put_frame(t.near, far_mac, 0);
    get_frame(&t, t.far, 0, from);

    for (unsigned round = 0; round < 3; round++) {
        for (unsigned i = 0; i < COUNT; i++) {
            put_frame(t.near, far_mac, i);
        }
        for (unsigned i = 0; i < COUNT; i++) {
            get_frame(&t, t.far, i, from);
        }
    }
    g_assert_cmpint(drops(t.qts, "near", "dropped-queue-full"), ==, 0);
    g_assert_cmpint(drops(t.qts, "far", "dropped-queue-full"), ==, 0);
    close_tunnel(&t);
}

EHCA_TEST(gateway, drops_are_counted, UNOPENED)
{
    static const uint8_t group[] = { 0x01, 0x00, 0x5e, 0, 0, 1 };
    Tunnel t = open_tunnel();
    uint8_t near_mac[6], far_mac[6];

    put_frame(t.near, group, 0);
    exchange_macs(&t, near_mac, far_mac);
    g_assert_cmpint(drops(t.qts, "near", "dropped-multicast"), ==, 1);
    g_assert_cmpint(drops(t.qts, "far", "dropped-multicast"), ==, 0);
    close_tunnel(&t);
}

EHCA_TEST_WITH(gateway, reset_and_migration, PORTS_UP,
               "-device ehca -netdev hubport,id=n,hubid=0"
               " -device ib-gateway,id=gw,netdev=n")
{
    settle(f);
    g_assert_true(joined(f->qts, "gw"));
    machine_reset(f);
    g_assert_true(joined(f->qts, "gw"));
    machine_migrate(f);
    g_assert_true(joined(f->qts, "gw"));
}
