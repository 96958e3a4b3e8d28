/*
 * eHCA fuzzers: MADs for the agents, the manager and the administrator
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "hw/rdma/ehca/ehca.h"
#include "hw/rdma/ib/agent/sa-mad.h"
#include "fabric.h"

#define CLASS_PORT_INFO 1

#define JOIN_MASK   (IB_MC_HAS_MGID | IB_MC_HAS_PORT_GID | IB_MC_HAS_JOIN_STATE)
#define CREATE_MASK (JOIN_MASK | IB_MC_HAS_QKEY | IB_MC_HAS_PKEY | \
                     IB_MC_HAS_SL | IB_MC_HAS_FLOW_LABEL | \
                     IB_MC_HAS_TRAFFIC_CLASS)

static const IbPort *forge_mad(Input *in, Forgery *f, IbPort *to, uint32_t qp,
                               uint8_t class, uint16_t attribute)
{
    const IbPort *from = any_end(in);
    uint8_t method = rarely(in) ? take(in, 1) :
        class == IB_CLASS_SA ?
        ONE_OF(in, IB_METHOD_GET, IB_METHOD_SET, IB_METHOD_GET_TABLE,
               IB_METHOD_DELETE) :
        ONE_OF(in, IB_METHOD_GET, IB_METHOD_SET, IB_METHOD_SET);

    forge_datagram(f, from, to, qp);
    f->pkt.length = IB_MAD_SIZE;
    ib_mad_init(f->payload, class, method, below(in, 4) + in->round, attribute,
                0);
    return from;
}

/* The SMP arrives by the first hop of its path. */
static void direct(Input *in, Forgery *f)
{
    uint8_t *smp = f->payload;
    unsigned hops = 1 + below(in, 3);

    f->pkt.dlid = f->pkt.slid = IB_LID_PERMISSIVE;
    ib_put(smp, IB_MAD_CLASS, IB_CLASS_SMP_DIRECTED);
    ib_put(smp, IB_SMP_DR_SLID, IB_LID_PERMISSIVE);
    ib_put(smp, IB_SMP_DR_DLID, rarely(in) ? any_end(in)->lid :
                                             IB_LID_PERMISSIVE);
    ib_put(smp, IB_SMP_HOP_POINTER, 1);
    ib_put(smp, IB_SMP_HOP_COUNT, hops);
    for (unsigned hop = 2; hop <= hops; hop++) {
        smp[IB_SMP_INITIAL_PATH + hop] = below(in, 6);
    }
}

void forge_smp(Input *in, Forgery *f)
{
    IbPort *to = any_end(in);
    uint8_t *smp = f->payload;

    forge_mad(in, f, to, IB_QPN_SMI, IB_CLASS_SMP_LID,
              ONE_OF(in, IB_ATTR_PORT_INFO, IB_ATTR_PORT_INFO, IB_ATTR_NOTICE,
                     IB_ATTR_NODE_DESC, IB_ATTR_NODE_INFO, IB_ATTR_SWITCH_INFO,
                     IB_ATTR_GUID_INFO, IB_ATTR_PKEY_TABLE, IB_ATTR_SL_TO_VL,
                     IB_ATTR_VL_ARBITRATION, IB_ATTR_LINEAR_TABLE,
                     IB_ATTR_MULTICAST_TABLE, IB_ATTR_SM_INFO));
    f->pkt.vl = IB_VL_MANAGEMENT;
    ib_put(smp, IB_MAD_MODIFIER, rarely(in) ? take(in, 4) : below(in, 6));
    ib_put(smp, IB_SMP_MKEY, rarely(in) ? take(in, 1) : to->mkey);
    if (below(in, 2)) {
        direct(in, f);
    }
    /* A Set that starts from the answer to a Get has few bad fields. */
    if (below(in, 4)) {
        Forgery get = *f;

        ib_put(get.payload, IB_MAD_METHOD, IB_METHOD_GET);
        send_forgery(&(Input) { }, &get);
        memcpy(smp + IB_SMP_DATA, any_mad(in) + IB_SMP_DATA, IB_SMP_DATA_SIZE);
    }
    if (ib_get(smp, IB_MAD_ATTRIBUTE) == IB_ATTR_PORT_INFO) {
        ib_put(smp + IB_SMP_DATA, IB_PI_STATE, 0);
        ib_put(smp + IB_SMP_DATA, IB_PI_PHYS_STATE, 0);
    }
    edit(in, smp + IB_SMP_DATA, IB_SMP_DATA_SIZE);
}

static uint64_t fill_path(Input *in, const IbPort *from, uint8_t *record)
{
    const IbPort *to = any_end(in);

    ib_port_gid(from, 0, record + IB_PR_SGID);
    ib_port_gid(to, 0, record + IB_PR_DGID);
    ib_put(record, IB_PR_SLID, from->lid);
    ib_put(record, IB_PR_DLID, to->lid);
    ib_put(record, IB_PR_PKEY, IB_PKEY_DEFAULT);
    return ONE_OF(in, IB_PR_HAS_DGID | IB_PR_HAS_SGID,
                  IB_PR_HAS_DLID | IB_PR_HAS_SLID, IB_PR_HAS_SGID, 0);
}

static uint64_t fill_member(Input *in, const IbPort *from, uint8_t *record)
{
    if (!rarely(in)) {
        stq_be_p(record + IB_MC_MGID, 0xff12401bffff0000);
        stq_be_p(record + IB_MC_MGID + 8,
                 UINT32_MAX - below(in, 4) - in->round);
    }
    ib_port_gid(from, 0, record + IB_MC_PORT_GID);
    ib_put(record, IB_MC_PKEY, IB_PKEY_DEFAULT);
    ib_put(record, IB_MC_JOIN_STATE, below(in, 8) ?: IB_JOIN_FULL);
    return ONE_OF(in, JOIN_MASK, CREATE_MASK, CREATE_MASK, 0);
}

static void acknowledge_segment(Input *in, uint8_t *mad)
{
    ib_put(mad, IB_MAD_METHOD, IB_METHOD_GET_TABLE);
    ib_put(mad, IB_RMPP_VERSION, 1);
    ib_put(mad, IB_RMPP_ACTIVE, 1);
    ib_put(mad, IB_RMPP_TYPE, rarely(in) ? take(in, 1) : IB_RMPP_ACK);
    ib_put(mad, IB_RMPP_SEGMENT, below(in, 4) + in->round);
    ib_put(mad, IB_RMPP_WINDOW, below(in, 8) + in->round);
}

void forge_sa(Input *in, Forgery *f)
{
    uint16_t attribute = ONE_OF(in, IB_ATTR_PATH_RECORD, IB_ATTR_MEMBER_RECORD,
                                IB_ATTR_MEMBER_RECORD, CLASS_PORT_INFO);
    IbPort *to = any_end(rarely(in) ? in : &(Input) { });
    const IbPort *from = forge_mad(in, f, to, IB_QPN_GSI, IB_CLASS_SA,
                                   attribute);
    uint8_t *mad = f->payload, *record = mad + IB_SA_DATA;
    uint64_t mask = attribute == IB_ATTR_PATH_RECORD ?
                    fill_path(in, from, record) : fill_member(in, from, record);

    ib_put(mad, IB_MAD_CLASS_VERSION, IB_SA_VERSION);
    ib_put(mad, IB_SA_MASK, mask | (below(in, 2) ? 3 << below(in, 23) : 0));
    if (rarely(in)) {
        acknowledge_segment(in, mad);
    }
    edit(in, record, IB_PR_SIZE);
}

void forge_pma(Input *in, Forgery *f)
{
    IbPort *to = any_end(in);

    /* The samples' control and result, the counters, and the extended ones */
    forge_mad(in, f, to, to->number ? EHCA_QPN_PMA(to->number) : IB_QPN_GSI,
              IB_CLASS_PERFORMANCE,
              ONE_OF(in, 0x10, 0x11, 0x12, 0x1d, CLASS_PORT_INFO));
    edit(in, f->payload + IB_SMP_DATA, 4);
    edit(in, f->payload + IB_SMP_DATA, IB_SMP_DATA_SIZE);
}
