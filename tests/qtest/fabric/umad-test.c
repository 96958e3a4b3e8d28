/*
 * eHCA qtests: the ib-umad device, with this process as its clients
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include <sys/un.h>
#include "qemu/bswap.h"
#include "qemu/timer.h"
#include "qobject/qdict.h"
#include "fixture.h"

enum { REFUSED, CONNECT, DISCONNECT, GET_PORT_INFO = 8, SET_ISSM };
enum { SMP = 1, SA = 3, GET = 1, TRAP = 5, REPRESS = 7, GET_TABLE = 0x12 };
enum { NODE_INFO = 0x11, PORT_INFO = 0x15, SM_INFO = 0x20 };
enum { MEMBER_RECORD = 0x38 };
enum { SWITCH_LID = 1, OWN_LID = 2, NO_LID = 99 };

#define TID         0x1122334455667788ULL
#define OTHER_USER  65534

typedef struct Control {
    uint32_t magic, client, type, length, data[16];
} Control;

typedef struct Message {
    uint32_t dlid, slid, dest_qp, src_qp, status, padding;
    uint64_t length;
    uint8_t mad[256];
} Message;

typedef struct Client {
    int control, data;
    uint32_t number;
} Client;

static QTestState *qts;

static void start_with(const char *devices)
{
    qts = qtest_initf("-M none -device ib-umad,id=u,socket=qtest-%d %s",
                      getpid(), devices);
    qtest_clock_step(qts, SCALE_MS);
}

static void start(void)
{
    start_with("");
}

/* bind() or connect() */
typedef __typeof__(bind) NameFn;

static void name(int fd, NameFn *act, const char *role, int number)
{
    struct sockaddr_un un = { .sun_family = AF_UNIX };
    int size = sprintf(un.sun_path + 1, number < 0 ? "qtest-%d:%s" :
                       "qtest-%d:%s%d", getpid(), role, number);

    g_assert_no_errno(act(fd, (struct sockaddr *)&un,
                          offsetof(struct sockaddr_un, sun_path) + size + 2));
}

static int open_socket(const char *role, int id)
{
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct timeval limit = { .tv_sec = 60 };

    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit));
    name(fd, bind, role, id);
    return fd;
}

static void put(int fd, const void *data, size_t size)
{
    g_assert_cmpint(send(fd, data, size, 0), ==, size);
}

static void assert_silent(int fd)
{
    char byte;

    g_assert_cmpint(recv(fd, &byte, 1, MSG_DONTWAIT), ==, -1);
}

static Control control(const Client *c, uint32_t type, uint32_t value)
{
    Control message = { 0xdeadbeef, c->number, type, 64, { value } };

    put(c->control, &message, sizeof(message));
    g_assert_cmpint(recv(c->control, &message, sizeof(message), 0), ==, 80);
    return message;
}

static Client open_client(int id)
{
    Client c = { open_socket("ctl", id), open_socket("in", id) };

    name(c.control, connect, "ctl", -1);
    return c;
}

static Client attach(int id)
{
    Client c = open_client(id);
    Control reply = control(&c, CONNECT, id);

    g_assert_cmpuint(reply.type, ==, CONNECT);
    c.number = reply.data[0];
    name(c.data, connect, "out", c.number);
    return c;
}

/* Close the sockets without a disconnect request, as after SIGKILL. */
static void close_abruptly(const Client *c)
{
    close(c->control);
    close(c->data);
}

static void stop(const Client *clients, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        close_abruptly(&clients[i]);
    }
    qtest_quit(qts);
}

static Message request(uint8_t class, uint8_t method, uint16_t attribute,
                       uint16_t lid)
{
    Message m = {
        .dlid = cpu_to_be16(lid),
        .dest_qp = cpu_to_be32(class != SMP),
        .length = cpu_to_be64(256),
        .mad = { 1, class, class == SA ? 2 : 1, method },
    };

    stq_be_p(m.mad + 8, TID);
    stw_be_p(m.mad + 16, attribute);
    return m;
}

static void submit(const Client *c, Message m)
{
    put(c->data, &m, sizeof(m));
}

static Message take(const Client *c)
{
    Message m;

    g_assert_cmpint(recv(c->data, &m, sizeof(m), 0), ==, 288);
    return m;
}

static void expect_node(const Client *c, uint16_t lid)
{
    Message m = take(c);

    g_assert_cmpuint(m.status, ==, 0);
    g_assert_cmpuint(be16_to_cpu(m.slid), ==, lid);
    g_assert_cmphex(ldq_be_p(m.mad + 8), ==, TID);
    g_assert_cmpuint(m.mad[64 + 2], ==, lid == SWITCH_LID ? 2 : 1);
}

/* Query the switch; its response shows that @c's earlier MADs are done. */
static void ping(const Client *c)
{
    submit(c, request(SMP, GET, NODE_INFO, SWITCH_LID));
    expect_node(c, SWITCH_LID);
}

static Message get_attribute(const Client *c, uint16_t attribute, uint16_t lid)
{
    Message m;

    submit(c, request(SMP, GET, attribute, lid));
    m = take(c);
    g_assert_cmpuint(m.status | lduw_be_p(m.mad + 4), ==, 0);
    return m;
}

/* A manager and the guest must learn the same of an adapter. */
static void test_adapter_agrees(const void *properties)
{
    g_autofree char *devices = g_strdup_printf(
        "-device ehca,%s -device ib-umad,socket=qtest-%d",
        (const char *)properties, getpid());
    Fixture *f = machine_start(devices);
    const HcaInfo *hca = &f->hca->info;
    const HcaPortInfo *port = &hca_port(f->hca, 2)->info;
    Message m;
    const uint8_t *data = m.mad + 64;
    Client c;

    attach_adapter(f, f->hca, 0, PORTS_UP);
    c = attach(1);
    m = get_attribute(&c, NODE_INFO, port->lid);
    g_assert_cmpuint(data[3], ==, hca->ports);
    g_assert_cmphex(ldq_be_p(data + 12), ==, hca->guid);
    g_assert_cmphex(ldq_be_p(data + 20), ==, port->gid.id);
    g_assert_cmpuint(lduw_be_p(data + 28), ==, port->num_pkeys);
    g_assert_cmpuint(lduw_be_p(data + 30), ==, hca->part);
    g_assert_cmphex(ldl_be_p(data + 32), ==, hca->version);
    g_assert_cmphex(ldl_be_p(data + 36), ==, port->port << 24 | hca->vendor);

    m = get_attribute(&c, PORT_INFO, port->lid);
    g_assert_cmphex(ldq_be_p(data + 8), ==, port->gid.prefix);
    g_assert_cmpuint(lduw_be_p(data + 16), ==, port->lid);
    g_assert_cmpuint(lduw_be_p(data + 18), ==, port->sm_lid);
    g_assert_cmphex(ldl_be_p(data + 20), ==, port->caps);
    g_assert_cmpuint(data[31], ==, port->width);
    g_assert_cmpuint(data[32] & 15, ==, port->state);
    g_assert_cmpuint(data[33] >> 4, ==, port->physical_state);
    g_assert_cmpuint(data[34] & 7, ==, port->lmc);
    g_assert_cmpuint(data[35] >> 4, ==, port->speed);
    g_assert_cmpuint(data[36] >> 4, ==, port->mtu);
    g_assert_cmpuint(data[37] >> 4, ==, port->vl_cap);
    g_assert_cmpuint(data[50], ==, port->num_gids);

    /* IsAutomaticMigrationSupported */
    g_assert_cmpint(!(port->caps & BIT(5)), ==,
                    !(hca->caps & HCA_CAP_PATH_MIGRATION));
    close_abruptly(&c);
    machine_stop(f);
}

static void __attribute__((constructor)) add_adapters(void)
{
    add_plain_test("umad/ehca1-agrees", test_adapter_agrees, "model=ehca1");
    add_plain_test("umad/ehca2-agrees", test_adapter_agrees, "speed=sdr");
}

static QDict *get_property(const char *property)
{
    return qtest_qmp(qts, "{'execute': 'qom-get', 'arguments':"
                     " {'path': 'u', 'property': %s}}", property);
}

static int64_t drops(const char *property)
{
    g_autoptr(QDict) reply = get_property(property);

    return qdict_get_int(reply, "return");
}

static bool has_is_sm(const Client *c)
{
    return be32_to_cpu(control(c, GET_PORT_INFO, 0).data[5]) & 2;
}

EHCA_TEST(umad, responses_find_their_client, UNOPENED)
{
    Client c[2];

    start();
    c[0] = attach(1);
    c[1] = attach(2);
    submit(&c[0], request(SMP, GET, NODE_INFO, NO_LID));
    submit(&c[1], request(SMP, GET, NODE_INFO, OWN_LID));
    expect_node(&c[1], OWN_LID);
    assert_silent(c[0].data);

    /* One client cannot disconnect another. */
    c[1].number = c[0].number;
    g_assert_cmpuint(control(&c[1], DISCONNECT, 0).type, ==, REFUSED);
    ping(&c[0]);
    stop(c, 2);
}

/* A manager on the host routes a LID into a cable that leads back. */
EHCA_TEST(umad, forwarding_loop, UNOPENED)
{
    enum { SET = 2, LINEAR_TABLE = 0x19, LOOP_PORT = 5 };
    Message table = request(SMP, SET, LINEAR_TABLE, SWITCH_LID);
    g_autoptr(QDict) event = NULL;
    QDict *report;
    Client c;

    start_with("-device ib-link,port=5,peer=/machine/ib-switch,peer-port=6");
    c = attach(1);
    table.mad[64 + SWITCH_LID] = LOOP_PORT;
    table.mad[64 + OWN_LID] = 1;
    submit(&c, table);
    g_assert_cmpuint(take(&c).status, ==, 0);
    submit(&c, request(SMP, GET, NODE_INFO, SWITCH_LID));

    event = qtest_qmp_eventwait_ref(qts, "IB_RULE_BROKEN");
    report = qdict_get_qdict(event, "data");
    g_assert_cmpstr(qdict_get_str(report, "node"), ==, "/machine/ib-switch");
    g_assert_cmpstr(qdict_get_str(report, "rule"), ==, "forwarding-loop");
    assert_contains(qdict_get_str(report, "message"), "at port 6");
    stop(&c, 1);
}

EHCA_TEST(umad, timeouts, UNOPENED)
{
    Message lost = request(SMP, GET, NODE_INFO, NO_LID), m;
    Client c;

    start();
    c = attach(1);
    submit(&c, lost);
    submit(&c, request(SA, GET, 1, SWITCH_LID));
    g_assert_cmpuint(take(&c).status, ==, 0);
    qtest_clock_step(qts, 799 * SCALE_MS);
    assert_silent(c.data);
    qtest_clock_step(qts, SCALE_MS);
    m = take(&c);
    g_assert_cmpuint(be32_to_cpu(m.status), ==, 110);
    g_assert_cmpmem(m.mad, 256, lost.mad, 256);
    assert_silent(c.data);

    /* With 256 requests pending, the next times out at once. */
    for (unsigned i = 0; i <= 256; i++) {
        lost.mad[23] = i == 256;
        submit(&c, lost);
    }
    m = take(&c);
    g_assert_cmpuint(be32_to_cpu(m.status), ==, 110);
    g_assert_cmpuint(m.mad[23], ==, 1);
    stop(&c, 1);
}

EHCA_TEST(umad, one_manager_until_it_dies, UNOPENED)
{
    Client manager, c;

    start();
    manager = attach(1);
    c = attach(2);
    g_assert_false(has_is_sm(&c));
    g_assert_cmpuint(control(&manager, SET_ISSM, 1).type, ==, SET_ISSM);
    g_assert_cmpuint(control(&c, SET_ISSM, 1).type, ==, REFUSED);
    control(&c, SET_ISSM, 0);
    g_assert_true(has_is_sm(&c));

    close_abruptly(&manager);
    for (unsigned tries = 0; has_is_sm(&c); tries++) {
        g_assert_cmpuint(tries, <, 6000);
        g_usleep(10000);
    }
    g_assert_cmpuint(control(&c, SET_ISSM, 1).type, ==, SET_ISSM);
    stop(&c, 1);
}

EHCA_TEST(umad, trap_repress_gets_its_tid_back, UNOPENED)
{
    Message m = request(SMP, TRAP, 2, OWN_LID);
    Client c;

    start();
    c = attach(1);
    control(&c, SET_ISSM, 1);

    /* The manager gets its own trap, and then its TrapRepress as a request. */
    stw_be_p(m.mad + 16, SM_INFO);
    submit(&c, m);
    do {
        m = take(&c);
    } while (m.mad[3] != TRAP);
    m.mad[3] = REPRESS;
    stw_be_p(m.mad + 10, 7);
    submit(&c, m);
    do {
        m = take(&c);
    } while (m.mad[3] != REPRESS);
    g_assert_cmphex(ldq_be_p(m.mad + 8), ==, TID);
    stop(&c, 1);
}

/* The built-in SA would run out of RMPP transfers if ib-umad left them open. */
EHCA_TEST(umad, tables, UNOPENED)
{
    Client c;

    start();
    c = attach(1);
    for (unsigned i = 0; i < 20; i++) {
        Message m;

        submit(&c, request(SA, GET_TABLE, MEMBER_RECORD, SWITCH_LID));
        m = take(&c);
        g_assert_cmphex(lduw_be_p(m.mad + 4), ==, 0);
        g_assert_cmpuint(be64_to_cpu(m.length), ==, 56 + 56);
        g_assert_cmpmem(m.mad + 56, 4, "\xff\x12\x40\x1b", 4);
    }
    stop(&c, 1);
}

EHCA_TEST(umad, junk, UNOPENED)
{
    static const uint8_t zeros[4096];
    static const size_t sizes[] = { 0, 1, 79, 80, 81, 287, 288, 289, 4096 };
    Message m = request(SMP, GET, NODE_INFO, SWITCH_LID);
    Client c;

    start();
    c = attach(1);
    for (unsigned i = 0; i < ARRAY_SIZE(sizes); i++) {
        put(c.control, zeros, sizes[i]);
        put(c.data, zeros, sizes[i]);
    }
    m.length = cpu_to_be64(257);
    submit(&c, m);
    g_assert_cmpuint(control(&c, 1000, 0).type, ==, REFUSED);
    g_assert_cmpuint(control(&c, CONNECT, 2).type, ==, REFUSED);
    ping(&c);
    g_assert_cmpint(drops("dropped-junk"), ==, 2 * ARRAY_SIZE(sizes) + 1);
    stop(&c, 1);
}

EHCA_TEST(umad, sixteen_clients, UNOPENED)
{
    Client c[17];

    start();
    for (unsigned i = 0; i < 16; i++) {
        c[i] = attach(i);
    }
    c[16] = open_client(16);
    g_assert_cmpuint(control(&c[16], CONNECT, 16).type, ==, REFUSED);
    close_abruptly(&c[3]);
    c[3] = attach(17);
    ping(&c[3]);
    stop(c, 17);
}

EHCA_TEST(umad, deaf_client, UNOPENED)
{
    Client c[2];

    start();
    c[0] = attach(1);
    c[1] = attach(2);
    for (unsigned sent = 0; !drops("dropped-queue-full"); sent += 100) {
        g_assert_cmpuint(sent, <, 1000000);
        for (unsigned i = 0; i < 100; i++) {
            submit(&c[0], request(SMP, GET, NODE_INFO, SWITCH_LID));
        }
    }
    ping(&c[1]);
    stop(c, 2);
}

EHCA_TEST(umad, other_user, UNOPENED)
{
    Client c;
    pid_t child;
    int status;

    if (getuid()) {
        g_test_skip("only root can become another user");
        return;
    }
    start();
    c = attach(1);
    child = fork();
    if (!child) {
        Control leave = { 0xdeadbeef, c.number, DISCONNECT };

        g_assert_no_errno(setuid(OTHER_USER));
        put(c.control, &leave, sizeof(leave));
        submit(&c, request(SMP, GET, NODE_INFO, OWN_LID));
        _exit(0);
    }
    g_assert_cmpint(waitpid(child, &status, 0), ==, child);
    g_assert_cmpint(status, ==, 0);
    g_assert_cmpuint(control(&c, GET_PORT_INFO, 0).type, ==, GET_PORT_INFO);
    ping(&c);
    g_assert_cmpint(drops("dropped-foreign"), ==, 2);
    stop(&c, 1);
}

EHCA_TEST(umad, stopped_machine, UNOPENED)
{
    g_autoptr(QDict) reply = NULL;
    Client c;

    start();
    c = attach(1);
    qtest_qmp_assert_success(qts, "{'execute': 'stop'}");
    submit(&c, request(SMP, GET, NODE_INFO, SWITCH_LID));
    reply = qtest_qmp_assert_failure_ref(qts, "{'execute': 'migrate',"
        " 'arguments': {'uri': 'file:/dev/null'}}");
    assert_contains(qdict_get_str(reply, "desc"),
                    "non-migratable device 'ib-umad'");
    assert_silent(c.data);
    qtest_qmp_assert_success(qts, "{'execute': 'cont'}");
    expect_node(&c, SWITCH_LID);
    stop(&c, 1);
}

EHCA_TEST(umad, no_snapshot, UNOPENED)
{
    g_autofree char *image = temp_file(), *said = NULL, *list = NULL;
    Client c;

    start();
    c = attach(1);
    attach_image(&(Fixture) { .qts = qts }, image, true);
    said = qtest_hmp(qts, "savevm s0");
    assert_contains(said, "non-migratable device 'ib-umad'");
    list = qtest_hmp(qts, "info snapshots");
    assert_contains(list, "no snapshot");
    ping(&c);
    stop(&c, 1);
    unlink(image);
}
