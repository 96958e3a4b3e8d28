/*
 * eHCA qtests: the kept scenarios of the IPoIB and RoCE gateways
 *
 * The test is the Ethernet.  At the save each gateway has frames queued in both
 * directions: inward because the clock stands, and outward because the socket
 * is full or a neighbour has not answered.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qobject/qdict.h"
#include "../sections.h"
#include "gsi.h"

#define MAX_POLLS 60000
#define EVERYONE "\xff\xff\xff\xff\xff\xff"

/* Offsets in a frame */
enum {
    SOURCE = 6, TYPE = 12, IP = 14, IP_CLASS = 15, IP_ID = 18, IP_HOPS = 22,
    IP_SUM = 24, IP_FROM = 26, IP_TO = 30, UDP_SUM = 40, BTH_RESERVED = 46,
    ROCE_DATA = 62, ARP_FROM = 22, ARP_TO = 32,
};

enum { TYPE_IP = 0x0800, TYPE_ARP = 0x0806, TYPE_RARP = 0x8035 };

typedef struct Frame {
    size_t size;
    uint8_t data[256];
} Frame;

typedef struct Gateway {
    Gsi gsi[HCA_MAX_PORTS];
    Endpoint ends[HCA_MAX_PORTS];
    uint8_t macs[HCA_MAX_PORTS][6];     /* of the ports, on the Ethernet */
    HcaAddress hosts[2];                /* of Ethernet hosts, on the subnet */
    Frame inward;
} Gateway;

static const char *const host_macs[] = {
    "\x52\x54\x00\x12\x34\x56", "\x52\x54\x00\xab\xcd\xef",
};

static int64_t gateway_number(Run *r, const char *name)
{
    g_autoptr(QDict) reply = qtest_qmp(r->f->qts,
        "{'execute': 'qom-get', 'arguments': {'path': 'gw', 'property': %s}}",
        name);

    return qdict_get_int(reply, "return");
}

static void note_drops(Run *r, const char *causes)
{
    g_auto(GStrv) list = g_strsplit(causes, " ", 0);

    for (char **cause = list; *cause; cause++) {
        g_autofree char *name = g_strconcat("dropped-", *cause, NULL);

        note(r, "%s: %" PRId64, name, gateway_number(r, name));
    }
}

/*
 * Send @frame @count times, and then a marker that the gateway drops.  Once
 * that drop is counted, the gateway has received all the frames.
 */
static void put_frames(Run *r, const Frame *frame, unsigned count)
{
    static const uint8_t marker[60];
    int64_t before = gateway_number(r, "dropped-protocol");

    while (count--) {
        g_assert_cmpint(send(r->fds[0], frame->data, frame->size, 0), ==,
                        frame->size);
    }
    g_assert_cmpint(send(r->fds[0], marker, sizeof(marker), 0), >, 0);
    for (int i = 0; gateway_number(r, "dropped-protocol") == before; i++) {
        g_assert_cmpint(i, <, MAX_POLLS);
    }
}

/* The next frame, or one of size 0.  Skips QEMU's RARPs after a load. */
static Frame poll_frame(Run *r)
{
    Frame frame;
    ssize_t size;

    do {
        size = recv(r->fds[0], frame.data, sizeof(frame.data), MSG_DONTWAIT);
    } while (size > 0 && lduw_be_p(frame.data + TYPE) == TYPE_RARP);
    frame.size = MAX(size, 0);
    if (frame.size) {
        note_bytes(r, "frame", frame.data, frame.size);
    }
    return frame;
}

static Frame expect_frame(Run *r, const void *to, uint16_t type)
{
    Frame frame;

    step_clock(r->f, SCALE_MS);
    frame = poll_frame(r);
    g_assert_cmpuint(frame.size, >, 0);
    g_assert_cmpmem(frame.data, 6, to, 6);
    g_assert_cmphex(lduw_be_p(frame.data + TYPE), ==, type);
    return frame;
}

static void expect_no_frame(Run *r)
{
    Frame frame = poll_frame(r);

    g_assert_cmpuint(frame.size, ==, 0);
}

static void post_unsignalled(Endpoint *end, HcaAddress to, HcaSge sge)
{
    HcaSend wr = datagram(to, 0, &sge);

    wr.flags = 0;
    hca_post_send(&end->qp, &wr);
}

/* IPoIB */

#define IPOIB_HEADER 4
#define IPOIB_QKEY 0xb1b
#define IPOIB_MLID 0xc000
#define IP_SIZE 100

/* More frames than the socket takes with its smallest SO_SNDBUF */
#define OUTWARD 24

#define IPOIB_DROPS "not-joined malformed protocol multicast unknown-source " \
    "unknown-destination loop too-long no-path queue-full"

/* An IPv4 packet whose id and data are @number */
static Frame ip_frame(const void *to, const void *from, uint8_t number)
{
    Frame frame = { IP + IP_SIZE };
    uint8_t *data = frame.data;
    uint32_t sum = 0;

    memset(data, number, frame.size);
    memcpy(data, to, 6);
    memcpy(data + SOURCE, from, 6);
    stw_be_p(data + TYPE, TYPE_IP);
    stl_be_p(data + IP, 0x45000000 | IP_SIZE);
    stq_be_p(data + IP_ID, (uint64_t)number << 48 | 0x40fd0000);
    stq_be_p(data + IP_FROM, 0x0a0000010a000002);
    for (unsigned at = IP; at < IP + 20; at += 2) {
        sum += lduw_be_p(data + at);
    }
    stw_be_p(data + IP_SUM, ~(sum % 0xffff));
    return frame;
}

static HcaSge write_ipoib(Endpoint *end, uint8_t number)
{
    Frame frame = ip_frame(EVERYONE, EVERYONE, number);
    uint8_t header[IPOIB_HEADER] = { TYPE_IP >> 8 };

    hca_mr_write(&end->out, 0, header, sizeof(header));
    hca_mr_write(&end->out, IPOIB_HEADER, frame.data + IP, IP_SIZE);
    return hca_sge(&end->out, 0, IPOIB_HEADER + IP_SIZE);
}

static void assert_ip(const uint8_t *packet, uint8_t number)
{
    Frame frame = ip_frame(EVERYONE, EVERYONE, number);

    g_assert_cmpmem(packet, IP_SIZE, frame.data + IP, IP_SIZE);
}

/* Each receive has a place of its own, since several complete at once. */
static void post_ip_receive(Endpoint *end, uint8_t number)
{
    HcaSge sge = hca_sge(&end->in, 256 * number, 256);

    hca_post_recv(&end->qp, number, &sge, 1);
}

static HcaCompletion expect_ip(Run *r, Endpoint *end, uint8_t number)
{
    HcaCompletion wc = expect_wc(&end->recv_cq, number, HCA_WC_OK);
    uint8_t bytes[HCA_GRH_SIZE + IPOIB_HEADER + IP_SIZE];

    hca_mr_read(&end->in, 256 * number, bytes, sizeof(bytes));
    assert_ip(bytes + HCA_GRH_SIZE + IPOIB_HEADER, number);
    note(r, "packet from LID %u QP 0x%x SL %u", wc.src_lid, wc.src_qpn, wc.sl);
    note_bytes(r, "its GRH", bytes, HCA_GRH_SIZE);
    return wc;
}

static void send_inward(Run *r, const void *to, unsigned host, uint8_t number)
{
    Frame frame = ip_frame(to, host_macs[host], number);

    put_frames(r, &frame, 1);
}

/* The gateway learns both ports and both hosts, and the path to port 1. */
static void introduce_stations(Run *r, Gateway *g)
{
    for (unsigned i = 0; i < HCA_MAX_PORTS; i++) {
        Endpoint *end = &g->ends[i];

        gsi_open(r, &g->gsi[i], i + 1);
        create_endpoint(r->f->hca, end, i + 1, (HcaQpAttr) { HCA_UD });
        assert_ok(hca_start_ud(r->f->hca, &end->qp, i + 1, IPOIB_QKEY));
        post_multicast(end, 0, IPOIB_MLID, IPOIB_QKEY, write_ipoib(end, 0));
        memcpy(g->macs[i], expect_frame(r, EVERYONE, TYPE_IP).data + SOURCE, 6);
    }
    sa_join(&g->gsi[0], 0, JOIN_FULL);
    assert_ok(hca_h_attach(r->f->fw, g->ends[0].qp.handle, IPOIB_MLID,
                           group_gid(0)));
    for (unsigned host = 0; host < 2; host++) {
        HcaCompletion wc;

        post_ip_receive(&g->ends[0], host);
        send_inward(r, g->macs[0], host, host);
        wc = expect_ip(r, &g->ends[0], host);
        g->hosts[host] = (HcaAddress) { wc.src_lid, wc.src_qpn, IPOIB_QKEY,
                                        .mtu = HCA_MTU_2048 };
    }
}

static void prepare_ipoib(Run *r, void *state)
{
    const int narrow = 1;
    Gateway *g = state;
    Endpoint *end = &g->ends[0];
    Frame frame;

    introduce_stations(r, g);
    put_frames(r, &(Frame) { 5 }, 1);
    frame = ip_frame("\x01\x00\x5e\x00\x00\x01", host_macs[0], 0);
    put_frames(r, &frame, 2);
    frame = ip_frame(EVERYONE, g->macs[1], 0);
    put_frames(r, &frame, 3);
    frame = ip_frame(host_macs[1], host_macs[0], 0);
    put_frames(r, &frame, 4);

    g_assert_no_errno(setsockopt(r->qemu_fds[0], SOL_SOCKET, SO_SNDBUF, &narrow,
                                 sizeof(narrow)));
    for (unsigned number = 1; number <= OUTWARD; number++) {
        post_unsignalled(end, g->hosts[0], write_ipoib(end, number));
        step_clock(r->f, SCALE_US);
    }

    /* A doorbell would let the gateway run, so these come first. */
    post_ip_receive(end, 2);
    post_ip_receive(&g->ends[1], 3);
    post_ip_receive(end, 4);
    send_inward(r, g->macs[0], 0, 2);
    send_inward(r, g->macs[1], 1, 3);
    send_inward(r, EVERYONE, 1, 4);
    assert_no_wc_yet(&end->recv_cq);
}

static void resume_ipoib(Run *r, void *state)
{
    Gateway *g = state;
    Frame frame = expect_frame(r, host_macs[0], TYPE_IP);
    unsigned number = lduw_be_p(frame.data + IP_ID);

    /* The first ones were in the socket, and are lost. */
    g_assert_cmpuint(number, <, OUTWARD);
    while (number < OUTWARD) {
        assert_ip(expect_frame(r, host_macs[0], TYPE_IP).data + IP, ++number);
    }
    g_assert_true(qtest_qom_get_bool(r->f->qts, "gw", "joined"));
    expect_ip(r, &g->ends[0], 2);
    expect_ip(r, &g->ends[1], 3);
    expect_ip(r, &g->ends[0], 4);
    note_drops(r, IPOIB_DROPS);
    checkpoint(r, "drained");

    /* Without a GRH or an ARP packet, only the tables tell who is who. */
    for (unsigned i = 0; i < HCA_MAX_PORTS; i++) {
        post_unsignalled(&g->ends[i], g->hosts[!i],
                         write_ipoib(&g->ends[i], 5));
        frame = expect_frame(r, host_macs[!i], TYPE_IP);
        g_assert_cmpmem(frame.data + SOURCE, 6, g->macs[i], 6);
        assert_ip(frame.data + IP, 5);
    }
    settle(r->f);
    expect_no_frame(r);

    /* These count the gateway's joins and path queries. */
    pma_read(&g->gsi[0], (Pma) { g->gsi[0].port->info.sm_lid, 1, 3 });
    note_drops(r, IPOIB_DROPS);
    checkpoint(r, "forwarded");
}

const Scenario ipoib_scenario = {
    "ipoib", "-device ehca -device ib-gateway,id=gw,netdev=n0,mtu=1400", 1,
    sizeof(Gateway), prepare_ipoib, resume_ipoib,
};

/* RoCE */

/* The gateway's default; a port has this plus its LID. */
#define ROCE_BASE 0x0a4e0000
#define HOST_IP(host) (ROCE_BASE + 200 + (host))
#define ROCE_LENGTH 60

#define ROCE_DROPS "address protocol malformed checksum fragment icrc opcode " \
    "partition management too-long unresolved queue-full port-down"

/* A host asks for port 1, and so makes itself known. */
static void send_arp(Run *r, Gateway *g, unsigned host)
{
    Frame frame = { 60 };

    memcpy(frame.data, EVERYONE, 6);
    memcpy(frame.data + SOURCE, host_macs[host], 6);
    stw_be_p(frame.data + TYPE, TYPE_ARP);
    stq_be_p(frame.data + IP, 0x0001080006040001);
    memcpy(frame.data + ARP_FROM, host_macs[host], 6);
    stl_be_p(frame.data + ARP_FROM + 6, HOST_IP(host));
    stl_be_p(frame.data + ARP_TO + 6, ROCE_BASE + address_of(g->ends).lid);
    put_frames(r, &frame, 1);
}

static void expect_arp_request(Run *r, unsigned host)
{
    Frame frame = expect_frame(r, EVERYONE, TYPE_ARP);

    g_assert_cmphex(ldl_be_p(frame.data + ARP_TO + 6), ==, HOST_IP(host));
}

static void send_roce(Gateway *g, unsigned host)
{
    post_unsignalled(g->ends, g->hosts[host],
                     hca_sge(&g->ends->out, 0, ROCE_LENGTH));
}

static Frame expect_roce(Run *r, unsigned host)
{
    Frame frame = expect_frame(r, host_macs[host], TYPE_IP);

    for (unsigned i = 0; i < ROCE_LENGTH; i++) {
        g_assert_cmpuint(frame.data[ROCE_DATA + i], ==, 1 + i);
    }
    return frame;
}

/* The same datagram from its receiver, with a new ICRC */
static Frame reflect(Frame out)
{
    Frame in = out, masked;

    memcpy(in.data, out.data + SOURCE, 6);
    memcpy(in.data + SOURCE, out.data, 6);
    memcpy(in.data + IP_FROM, out.data + IP_TO, 4);
    memcpy(in.data + IP_TO, out.data + IP_FROM, 4);
    masked = in;
    memset(masked.data + IP - 8, 0xff, 8);
    masked.data[IP_CLASS] = masked.data[IP_HOPS] = 0xff;
    masked.data[BTH_RESERVED] = 0xff;
    stw_be_p(masked.data + IP_SUM, 0xffff);
    stw_be_p(masked.data + UDP_SUM, 0xffff);
    stl_le_p(in.data + in.size - 4,
             crc32_of(masked.data + IP - 8, in.size - (IP - 8) - 4));
    return in;
}

static void put_flawed(Run *r, Frame frame, unsigned at, unsigned count)
{
    frame.data[at] ^= 1;
    put_frames(r, &frame, count);
}

static void prepare_roce(Run *r, void *state)
{
    Gateway *g = state;
    Endpoint *end = g->ends;

    gsi_open(r, g->gsi, 1);
    open_endpoint(r->f->hca, end, 1, NULL);
    for (unsigned host = 0; host < 2; host++) {
        g->hosts[host] = address_of(end);
        g->hosts[host].lid = gateway_number(r, "lid");
        g->hosts[host].grh = true;
        g->hosts[host].dgid = (HcaGid) { 0, 0xffffULL << 32 | HOST_IP(host) };
        g->hosts[host].traffic_class = 0x28;
        g->hosts[host].hop_limit = 9;
    }
    send_arp(r, g, 0);
    expect_frame(r, host_macs[0], TYPE_ARP);
    send_roce(g, 0);
    g->inward = reflect(expect_roce(r, 0));
    post_recv(end, 0, ROCE_LENGTH);
    put_frames(r, &g->inward, 1);
    expect_wc(&end->recv_cq, 0, HCA_WC_OK);
    assert_received(end, ROCE_LENGTH);

    put_frames(r, &(Frame) { 5 }, 1);
    put_flawed(r, g->inward, 5, 2);
    put_flawed(r, g->inward, IP_SUM, 3);
    put_flawed(r, g->inward, ROCE_DATA, 4);

    /* The gateway sends two of its three ARP requests for the second host. */
    send_roce(g, 1);
    send_roce(g, 1);
    expect_arp_request(r, 1);
    step_clock(r->f, 1400 * SCALE_MS);
    expect_arp_request(r, 1);
    post_recv(end, 1, ROCE_LENGTH);
    post_recv(end, 2, ROCE_LENGTH);
    put_frames(r, &g->inward, 2);
    assert_no_wc_yet(&end->recv_cq);
}

static void resume_roce(Run *r, void *state)
{
    Gateway *g = state;
    Endpoint *end = g->ends;

    note_drops(r, ROCE_DROPS);
    checkpoint(r, "loaded");
    step_clock(r->f, SCALE_MS);
    g_assert_cmpuint(note_completions(r, &end->recv_cq), ==, 2);
    assert_received(end, ROCE_LENGTH);

    /* The first host needs no ARP request. */
    send_roce(g, 0);
    expect_roce(r, 0);
    step_clock(r->f, 550 * SCALE_MS);
    expect_no_frame(r);
    step_clock(r->f, 100 * SCALE_MS);
    expect_arp_request(r, 1);
    send_arp(r, g, 1);
    expect_roce(r, 1);
    expect_roce(r, 1);
    expect_frame(r, host_macs[1], TYPE_ARP);
    checkpoint(r, "resolved");

    /* The first host's entry ages 30 s after it was made. */
    for (unsigned i = 0; i < 2; i++) {
        step_clock(r->f, (i ? 1 : 27) * NANOSECONDS_PER_SECOND);
        expect_no_frame(r);
        send_roce(g, 0);
        expect_roce(r, 0);
    }
    expect_arp_request(r, 0);
    pma_read(g->gsi, (Pma) { g->gsi->port->info.sm_lid, 1, 2 });
    note_drops(r, ROCE_DROPS);
    checkpoint(r, "aged");
}

const Scenario roce_scenario = {
    "roce", "-device ehca,ports=1 -device ib-roce,id=gw,netdev=n0,mtu=1400", 1,
    sizeof(Gateway), prepare_roce, resume_roce,
};
