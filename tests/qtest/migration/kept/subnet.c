/*
 * eHCA qtests: the kept scenarios of a managed switch, and of an adapter whose
 * port has a link and a manager
 *
 * The peers read the nodes' state with SMPs, and the guest asks the SA and the
 * performance agents.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "peer.h"

#define SWITCH_PORTS 6

enum {
    SWITCH_INFO = 0x12, GUID_INFO = 0x14, PORT_INFO = 0x15, PKEY_TABLE = 0x16,
    SL_TO_VL = 0x17, VL_ARBITRATION = 0x18, LINEAR_TABLE = 0x19,
    MULTICAST_TABLE = 0x1b, SM_INFO = 0x20,
};

/* Offsets in PortInfo */
enum {
    PI_SM_LID = 18, PI_MKEY_LEASE = 26, PI_STATE = 32, PI_PHYS_STATE = 33,
    PI_MKEY_PROTECT = 34, PI_VL_HIGH_LIMIT = 38, PI_STALL_AND_HOQ = 42,
    PI_ENFORCEMENT = 43, PI_ERROR_THRESHOLDS = 53,
};

/* Modifiers of VLArbitrationTable */
enum { LOW_PRIORITY = 1 << 16, HIGH_PRIORITY = 3 << 16 };

typedef struct Subnet {
    Peer peers[MAX_NETDEVS];
    Gsi gsi[HCA_MAX_PORTS];
    Endpoint ends[HCA_MAX_PORTS], held;
    uint16_t mlid;
    uint64_t table_tid;
} Subnet;

static HcaAddress peer_address(const Peer *p)
{
    return (HcaAddress) { peer_lid(p), PEER_QP, TEST_QKEY,
                          .mtu = HCA_MTU_2048 };
}

static void post_datagrams(Endpoint *end, HcaAddress to, unsigned count)
{
    HcaSge sge = hca_sge(&end->out, 0, PEER_PAYLOAD);

    for (unsigned id = 0; id < count; id++) {
        HcaSend wr = datagram(to, id, &sge);

        hca_post_send(&end->qp, &wr);
    }
}

/* PortInfo, with no change of state asked for */
static uint8_t *edit_port_info(Peer *p, uint16_t lid, unsigned port)
{
    uint8_t *info = peer_call(p, lid, MAD_GET, PORT_INFO, port);

    info[PI_STATE] &= 0xf0;
    info[PI_PHYS_STATE] &= 0x0f;
    return info;
}

/* Give the settings that the manager leaves alone values of their own. */
static void configure_port(Peer *p, uint16_t lid, unsigned port)
{
    uint8_t *data = edit_port_info(p, lid, port);

    data[PI_VL_HIGH_LIMIT] = 0x30 + port;
    data[PI_STALL_AND_HOQ] = 5 << 5 | 17;
    data[PI_ENFORCEMENT] |= port % 2 ? 8 : 4;
    data[PI_ERROR_THRESHOLDS] = 0x9b;
    peer_call(p, lid, MAD_SET, PORT_INFO, port);

    stl_be_p(peer_call(p, lid, MAD_GET, PKEY_TABLE, port << 16) + 2,
             0x81230456 + port);
    peer_call(p, lid, MAD_SET, PKEY_TABLE, port << 16);
    stl_be_p(peer_call(p, lid, MAD_GET, SL_TO_VL, port) + 4, 0x12345670);
    peer_call(p, lid, MAD_SET, SL_TO_VL, port);
    stl_be_p(peer_call(p, lid, MAD_GET, VL_ARBITRATION, LOW_PRIORITY | port),
             0x01110222);
    peer_call(p, lid, MAD_SET, VL_ARBITRATION, LOW_PRIORITY | port);
    stl_be_p(data, 0x03330444);
    peer_call(p, lid, MAD_SET, VL_ARBITRATION, HIGH_PRIORITY | port);
}

/* @port is 0 for the port of an adapter that has @lid. */
static void read_port(Peer *p, uint16_t lid, unsigned port)
{
    peer_call(p, lid, MAD_GET, PORT_INFO, port);
    peer_call(p, lid, MAD_GET, PKEY_TABLE, port << 16);
    peer_call(p, lid, MAD_GET, SL_TO_VL, port);
    peer_call(p, lid, MAD_GET, VL_ARBITRATION, LOW_PRIORITY | port);
    peer_call(p, lid, MAD_GET, VL_ARBITRATION, HIGH_PRIORITY | port);
}

static void set_manager(Peer *p, uint16_t lid, uint16_t sm_lid, uint64_t mkey)
{
    uint8_t *info = edit_port_info(p, lid, 0);

    stq_be_p(info, mkey);
    stw_be_p(info + PI_SM_LID, sm_lid);
    stw_be_p(info + PI_MKEY_LEASE, mkey ? 30 : 0);
    info[PI_MKEY_PROTECT] = mkey ? 1 << 6 : 0;
    peer_call(p, lid, MAD_SET, PORT_INFO, 0);
}

/* The port sends its traps to the peer, which never represses them. */
static void open_traps(Peer *p, Endpoint *end)
{
    HcaAddress to = address_of(end);

    set_manager(p, to.lid, peer_lid(p), PEER_MKEY);
    peer_send_smp(p, to.lid, MAD_SET, GUID_INFO, 0, ~PEER_MKEY);
    peers_run(100 * SCALE_MS);
    to.qkey++;
    peer_send_datagram(p, to);
    peer_send_datagram(p, to);
    peers_run(SCALE_MS);
    g_assert_cmpuint(p->traps, ==, 2);
}

/* Each trap is repeated a subnet timeout, 1074 ms, after it was first sent. */
static void expect_traps(Peer *p)
{
    peers_run(850 * SCALE_MS);
    g_assert_cmpuint(p->traps, ==, 0);
    peers_run(130 * SCALE_MS);
    g_assert_cmpuint(p->traps, ==, 1);
    peers_run(100 * SCALE_MS);
    g_assert_cmpuint(p->traps, ==, 2);
}

static void make_groups(Subnet *s)
{
    sa_join(&s->gsi[0], 0, JOIN_FULL);
    sa_join(&s->gsi[0], 1, JOIN_FULL);
    s->mlid = sa_join(&s->gsi[0], 2, JOIN_FULL | JOIN_SEND_ONLY);
    sa_join(&s->gsi[0], 3, JOIN_FULL);
    sa_leave(&s->gsi[0], 1, JOIN_FULL);
}

static Pma switch_pma(Subnet *s, unsigned port)
{
    return (Pma) { s->gsi[0].port->info.sm_lid, 1, port };
}

static void configure_switch(Subnet *s)
{
    enum { DEFAULT_MULTICAST_PORTS = 9, LIFE_TIME = 11 };
    uint16_t lid = switch_pma(s, 0).lid, far = s->gsi[1].port->info.lid;
    Peer *p = &s->peers[0];
    uint8_t *info = peer_call(p, lid, MAD_GET, SWITCH_INFO, 0);

    stw_be_p(info + DEFAULT_MULTICAST_PORTS, 0x0506);
    info[LIFE_TIME] = 19 << 3;
    peer_call(p, lid, MAD_SET, SWITCH_INFO, 0);
    configure_port(p, lid, 2);
    configure_port(p, lid, 5);
    configure_port(p, far, 0);
    stq_be_p(peer_call(p, far, MAD_GET, GUID_INFO, 0) + 16, 0xabcdef0123);
    peer_call(p, far, MAD_SET, GUID_INFO, 0);
}

/* The second peer's link fills up, so the first peer's link gets a backlog. */
static void congest(Subnet *s)
{
    s->peers[1].stalled[LANE_DATA] = true;
    for (int i = 0; peer_link_number(&s->peers[0], "backlog") < 3; i++) {
        g_assert_cmpint(i, <, 200);
        peer_send_datagram(&s->peers[0], peer_address(&s->peers[1]));
        peers_run(SCALE_US);
    }
}

static void prepare_switch(Run *r, void *state)
{
    Subnet *s = state;
    HcaAddress nowhere = { 0x300, PEER_QP, .mtu = HCA_MTU_2048 };

    peers_open(r, s->peers, 2);
    set_cable(r->f, 2, false);
    set_cable(r->f, 2, true);
    for (unsigned i = 0; i < HCA_MAX_PORTS; i++) {
        gsi_open(r, &s->gsi[i], i + 1);
        open_endpoint(r->f->hca, &s->ends[i], i + 1, NULL);
    }
    make_groups(s);
    sa_join(&s->gsi[1], 2, JOIN_NON_MEMBER);
    sa_join(&s->gsi[1], 4, JOIN_FULL);
    sa_join(&s->gsi[1], 5, JOIN_FULL);
    assert_ok(hca_h_attach(r->f->fw, s->ends[1].qp.handle, s->mlid,
                           group_gid(2)));
    configure_switch(s);
    post_datagrams(&s->ends[0], nowhere, 2);
    pma_clear(&s->gsi[0], switch_pma(s, 1));
    post_datagrams(&s->ends[0], nowhere, 3);
    pma_start_sample(&s->gsi[0], switch_pma(s, 3), 500000, 2000000);
    peer_misbehave(&s->peers[0]);
    open_traps(&s->peers[0], &s->ends[1]);
    congest(s);
    sa_begin_table(&s->gsi[0]);
    s->table_tid = s->gsi[0].tid;
    peer_save(&s->peers[0]);
    peer_save(&s->peers[1]);
}

static void read_switch(Subnet *s)
{
    enum { LAST_MULTICAST_BLOCK = 31 };
    uint16_t lid = switch_pma(s, 0).lid;
    Peer *p = &s->peers[0];

    peer_call(p, lid, MAD_GET, SWITCH_INFO, 0);
    peer_call(p, lid, MAD_GET, SM_INFO, 0);
    peer_call(p, lid, MAD_GET, PORT_INFO, 0);
    peer_call(p, lid, MAD_GET, LINEAR_TABLE, 0);
    peer_call(p, lid, MAD_GET, MULTICAST_TABLE, 0);
    peer_call(p, lid, MAD_GET, MULTICAST_TABLE, LAST_MULTICAST_BLOCK);
    for (unsigned port = 1; port <= SWITCH_PORTS; port++) {
        read_port(p, lid, port);
    }
    for (unsigned i = 0; i < HCA_MAX_PORTS; i++) {
        read_port(p, s->gsi[i].port->info.lid, 0);
        peer_call(p, s->gsi[i].port->info.lid, MAD_GET, GUID_INFO, 0);
    }
}

/* Every packet that waits in a link must then arrive. */
static void grant_credits(Peer *p, unsigned waiting)
{
    g_assert_cmpuint(p->datagrams, ==, 0);
    p->stalled[LANE_DATA] = p->stalled[LANE_SMP] = false;
    p->hold = 0;
    peer_grant(p);
    for (int i = 0; p->datagrams < waiting; i++) {
        g_assert_cmpint(i, <, 100);
        peers_run(SCALE_US);
    }
    g_assert_cmpuint(p->datagrams, ==, waiting);
}

static void resume_switch(Run *r, void *state)
{
    Subnet *s = state;
    Peer *p = &s->peers[0];
    Endpoint *listener = &s->ends[1];

    peer_load(&s->peers[0]);
    peer_load(&s->peers[1]);
    peers_run(SCALE_US);
    checkpoint(r, "loaded");
    sa_continue_table(&s->gsi[0], s->table_tid);
    read_switch(s);
    checkpoint(r, "read");
    grant_credits(&s->peers[1], peer_link_number(p, "backlog") +
                                peer_link_number(&s->peers[1], "queued"));
    expect_traps(p);
    checkpoint(r, "drained");

    /* The group's routes lead to port 2 alone, with no new join. */
    post_recv(listener, 1, 100);
    post_multicast(&s->ends[0], 2, s->mlid, TEST_QKEY,
                   hca_sge(&s->ends[0].out, 0, 100));
    expect_wc(&listener->recv_cq, 1, HCA_WC_OK);
    assert_received(listener, 100);
    peer_call(p, listener->hca->ports[1].info.lid, MAD_GET, PORT_INFO, 0);
    peers_run(2 * NANOSECONDS_PER_SECOND);
    for (unsigned port = 1; port <= 4; port++) {
        pma_read(&s->gsi[0], switch_pma(s, port));
    }
    sa_get_path(&s->gsi[0], peer_lid(p));
    sa_get_path(&s->gsi[0], address_of(listener).lid);
    g_assert_cmpuint(sa_get_memberships(&s->gsi[0]), ==, 3);
    g_assert_cmpuint(sa_get_memberships(&s->gsi[1]), ==, 3);
    checkpoint(r, "queried");

    /* The manager's next sweep finds every LID where it had put it. */
    set_manager(p, address_of(listener).lid, switch_pma(s, 0).lid, 0);
    sa_leave(&s->gsi[0], 2, JOIN_FULL);
    sa_join(&s->gsi[0], 6, JOIN_FULL);
    peer_call(p, switch_pma(s, 0).lid, MAD_GET, LINEAR_TABLE, 0);
    peer_call(p, switch_pma(s, 0).lid, MAD_GET, MULTICAST_TABLE, 0);
    note_events(r);
    checkpoint(r, "swept");
}

const Scenario switch_scenario = {
    "switch",
    "-device ib-switch,id=s,ports=6,priority=9 -device ehca,switch=s"
    " -device ib-link,switch=s,netdev=n0 -device ib-link,switch=s,netdev=n1",
    2, sizeof(Subnet), prepare_switch, resume_switch,
};

/* The peer has credits for 4 of the DATAGRAMS, and a hold on HELD_LID. */
enum { DATAGRAMS = 11, HELD_DATAGRAMS = 2, HELD_LID = 0x44 };

static void prepare_link(Run *r, void *state)
{
    Subnet *s = state;
    Peer *p = &s->peers[0];
    HcaAddress held;

    peers_open(r, p, 1);
    gsi_open(r, &s->gsi[0], 1);
    open_endpoint(r->f->hca, &s->ends[0], 1, NULL);
    open_endpoint(r->f->hca, &s->held, 1, NULL);
    make_groups(s);
    configure_port(p, address_of(&s->ends[0]).lid, 0);
    peer_misbehave(p);

    p->stalled[LANE_DATA] = p->stalled[LANE_SMP] = true;
    p->hold = HELD_LID;
    peer_grant(p);
    held = peer_address(p);
    held.lid = HELD_LID;
    post_datagrams(&s->held, held, HELD_DATAGRAMS);
    post_datagrams(&s->ends[0], peer_address(p), DATAGRAMS);
    for (unsigned i = 0; i < 8; i++) {
        peer_send_smp(p, address_of(&s->held).lid, MAD_GET, SM_INFO, 0, 0);
        peers_run(SCALE_US);
    }

    /* The link is part of the way to its next probe. */
    peers_run(700 * SCALE_MS);
    g_assert_cmpuint(peer_link_number(p, "queued"), ==, DATAGRAMS - 4 + 2);
    peer_save(p);
}

static void resume_link(Run *r, void *state)
{
    Subnet *s = state;
    Peer *p = &s->peers[0];
    Endpoint *end = &s->ends[0];

    peer_load(p);
    checkpoint(r, "loaded");
    peers_run(SCALE_US);
    g_assert_cmpuint(note_completions(r, &s->held.send_cq), ==, 0);
    checkpoint(r, "stalled");
    grant_credits(p, DATAGRAMS - 4 + HELD_DATAGRAMS);
    g_assert_cmpuint(note_completions(r, &end->send_cq), ==, DATAGRAMS);
    g_assert_cmpuint(note_completions(r, &s->held.send_cq), ==, HELD_DATAGRAMS);
    post_recv(end, 1, PEER_PAYLOAD);
    peer_send_datagram(p, address_of(end));
    expect_wc(&end->recv_cq, 1, HCA_WC_OK);
    assert_received(end, PEER_PAYLOAD);
    checkpoint(r, "drained");

    read_port(p, address_of(end).lid, 0);
    sa_get_path(&s->gsi[0], peer_lid(p));
    g_assert_cmpuint(sa_get_memberships(&s->gsi[0]), ==, 3);
    sa_join(&s->gsi[0], 6, JOIN_FULL);
    peers_run(3 * NANOSECONDS_PER_SECOND);
    note_events(r);
    g_assert_cmpuint(peer_link_number(p, "link-downs"), ==, 0);
    checkpoint(r, "swept");
}

const Scenario link_scenario = {
    "link", "-device ehca,ports=1,guid=0x500,netdev=n0,priority=3", 1,
    sizeof(Subnet), prepare_link, resume_link,
};
