/*
 * The gateway as a client of the subnet administrator
 *
 * It asks by MADs, so the SA may be any, and anywhere.  A question keeps its
 * transaction number when it is repeated, so that a slow answer still counts.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "hw/rdma/ib/agent/gsi.h"
#include "hw/rdma/ib/agent/sa-mad.h"
#include "internal.h"
#include "hw/rdma/fabric/trace.h"

#define JOIN_MASK       (IB_MC_HAS_MGID | IB_MC_HAS_PORT_GID | \
                         IB_MC_HAS_PKEY | IB_MC_HAS_JOIN_STATE)
#define PATH_MASK       (IB_PR_HAS_DGID | IB_PR_HAS_SGID | IB_PR_HAS_PKEY)
#define STATUS_BUSY     1

/* The wait doubles with each send.  A join never gives up. */
#define FIRST_WAIT_NS   (100 * SCALE_MS)
#define MAX_DOUBLINGS   6
#define PATH_SENDS      5

static void open_query(IbGateway *gw, IbGatewayQuery *query)
{
    *query = (IbGatewayQuery) { .open = true, .tid = ++gw->tid };
    ib_work_schedule(&gw->sa_work);
}

void ib_gateway_ask_path(IbGateway *gw, IbStation *neighbour)
{
    if (!neighbour->path.open) {
        open_query(gw, &neighbour->path);
    }
}

void ib_gateway_register(IbGateway *gw)
{
    IbGatewayLeg *leg = &gw->legs[IB_SIDE_IPOIB];

    for (unsigned i = 0; i < leg->station_count; i++) {
        leg->stations[i].dlid = 0;
        leg->stations[i].path.open = false;
    }
    gw->join.open = false;
    timer_del(gw->sa_timer);
    if (gw->port->state == IB_PORT_ACTIVE) {
        open_query(gw, &gw->join);
    }
    ib_work_schedule(&leg->work);
}

IbGmp ib_gateway_sa_request(const IbPort *port, uint8_t method,
                            uint16_t attribute, uint32_t tid, uint64_t mask)
{
    IbGmp gmp = {
        .sl = port->sm_sl,
        .local_lid = port->lid,
        .remote_lid = port->sm_lid,
        .pkey = port->pkeys[0],
        .local_qp = IB_QPN_GSI,
        .remote_qp = IB_QPN_GSI,
    };

    ib_mad_init(gmp.mad, IB_CLASS_SA, method, tid, attribute, 0);
    ib_put(gmp.mad, IB_MAD_CLASS_VERSION, IB_SA_VERSION);
    ib_put(gmp.mad, IB_SA_MASK, mask);
    return gmp;
}

/* The join, or with @neighbour its path; false if the link has no room */
static bool send_request(IbGateway *gw, const IbStation *neighbour)
{
    IbGmp gmp;
    uint8_t *record = gmp.mad + IB_SA_DATA;

    if (neighbour) {
        gmp = ib_gateway_sa_request(gw->port, IB_METHOD_GET,
                                    IB_ATTR_PATH_RECORD, neighbour->path.tid,
                                    PATH_MASK);
        memcpy(record + IB_PR_DGID, neighbour->gid, IB_GID_SIZE);
        ib_port_gid(gw->port, 0, record + IB_PR_SGID);
        ib_put(record, IB_PR_PKEY, gmp.pkey | IB_PKEY_FULL);
    } else {
        gmp = ib_gateway_sa_request(gw->port, IB_METHOD_SET,
                                    IB_ATTR_MEMBER_RECORD, gw->join.tid,
                                    JOIN_MASK);
        ib_gateway_broadcast_gid(gw, record + IB_MC_MGID);
        ib_port_gid(gw->port, 0, record + IB_MC_PORT_GID);
        ib_put(record, IB_MC_PKEY, gmp.pkey | IB_PKEY_FULL);
        ib_put(record, IB_MC_JOIN_STATE, IB_JOIN_FULL);
    }
    return ib_gmp_try_send(gw->port, &gmp);
}

static void fail_path(IbGateway *gw, IbStation *neighbour)
{
    neighbour->path.open = false;
    ib_gateway_give_up(gw, neighbour);
}

static void pursue(IbGateway *gw, IbGatewayQuery *query, IbStation *neighbour)
{
    int64_t now = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);

    if (query->open && query->due <= now) {
        if (neighbour && query->sends >= PATH_SENDS) {
            fail_path(gw, neighbour);
        } else if (!send_request(gw, neighbour)) {
            ib_work_block(&gw->sa_work);
            return;
        } else {
            query->sends = MIN(query->sends, MAX_DOUBLINGS);
            query->due = now + ((int64_t)FIRST_WAIT_NS << query->sends++);
        }
    }
    if (query->open) {
        timer_mod_anticipate(gw->sa_timer, query->due);
    }
}

static void run(IbWork *work)
{
    IbGateway *gw = container_of(work, IbGateway, sa_work);
    IbGatewayLeg *leg = &gw->legs[IB_SIDE_IPOIB];

    timer_del(gw->sa_timer);
    pursue(gw, &gw->join, NULL);
    for (unsigned i = 0; i < leg->station_count; i++) {
        pursue(gw, &leg->stations[i].path, &leg->stations[i]);
    }
}

static void timeout(void *opaque)
{
    IbGateway *gw = opaque;

    ib_work_schedule(&gw->sa_work);
}

void ib_gateway_sa_init(IbGateway *gw)
{
    ib_work_init(&gw->sa_work, run);
    gw->sa_timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, timeout, gw);
}

bool ib_gateway_group_is_valid(const IbGatewayGroup *group)
{
    return ib_lid_is_multicast(group->mlid) && group->sl < 16 &&
           group->mtu >= IB_MTU_256 && group->mtu <= IB_MTU_4096 &&
           group->flow_label < 1 << 20;
}

/* After a refusal the join stays open, since the group may yet be made. */
static void take_group(IbGateway *gw, uint16_t status, const uint8_t *record)
{
    const IbGatewayGroup group = {
        .joined = true,
        .mlid = ib_get(record, IB_MC_MLID),
        .qkey = ib_get(record, IB_MC_QKEY),
        .mtu = IB_SA_VALUE(ib_get(record, IB_MC_MTU)),
        .sl = ib_get(record, IB_MC_SL),
        .traffic_class = ib_get(record, IB_MC_TRAFFIC_CLASS),
        .hop_limit = ib_get(record, IB_MC_HOP_LIMIT),
        .flow_label = ib_get(record, IB_MC_FLOW_LABEL),
    };

    trace_ib_gateway_join(gw->node.guid, status, group.mlid);
    if (!status && ib_gateway_group_is_valid(&group)) {
        gw->group = group;
        gw->join.open = false;
    } else {
        gw->group.joined = false;
    }
}

static void take_path(IbGateway *gw, IbStation *neighbour, uint16_t status,
                      const uint8_t *record)
{
    uint16_t dlid = ib_get(record, IB_PR_DLID);

    trace_ib_gateway_path(gw->node.guid, ldq_be_p(neighbour->gid + 8), status,
                          dlid);
    if (status || !dlid || dlid >= IB_LID_MULTICAST) {
        fail_path(gw, neighbour);
        return;
    }
    neighbour->path.open = false;
    neighbour->dlid = dlid;
    neighbour->sl = ib_get(record, IB_PR_SL);
}

static bool answers(const uint8_t *mad, const IbGatewayQuery *query,
                    uint16_t attribute)
{
    return query->open && ib_get(mad, IB_MAD_TID) == query->tid &&
           ib_get(mad, IB_MAD_ATTRIBUTE) == attribute;
}

static bool take_answer(IbGateway *gw, const uint8_t *mad)
{
    IbGatewayLeg *leg = &gw->legs[IB_SIDE_IPOIB];
    uint16_t status = ib_get(mad, IB_MAD_STATUS);

    if (status & STATUS_BUSY) {
        return true;
    }
    if (answers(mad, &gw->join, IB_ATTR_MEMBER_RECORD)) {
        take_group(gw, status, mad + IB_SA_DATA);
        return true;
    }
    for (unsigned i = 0; i < leg->station_count; i++) {
        if (answers(mad, &leg->stations[i].path, IB_ATTR_PATH_RECORD)) {
            take_path(gw, &leg->stations[i], status, mad + IB_SA_DATA);
            return true;
        }
    }
    return false;
}

bool ib_gateway_sa_reply(IbPort *port, const IbPacket *pkt,
                         uint8_t mad[IB_MAD_SIZE])
{
    IbDrop cause = IB_DROP_NO_QP;

    if (ib_port_find_pkey(port, pkt->pkey) < 0) {
        cause = IB_DROP_PKEY;
    } else if (pkt->qkey != IB_QKEY_GSI) {
        cause = IB_DROP_QKEY;
    } else if (pkt->length != IB_MAD_SIZE) {
        cause = IB_DROP_MALFORMED;
    } else if (pkt->slid == port->sm_lid) {
        iov_to_buf(pkt->iov, pkt->iov_count, 0, mad, IB_MAD_SIZE);
        if (ib_get(mad, IB_MAD_CLASS) == IB_CLASS_SA &&
            ib_get(mad, IB_MAD_METHOD) == IB_METHOD_GET_RESPONSE) {
            return true;
        }
    }
    ib_port_drop(port, pkt, cause);
    return false;
}

void ib_gateway_sa_receive(IbGateway *gw, const IbPacket *pkt)
{
    uint8_t mad[IB_MAD_SIZE];

    if (!ib_gateway_sa_reply(gw->port, pkt, mad)) {
        return;
    }
    if (!take_answer(gw, mad)) {
        ib_port_drop(gw->port, pkt, IB_DROP_NO_QP);
        return;
    }
    ib_work_schedule(&gw->sa_work);
    ib_work_schedule(&gw->legs[IB_SIDE_IPOIB].work);
}
