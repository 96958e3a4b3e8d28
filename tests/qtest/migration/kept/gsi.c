/*
 * eHCA qtests: the guest as a client of the SA and of performance agents
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "gsi.h"

enum { CLASS_SA = 3, CLASS_PERFORMANCE = 4 };

enum {
    SAMPLES_CONTROL = 0x10, SAMPLES_RESULT = 0x11, PORT_COUNTERS = 0x12,
    PORT_COUNTERS_EXTENDED = 0x1d, PATH_RECORD = 0x35, MEMBER_RECORD = 0x38,
};

/* Offsets in a MAD of the SA */
enum {
    RMPP_VERSION = 24, RMPP_TYPE = 25, RMPP_FLAGS = 26, RMPP_SEGMENT = 28,
    RMPP_WINDOW = 32, SA_MASK = 48, SA_DATA = 56,
};

/* Offsets in an MCMemberRecord, and the bits of its components */
enum {
    MC_PORT_GID = 16, MC_QKEY = 32, MC_MLID = 36, MC_TRAFFIC_CLASS = 39,
    MC_PKEY = 40, MC_SL_FLOW_HOPS = 44, MC_JOIN_STATE = 48, MC_SIZE = 56,
};
enum { HAS_PORT_GID = 0x2, HAS_MEMBER = 0x10003, HAS_SETTINGS = 0x70c4 };

#define RESPONSE_AT 1024

void mad_init(uint8_t *mad, uint8_t class, uint8_t method, uint16_t attribute,
              uint64_t tid)
{
    memset(mad, 0, MAD_SIZE);
    mad[0] = 1;
    mad[MAD_CLASS] = class;
    mad[2] = class == CLASS_SA ? 2 : 1;
    mad[MAD_METHOD] = method;
    stq_be_p(mad + MAD_TID, tid);
    stw_be_p(mad + MAD_ATTRIBUTE, attribute);
}

void gsi_open(Run *r, Gsi *gsi, unsigned port)
{
    const HcaMrAttr attr = { HCA_PAGE_SIZE, HCA_LOCAL_WRITE };

    assert_ok(hca_port_up(r->f->hca, port));
    assert_ok(hca_create_mr(r->f->hca, &gsi->buffer, &attr));
    gsi->run = r;
    gsi->port = hca_port(r->f->hca, port);
}

static void gsi_call(Gsi *gsi, uint16_t lid, uint32_t qpn, const char *what)
{
    HcaSge out = hca_sge(&gsi->buffer, 0, MAD_SIZE);
    HcaSge in = hca_sge(&gsi->buffer, RESPONSE_AT, HCA_GRH_SIZE + MAD_SIZE);
    HcaAddress to = { lid, qpn, HCA_QP1_QKEY, .mtu = HCA_MTU_256 };
    HcaSend wr = datagram(to, 0, &out);
    uint64_t tid = ldq_be_p(gsi->mad + MAD_TID);

    wr.flags = 0;
    hca_mr_write(&gsi->buffer, 0, gsi->mad, MAD_SIZE);
    hca_post_recv(&gsi->port->qp1, tid, &in, 1);
    hca_post_send(&gsi->port->qp1, &wr);
    expect_wc(&gsi->port->cq, tid, HCA_WC_OK);
    hca_mr_read(&gsi->buffer, RESPONSE_AT + HCA_GRH_SIZE, gsi->mad, MAD_SIZE);
    g_assert_cmpuint(ldq_be_p(gsi->mad + MAD_TID), ==, tid);
    g_assert_cmphex(lduw_be_p(gsi->mad + MAD_STATUS), ==, 0);
    note_bytes(gsi->run, what, gsi->mad, MAD_SIZE);
}

static uint8_t *sa_begin(Gsi *gsi, uint8_t method, uint16_t attribute,
                         uint64_t mask)
{
    mad_init(gsi->mad, CLASS_SA, method, attribute, ++gsi->tid);
    stq_be_p(gsi->mad + SA_MASK, mask);
    return gsi->mad + SA_DATA;
}

static void sa_call(Gsi *gsi, const char *what)
{
    gsi_call(gsi, gsi->port->info.sm_lid, 1, what);
}

HcaGid group_gid(unsigned number)
{
    return (HcaGid) { 0xff12401bffff0000, number ?: UINT32_MAX };
}

static void sa_member(Gsi *gsi, uint8_t method, unsigned group, uint8_t state)
{
    uint8_t *record = sa_begin(gsi, method, MEMBER_RECORD,
                               HAS_MEMBER | (group ? HAS_SETTINGS : 0));

    hca_store_gid(record, group_gid(group));
    hca_store_gid(record + MC_PORT_GID, gsi->port->info.gid);
    stl_be_p(record + MC_QKEY, TEST_QKEY + group);
    record[MC_TRAFFIC_CLASS] = 0x20 + group;
    stw_be_p(record + MC_PKEY, 0xffff);
    stl_be_p(record + MC_SL_FLOW_HOPS, group << 28 | 0x1234500 | (9 + group));
    record[MC_JOIN_STATE] = state;
    sa_call(gsi, "membership");
}

uint16_t sa_join(Gsi *gsi, unsigned group, uint8_t state)
{
    sa_member(gsi, MAD_SET, group, state);
    return lduw_be_p(gsi->mad + SA_DATA + MC_MLID);
}

void sa_leave(Gsi *gsi, unsigned group, uint8_t state)
{
    sa_member(gsi, MAD_DELETE, group, state);
}

unsigned sa_get_memberships(Gsi *gsi)
{
    uint8_t *records = sa_begin(gsi, MAD_GET_TABLE, MEMBER_RECORD,
                                HAS_PORT_GID);
    unsigned count = 0;

    hca_store_gid(records + MC_PORT_GID, gsi->port->info.gid);
    sa_call(gsi, "memberships");
    while (count < 3 && records[count * MC_SIZE]) {
        count++;
    }
    return count;
}

void sa_get_path(Gsi *gsi, uint16_t dlid)
{
    enum { PATH_DLID = 40, PATH_SLID = 42, HAS_LIDS = 0x30 };
    uint8_t *record = sa_begin(gsi, MAD_GET, PATH_RECORD, HAS_LIDS);

    stw_be_p(record + PATH_DLID, dlid);
    stw_be_p(record + PATH_SLID, gsi->port->info.lid);
    sa_call(gsi, "path");
}

void sa_begin_table(Gsi *gsi)
{
    sa_begin(gsi, MAD_GET_TABLE, MEMBER_RECORD, 0);
    sa_call(gsi, "first segment");
}

void sa_continue_table(Gsi *gsi, uint64_t tid)
{
    enum { ACK = 2, ACTIVE = 1 };

    mad_init(gsi->mad, CLASS_SA, MAD_GET_TABLE, MEMBER_RECORD, tid);
    gsi->mad[RMPP_VERSION] = 1;
    gsi->mad[RMPP_TYPE] = ACK;
    gsi->mad[RMPP_FLAGS] = ACTIVE;
    stl_be_p(gsi->mad + RMPP_SEGMENT, 1);
    stl_be_p(gsi->mad + RMPP_WINDOW, 2);
    sa_call(gsi, "second segment");
    g_assert_cmpuint(ldl_be_p(gsi->mad + RMPP_SEGMENT), ==, 2);
}

static uint8_t *pma_begin(Gsi *gsi, Pma pma, uint8_t method, uint16_t attribute)
{
    mad_init(gsi->mad, CLASS_PERFORMANCE, method, attribute, ++gsi->tid);
    gsi->mad[MAD_DATA + 1] = pma.port;
    return gsi->mad + MAD_DATA;
}

void pma_clear(Gsi *gsi, Pma pma)
{
    enum { COUNTER_SELECT = 2 };

    stw_be_p(pma_begin(gsi, pma, MAD_SET, PORT_COUNTERS) + COUNTER_SELECT,
             0xbfff);
    gsi_call(gsi, pma.lid, pma.qpn, "cleared");
    stw_be_p(pma_begin(gsi, pma, MAD_SET, PORT_COUNTERS_EXTENDED) +
             COUNTER_SELECT, 0x00fd);
    gsi_call(gsi, pma.lid, pma.qpn, "cleared");
}

void pma_start_sample(Gsi *gsi, Pma pma, uint32_t start, uint32_t ticks)
{
    enum { START = 28, INTERVAL = 32, TAG = 36, SELECTS = 38 };
    uint8_t *control = pma_begin(gsi, pma, MAD_SET, SAMPLES_CONTROL);

    stl_be_p(control + START, start);
    stl_be_p(control + INTERVAL, ticks);
    stw_be_p(control + TAG, 0x7a60 + pma.port);
    stq_be_p(control + SELECTS, 0x0004000100030002);
    gsi_call(gsi, pma.lid, pma.qpn, "sample");
}

void pma_read(Gsi *gsi, Pma pma)
{
    static const uint16_t attributes[] = {
        PORT_COUNTERS, PORT_COUNTERS_EXTENDED, SAMPLES_CONTROL, SAMPLES_RESULT,
    };

    for (size_t i = 0; i < ARRAY_SIZE(attributes); i++) {
        g_autofree char *what = g_strdup_printf(
            "PMA attribute 0x%x of LID %u port %u", attributes[i], pma.lid,
            pma.port);

        pma_begin(gsi, pma, MAD_GET, attributes[i]);
        gsi_call(gsi, pma.lid, pma.qpn, what);
    }
}

void post_multicast(Endpoint *end, unsigned group, uint16_t mlid, uint32_t qkey,
                    HcaSge sge)
{
    HcaSend wr = datagram(address_of(end), 0, &sge);

    wr.flags = 0;
    wr.to.lid = mlid;
    wr.to.qpn = HCA_MULTICAST_QPN;
    wr.to.qkey = qkey;
    wr.to.grh = true;
    wr.to.sgid = wr.to.dgid;
    wr.to.dgid = group_gid(group);
    hca_post_send(&end->qp, &wr);
}
