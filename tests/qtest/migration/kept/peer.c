/*
 * eHCA qtests: the test as a channel adapter at the far end of a link
 *
 * It speaks docs/specs/link-protocol.rst, answers the subnet manager, and puts
 * every other packet into the transcript.  It waits until QEMU has dealt with
 * each frame, so that a run repeats exactly.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qobject/qdict.h"
#include "peer.h"

#define OWN_SESSION 0x5e551000
#define OWN_GUID 0x9900
#define MAX_POLLS 60000

enum { HELLO = 1, DATA = 2, WANTS_ANSWER = 1 };
enum { RECORD_PACKET = 1, RECORD_HOLDS = 2 };

/* Offsets in a frame */
enum {
    AT_TYPE = 5, AT_FLAGS = 6, AT_SESSION = 8, AT_ECHO = 12, AT_LANES = 16,
    AT_RECORDS = 32, HELLO_SIZE = 36,
};

/* A datagram has an LRH, a BTH and a DETH, and ends with two CRCs. */
enum { HEADERS = 28, CRCS = 6, MAX_PACKET = HEADERS + MAD_SIZE + CRCS };

enum { CLASS_LID_ROUTED = 1, CLASS_DIRECTED = 0x81 };
enum { NODE_INFO = 0x11, PORT_INFO = 0x15 };

static const uint16_t windows[LANES] = { 6, 4 };

/* These are global because HcaIo's wait callback has no argument for them. */
static Peer *all_peers;
static unsigned peer_count;

uint64_t peer_link_number(Peer *p, const char *name)
{
    g_autoptr(QDict) reply = qtest_qmp(p->run->f->qts,
                                       "{'execute': 'query-ib-links'}");
    const QListEntry *e = qlist_first(qdict_get_qlist(reply, "return"));

    for (unsigned i = 0; i < p->index; i++) {
        e = qlist_next(e);
    }
    return member_u64(qobject_to(QDict, e->value), name);
}

uint16_t peer_lid(const Peer *p)
{
    return lduw_be_p(p->port_info + 16);
}

static void put_frame(Peer *p, const uint8_t *frame, size_t size)
{
    uint64_t before = peer_link_number(p, "frames-received");

    g_assert_cmpint(send(p->run->fds[p->index], frame, size, 0), ==, size);
    for (int i = 0; peer_link_number(p, "frames-received") == before; i++) {
        g_assert_cmpint(i, <, MAX_POLLS);
    }
}

static void write_header(Peer *p, uint8_t *frame, uint8_t type)
{
    memcpy(frame, "IBLK\1", 5);
    frame[AT_TYPE] = type;
    stl_be_p(frame + AT_SESSION, OWN_SESSION + p->index);
    stl_be_p(frame + AT_ECHO, p->echo);
}

/* A data frame with the credits, and with @packet unless @size is 0 */
static void put_data(Peer *p, const uint8_t *packet, size_t size)
{
    uint8_t frame[AT_RECORDS + 10 + MAX_PACKET] = { }, *at = frame + AT_RECORDS;

    write_header(p, frame, DATA);
    for (unsigned lane = 0; lane < LANES; lane++) {
        if (!p->stalled[lane]) {
            p->limit[lane] = p->received[lane] + windows[lane];
        }
        stl_be_p(frame + AT_LANES + 8 * lane, p->sent[lane]);
        stl_be_p(frame + AT_LANES + 8 * lane + 4, p->limit[lane]);
    }
    if (p->hold) {
        stl_be_p(at, RECORD_HOLDS << 16 | 2);
        stw_be_p(at + 4, p->hold);
        at += 6;
    }
    if (size) {
        stl_be_p(at, RECORD_PACKET << 16 | size);
        memcpy(at + 4, packet, size);
        at += 4 + size;
        p->sent[packet[0] >> 4 == 15 ? LANE_SMP : LANE_DATA]++;
    }
    put_frame(p, frame, at - frame);
}

void peer_grant(Peer *p)
{
    put_data(p, NULL, 0);
}

/* QP 0 stands for an SMP. */
static void put_packet(Peer *p, uint16_t slid, HcaAddress to,
                       const uint8_t *payload, size_t length)
{
    uint8_t packet[MAX_PACKET] = { to.qpn ? 0 : 0xf0, 2 };

    stw_be_p(packet + 2, to.lid);
    stw_be_p(packet + 4, (HEADERS + length + 4) / 4);
    stw_be_p(packet + 6, slid);
    stl_be_p(packet + 8, 0x6400ffff);
    stl_be_p(packet + 12, to.qpn);
    stl_be_p(packet + 16, to.qpn ? p->sent[LANE_DATA] : 0);
    stl_be_p(packet + 20, to.qkey);
    stl_be_p(packet + 24, to.qpn ? PEER_QP : 0);
    memcpy(packet + HEADERS, payload, length);
    put_data(p, packet, HEADERS + length + CRCS);
}

static void set_port_info(Peer *p, const uint8_t *in)
{
    enum { PREFIX_AND_LIDS = 8, STATE = 32, MTU = 36, VLS = 43, TIMEOUT = 51 };

    memcpy(p->port_info + PREFIX_AND_LIDS, in + PREFIX_AND_LIDS, 12);
    if (in[STATE] & 15) {
        p->port_info[STATE] = 0x10 | (in[STATE] & 15);
    }
    p->port_info[MTU] = in[MTU];
    p->port_info[VLS] = in[VLS];
    p->port_info[TIMEOUT] = in[TIMEOUT] & 0x1f;
}

static void answer_manager(Peer *p, uint8_t *smp)
{
    enum { HOP_POINTER = 6, RETURN_PATH = 192, RETURNING = 0x8000 };
    uint8_t *data = smp + MAD_DATA;

    if (lduw_be_p(smp + MAD_ATTRIBUTE) == NODE_INFO) {
        /* A channel adapter with one port */
        stl_be_p(data, 0x01010101);
        stq_be_p(data + 12, OWN_GUID + 16 * p->index);
        stq_be_p(data + 20, OWN_GUID + 16 * p->index + 1);
        data[36] = 1;
    } else if (lduw_be_p(smp + MAD_ATTRIBUTE) == PORT_INFO) {
        if (smp[MAD_METHOD] == MAD_SET) {
            set_port_info(p, data);
        }
        memcpy(data, p->port_info, sizeof(p->port_info));
    }
    smp[MAD_METHOD] = MAD_RESPONSE | MAD_GET;
    stw_be_p(smp + MAD_STATUS, RETURNING);
    smp[RETURN_PATH + smp[HOP_POINTER]] = 1;
    put_packet(p, 0xffff, (HcaAddress) { 0xffff }, smp, MAD_SIZE);
}

static void make_payload(uint8_t *payload)
{
    for (unsigned i = 0; i < PEER_PAYLOAD; i++) {
        payload[i] = 1 + i;
    }
}

static void take_packet(Peer *p, uint8_t *packet, size_t size)
{
    uint8_t *mad = packet + HEADERS, payload[PEER_PAYLOAD];
    bool is_smp = packet[0] >> 4 == 15;

    p->received[is_smp ? LANE_SMP : LANE_DATA]++;
    if (!is_smp) {
        make_payload(payload);
        g_assert_cmpmem(packet + size - CRCS - PEER_PAYLOAD, PEER_PAYLOAD,
                        payload, PEER_PAYLOAD);
        note_bytes(p->run, "datagram", packet, size - CRCS - PEER_PAYLOAD);
        p->datagrams++;
    } else if (mad[MAD_CLASS] == CLASS_DIRECTED) {
        note_bytes(p->run, "request of the manager", mad, MAD_MODIFIER + 4);
        answer_manager(p, mad);
    } else {
        g_autofree char *what = g_strdup_printf(
            "SMP from LID %u, attribute 0x%x", lduw_be_p(packet + 6),
            lduw_be_p(mad + MAD_ATTRIBUTE));

        note_bytes(p->run, what, packet, size - CRCS);
        if (mad[MAD_METHOD] == MAD_TRAP) {
            p->traps++;
        } else {
            memcpy(p->smp, mad, MAD_SIZE);
        }
    }
}

static void take_data(Peer *p, uint8_t *frame, size_t size)
{
    bool owed = lduw_be_p(frame + AT_FLAGS) & WANTS_ANSWER;

    g_assert_cmphex(ldl_be_p(frame + AT_SESSION), ==, (int32_t)p->echo);
    g_assert_cmphex(ldl_be_p(frame + AT_ECHO), ==, OWN_SESSION + p->index);
    for (unsigned lane = 0; lane < LANES; lane++) {
        g_assert_cmpuint(ldl_be_p(frame + AT_LANES + 8 * lane), ==,
                         p->received[lane]);
    }
    note_bytes(p->run, "credits", frame + AT_LANES, AT_RECORDS - AT_LANES);
    for (uint8_t *at = frame + AT_RECORDS; at < frame + size;
         at += 4 + lduw_be_p(at + 2)) {
        if (lduw_be_p(at) == RECORD_PACKET) {
            take_packet(p, at + 4, lduw_be_p(at + 2));
            owed = true;
        } else {
            note_bytes(p->run, "holds", at + 4, lduw_be_p(at + 2));
        }
    }
    if (owed) {
        peer_grant(p);
    }
}

/* Returns whether a frame had come.  Skips QEMU's RARPs after a load. */
static bool take_frame(Peer *p)
{
    uint8_t frame[32 * KiB];
    ssize_t size;

    do {
        size = recv(p->run->fds[p->index], frame, sizeof(frame), MSG_DONTWAIT);
    } while (size > 0 && memcmp(frame, "IBLK", 4));
    if (size > 0 && frame[AT_TYPE] == DATA) {
        take_data(p, frame, size);
    } else if (size > 0 && !p->run->transcript) {
        p->echo = ldl_be_p(frame + AT_SESSION);
    } else if (size > 0) {
        note_bytes(p->run, "hello", frame, size);
    }
    return size > 0;
}

void peers_run(int64_t ns)
{
    bool busy = true;

    step_clock(all_peers->run->f, ns);
    while (busy) {
        busy = false;
        for (unsigned i = 0; i < peer_count; i++) {
            busy |= take_frame(&all_peers[i]);
        }
    }
}

static bool wait_with_peers(HcaIo *io, unsigned round)
{
    peers_run(SCALE_MS << MIN(round / 4, 6));
    return round < 200;
}

/* Port 7, polling, 1X or 4X, SDR, MTU 2048 */
static void put_hello(Peer *p)
{
    uint8_t frame[HELLO_SIZE] = { [24] = 7, 2, 3, 1, HCA_MTU_2048 };

    write_header(p, frame, HELLO);
    stq_be_p(frame + 16, OWN_GUID + 16 * p->index);
    stw_be_p(frame + 32, windows[LANE_SMP]);
    stw_be_p(frame + 34, windows[LANE_DATA]);
    put_frame(p, frame, sizeof(frame));
}

void peers_open(Run *r, Peer *peers, unsigned count)
{
    all_peers = peers;
    peer_count = count;
    r->f->io.wait = wait_with_peers;
    for (unsigned i = 0; i < count; i++) {
        /* PortInfo: port 1, 4X, in Init, SDR, one VL, MTU 2048 */
        peers[i] = (Peer) {
            r, i, new_page(r->f),
            .port_info = { [28] = 1, 3, 3, 2, 0x12, 0x52, 0, 0x11, 0x40, 0x10,
                           [41] = HCA_MTU_2048, [43] = 0x10 },
        };
    }
    for (unsigned i = 0; i < count; i++) {
        put_hello(&peers[i]);
        while (take_frame(&peers[i])) {
            continue;
        }
        put_hello(&peers[i]);
    }
    for (unsigned i = 0; i < 20; i++) {
        peers_run(SCALE_MS);
    }
}

static void copy_session(Peer *p, bool saving)
{
    QTestState *qts = p->run->f->qts;
    uint32_t *words[] = {
        &p->echo, &p->sent[0], &p->sent[1], &p->received[0], &p->received[1],
        &p->limit[0], &p->limit[1],
    };

    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        if (saving) {
            qtest_writel(qts, p->page + 4 * i, *words[i]);
        } else {
            *words[i] = qtest_readl(qts, p->page + 4 * i);
        }
    }
}

void peer_save(Peer *p)
{
    copy_session(p, true);
}

void peer_load(Peer *p)
{
    copy_session(p, false);
    p->datagrams = p->traps = 0;
}

void peer_send_datagram(Peer *p, HcaAddress to)
{
    uint8_t payload[PEER_PAYLOAD];

    make_payload(payload);
    put_packet(p, peer_lid(p), to, payload, sizeof(payload));
}

void peer_send_smp(Peer *p, uint16_t lid, uint8_t method, uint16_t attribute,
                   uint32_t modifier, uint64_t mkey)
{
    enum { MKEY = 24, DATA_SIZE = 64 };
    uint8_t smp[MAD_SIZE];

    mad_init(smp, CLASS_LID_ROUTED, method, attribute, ++p->tid);
    stl_be_p(smp + MAD_MODIFIER, modifier);
    stq_be_p(smp + MKEY, mkey);
    if (method == MAD_SET) {
        memcpy(smp + MAD_DATA, p->smp + MAD_DATA, DATA_SIZE);
    }
    put_packet(p, peer_lid(p), (HcaAddress) { lid }, smp, sizeof(smp));
}

uint8_t *peer_call(Peer *p, uint16_t lid, uint8_t method, uint16_t attribute,
                   uint32_t modifier)
{
    peer_send_smp(p, lid, method, attribute, modifier, PEER_MKEY);
    for (int i = 0; ldq_be_p(p->smp + MAD_TID) != p->tid; i++) {
        g_assert_cmpint(i, <, 100);
        peers_run(SCALE_US);
    }
    g_assert_cmphex(lduw_be_p(p->smp + MAD_STATUS), ==, 0);
    return p->smp + MAD_DATA;
}

void peer_misbehave(Peer *p)
{
    uint8_t frame[AT_RECORDS] = { };

    for (unsigned junk = 0; junk < 3; junk++) {
        put_frame(p, frame, sizeof(frame));
    }
    write_header(p, frame, DATA);
    frame[AT_ECHO] ^= 1;
    for (unsigned stale = 0; stale < 2; stale++) {
        put_frame(p, frame, sizeof(frame));
    }

    /* Four packets are lost, and the next is malformed. */
    p->sent[LANE_DATA] += 4;
    put_data(p, (uint8_t[8]) { }, 8);
    peers_run(SCALE_US);
}
