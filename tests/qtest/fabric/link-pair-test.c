/*
 * eHCA qtests: two QEMUs back to back, on each kind of socket
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include <netinet/in.h>
#include "qemu/timer.h"
#include "connection.h"
#include "link.h"

#define MESSAGE (1 * MiB)

typedef enum Medium {
    SHARED,
    SHARED_WITH_CRCS,
    HALF_SHARED,        /* only one side would share memory */
    STREAM,
    NARROW_STREAM,
    UNIX_DGRAM,
    UDP,
} Medium;

static struct Side {
    Fixture *f;
    char *devices;
    Endpoint end;
    bool halted;
} sides[2];

static Medium medium;
static char *folder;

/* Each QEMU has its own clock, and both must advance while the test waits. */
static bool wait_both(HcaIo *io, unsigned round)
{
    for (int i = 0; i < 2; i++) {
        if (sides[i].f && !sides[i].halted) {
            step_clock(sides[i].f, SCALE_MS);
        }
    }
    g_usleep(100);
    return round < MAX_POLL_ROUNDS;
}

#define WAIT_FOR(condition)                                 \
    for (unsigned round_ = 0; !(condition); round_++) {     \
        g_assert_true(wait_both(NULL, round_));             \
    }

static void free_udp_ports(unsigned ports[2])
{
    int fds[2];

    for (int i = 0; i < 2; i++) {
        struct sockaddr_in addr = { .sin_family = AF_INET };
        socklen_t size = sizeof(addr);

        addr.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        fds[i] = socket(AF_INET, SOCK_DGRAM, 0);
        g_assert_cmpint(bind(fds[i], (void *)&addr, size), ==, 0);
        g_assert_cmpint(getsockname(fds[i], (void *)&addr, &size), ==, 0);
        ports[i] = ntohs(addr.sin_port);
    }
    close(fds[0]);
    close(fds[1]);
}

static char *netdev_options(int i, const int fds[2], const unsigned ports[2])
{
    switch (medium) {
    case SHARED:
    case SHARED_WITH_CRCS:
    case HALF_SHARED:
    case STREAM:
        return g_strdup_printf("stream,addr.type=unix,addr.path=%s/0,%s",
                               folder, i ? "reconnect-ms=10" : "server=on");
    case NARROW_STREAM:
        return g_strdup_printf("stream,addr.type=fd,addr.str=%d", fds[i]);
    case UNIX_DGRAM:
        return g_strdup_printf("dgram,local.type=unix,local.path=%s/%d,"
                               "remote.type=unix,remote.path=%s/%d",
                               folder, i, folder, !i);
    default:
        return g_strdup_printf("dgram,local.type=inet,local.host=127.0.0.1,"
                               "local.port=%u,remote.type=inet,"
                               "remote.host=127.0.0.1,remote.port=%u",
                               ports[i], ports[!i]);
    }
}

static bool is_shared(void)
{
    return medium == SHARED || medium == SHARED_WITH_CRCS;
}

static const char *link_options(int i)
{
    if (medium == SHARED_WITH_CRCS) {
        return ",link-crc=on";
    }
    return is_shared() || (medium == HALF_SHARED && i) ? "" : ",link-shm=off";
}

static void start(struct Side *side)
{
    side->f = machine_start(side->devices);
    side->f->io.wait = wait_both;
}

static void open_side(struct Side *side)
{
    attach_adapter(side->f, side->f->hca, 0, PORTS_UP);
    create_endpoint(side->f->hca, &side->end, 1, (HcaQpAttr) { HCA_RC });
    set_buffers(&side->end, MESSAGE);
}

/* Without an ACK timeout, one lost packet would stop the connection. */
static void connect_sides(void)
{
    for (int i = 0; i < 2; i++) {
        HcaConnection conn = hca_connection(1, address_of(&sides[!i].end));

        conn.timeout = 0;
        connect_end(&sides[i].end, &sides[!i].end, conn);
    }
}

static void set_up(const void *data)
{
    const int narrow = 4096;
    unsigned ports[2];
    int fds[2];

    medium = GPOINTER_TO_INT(data);
    folder = g_dir_make_tmp("ehca-link-XXXXXX", NULL);
    free_udp_ports(ports);
    g_assert_cmpint(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), ==, 0);
    for (int i = 0; i < 2; i++) {
        g_autofree char *netdev = netdev_options(i, fds, ports);
        g_autofree char *quoted = g_shell_quote(netdev);

        setsockopt(fds[i], SOL_SOCKET, SO_SNDBUF, &narrow, sizeof(narrow));
        sides[i].devices = g_strdup_printf("-netdev %s,id=n -device ehca,"
                                           "ports=1,netdev=n,guid=%d%s", quoted,
                                           0x100 << i, link_options(i));
        start(&sides[i]);
        close(fds[i]);
    }
    open_side(&sides[0]);
    open_side(&sides[1]);
    connect_sides();
}

static void tear_down(void)
{
    g_assert_cmpint(link_is_shared(sides[0].f), ==, is_shared());
    g_assert_cmpint(link_is_shared(sides[1].f), ==, is_shared());
    for (int i = 0; i < 2; i++) {
        g_autofree char *path = g_strdup_printf("%s/%d", folder, i);

        machine_stop(g_steal_pointer(&sides[i].f));
        g_free(sides[i].devices);
        unlink(path);
    }
    rmdir(folder);
    g_free(folder);
}

static void assert_no_link_errors(void)
{
    for (int i = 0; i < 2; i++) {
        g_assert_cmpuint(link_number(sides[i].f, "link-downs"), ==, 0);
        g_assert_cmpuint(link_number(sides[i].f, "lost-packets"), ==, 0);
    }
}

static void set_running(struct Side *side, bool running, bool by_signal)
{
    side->halted = !running;
    if (by_signal) {
        kill(qtest_pid(side->f->qts), running ? SIGCONT : SIGSTOP);
    } else {
        qtest_qmp_assert_success(side->f->qts, "{'execute': %s}",
                                 running ? "cont" : "stop");
    }
}

static void test_pause(const void *data)
{
    struct Side *a = &sides[0], *b = &sides[1];

    set_up(data);
    for (int by_signal = 0; by_signal < 2; by_signal++) {
        /* The paused side has much to send after a read, or to receive. */
        for (int read = 0; read < 2; read++) {
            uint8_t op = read ? HCA_OP_RDMA_READ : HCA_OP_RDMA_WRITE;

            if (read) {
                start_op(&a->end, &b->end, op, MESSAGE);
            }
            set_running(b, false, by_signal);
            if (!read) {
                start_op(&a->end, &b->end, op, MESSAGE);
                g_assert_cmpuint(link_number(a->f, "queued"), >, 0);
            }
            step_clock(a->f, 100 * NANOSECONDS_PER_SECOND);

            /* On a narrow stream, this pauses the sender in mid-frame. */
            set_running(a, false, false);
            set_running(b, true, by_signal);
            set_running(a, true, false);
            finish_op(&a->end, &b->end, op, MESSAGE);
        }
    }
    assert_no_link_errors();
    tear_down();
}

LINK_TEST(pause_shared, test_pause, (void *)SHARED)
LINK_TEST(pause_shared_with_crcs, test_pause, (void *)SHARED_WITH_CRCS)
LINK_TEST(pause_half_shared, test_pause, (void *)HALF_SHARED)
LINK_TEST(pause_stream, test_pause, (void *)STREAM)
LINK_TEST(pause_narrow_stream, test_pause, (void *)NARROW_STREAM)
LINK_TEST(pause_unix_dgram, test_pause, (void *)UNIX_DGRAM)
LINK_TEST(pause_udp, test_pause, (void *)UDP)

static void wait_for_port(struct Side *side, bool up)
{
    assert_ok(hca_wait_port(side->f->hca, 1, up));
}

static void test_death(const void *data)
{
    set_up(data);
    for (int i = 0; i < 2; i++) {
        struct Side *victim = &sides[i], *other = &sides[!i];
        uint64_t downs = link_number(other->f, "link-downs");

        /* Kill the victim while a full window of packets is in flight to it. */
        set_running(victim, false, false);
        start_op(&other->end, &victim->end, HCA_OP_RDMA_WRITE, MESSAGE);
        machine_stop(g_steal_pointer(&victim->f));
        victim->halted = false;
        if (medium != UDP) {
            wait_for_port(other, false);
        }
        start(victim);
        /*
         * On UDP the link goes down only now, and perhaps too briefly to be
         * seen, so count the link-downs.
         */
        WAIT_FOR(link_number(other->f, "link-downs") > downs);
        open_side(victim);
        wait_for_port(other, true);
        connect_sides();
        run_op(&other->end, &victim->end, HCA_OP_SEND, MESSAGE);
    }
    tear_down();
}

LINK_TEST(death_shared, test_death, (void *)SHARED)
LINK_TEST(death_stream, test_death, (void *)STREAM)
LINK_TEST(death_unix_dgram, test_death, (void *)UNIX_DGRAM)
LINK_TEST(death_udp, test_death, (void *)UDP)

static void test_pull(const void *data)
{
    set_up(data);
    for (int i = 0; i < 2; i++) {
        set_cable(sides[i].f, 1, false);
        wait_for_port(&sides[0], false);
        wait_for_port(&sides[1], false);
        set_cable(sides[i].f, 1, true);
        wait_for_port(&sides[0], true);
        wait_for_port(&sides[1], true);
        run_op(&sides[0].end, &sides[1].end, HCA_OP_SEND, MESSAGE);
    }
    tear_down();
}

LINK_TEST(pull, test_pull, (void *)STREAM)
LINK_TEST(pull_shared, test_pull, (void *)SHARED)

/* The server's clock stands still, so it never sees its link without a peer. */
static void test_quick_restart(const void *data)
{
    struct Side *server = &sides[0], *client = &sides[1];

    set_up(data);
    machine_stop(g_steal_pointer(&client->f));
    qtest_qmp_eventwait(server->f->qts, "NETDEV_STREAM_DISCONNECTED");
    server->halted = true;
    start(client);
    WAIT_FOR(link_is(client->f, "up"));
    server->halted = false;
    open_side(client);
    wait_for_port(server, true);
    connect_sides();
    run_op(&server->end, &client->end, HCA_OP_SEND, MESSAGE);
    tear_down();
}

LINK_TEST(quick_restart, test_quick_restart, (void *)STREAM)
LINK_TEST(quick_restart_shared, test_quick_restart, (void *)SHARED)

static void set_netdev(struct Side *side, bool up)
{
    qtest_qmp_assert_success(side->f->qts, "{'execute': 'set_link', "
                             "'arguments': {'name': 'n', 'up': %i}}", up);
}

static void test_mute(const void *data)
{
    struct Side *a = &sides[0], *b = &sides[1];
    uint64_t received, sent;

    set_up(data);
    set_netdev(b, false);
    wait_for_port(b, false);
    received = link_number(b->f, "frames-received");
    start_op(&a->end, &b->end, HCA_OP_RDMA_WRITE, MESSAGE);
    WAIT_FOR(!link_number(a->f, "credits"));
    /* The sender probes a silent peer, long after the data has arrived. */
    sent = link_number(a->f, "frames-sent");
    WAIT_FOR(link_number(a->f, "frames-sent") > sent);
    g_assert_true(link_is(a->f, "up"));
    g_assert_cmpuint(link_number(b->f, "frames-received"), ==, received);

    set_netdev(b, true);
    WAIT_FOR(link_number(a->f, "link-downs"));
    wait_for_port(b, true);
    wait_for_port(a, true);
    connect_sides();
    run_op(&b->end, &a->end, HCA_OP_SEND, MESSAGE);
    tear_down();
}

LINK_TEST(mute, test_mute, (void *)STREAM)
LINK_TEST(mute_shared, test_mute, (void *)SHARED)

/* The destination QEMU takes over the link's address and session. */
static void test_migration(const void *data)
{
    struct Side *a = &sides[0], *b = &sides[1];

    set_up(data);
    set_running(b, false, false);
    start_op(&a->end, &b->end, HCA_OP_RDMA_WRITE, MESSAGE);
    g_assert_cmpuint(link_number(a->f, "queued"), >, 0);
    machine_migrate(a->f);
    set_running(b, true, false);
    finish_op(&a->end, &b->end, HCA_OP_RDMA_WRITE, MESSAGE);
    WAIT_FOR(link_number(b->f, "junk-frames"));
    assert_no_link_errors();
    tear_down();
}

LINK_TEST(migration, test_migration, (void *)UDP)

/* The server's clock stands still, so it never sees its link without a peer. */
static void test_client_migration(const void *data)
{
    struct Side *server = &sides[0], *client = &sides[1];
    g_autofree char *path = temp_file();

    set_up(data);
    for (int i = 0; i < 2; i++) {
        uint64_t frames;

        machine_save(client->f, path);
        machine_replace(client->f, "-incoming defer");
        qtest_qmp_eventwait(server->f->qts, "NETDEV_STREAM_DISCONNECTED");
        qtest_qmp_eventwait(server->f->qts, "NETDEV_STREAM_CONNECTED");
        server->halted = client->halted = true;
        WAIT_FOR(!link_is(client->f, "disconnected"));

        frames = link_number(server->f, "frames-received");
        start_migration(client->f, path, true);
        g_assert_true(migration_reaches(client->f, "completed"));
        client->halted = false;
        WAIT_FOR(link_number(server->f, "frames-received") > frames);
        server->halted = false;

        run_op(&server->end, &client->end, HCA_OP_SEND, MESSAGE);
        run_op(&client->end, &server->end, HCA_OP_SEND, MESSAGE);
        assert_no_link_errors();
        g_assert_cmpint(link_is_shared(client->f), ==, is_shared());
    }
    unlink(path);
    tear_down();
}

LINK_TEST(client_migration, test_client_migration, (void *)STREAM)
LINK_TEST(client_migration_shared, test_client_migration, (void *)SHARED)

static void test_empty_datagram(const void *data)
{
    struct sockaddr_un to = { .sun_family = AF_UNIX };
    int fd = socket(AF_UNIX, SOCK_DGRAM, 0);

    set_up(data);
    snprintf(to.sun_path, sizeof(to.sun_path), "%s/1", folder);
    g_assert_cmpint(sendto(fd, "", 0, 0, (void *)&to, sizeof(to)), ==, 0);
    close(fd);
    run_op(&sides[0].end, &sides[1].end, HCA_OP_SEND, MESSAGE);
    tear_down();
}

LINK_TEST(empty_datagram, test_empty_datagram, (void *)UNIX_DGRAM)
