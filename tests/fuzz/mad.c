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
    ib_put(record, IB_PR_PKEY, forged_pkey());
    return ONE_OF(in, IB_PR_HAS_DGID | IB_PR_HAS_SGID,
                  IB_PR_HAS_DLID | IB_PR_HAS_SLID, IB_PR_HAS_SGID, 0) |
           (forged_pkey() == IB_PKEY_DEFAULT ? 0 : IB_PR_HAS_PKEY);
}

static uint64_t fill_member(Input *in, const IbPort *from, uint8_t *record)
{
    if (!rarely(in)) {
        stq_be_p(record + IB_MC_MGID, 0xff12401bffff0000);
        stq_be_p(record + IB_MC_MGID + 8,
                 UINT32_MAX - below(in, 4) - in->round);
    }
    ib_port_gid(from, 0, record + IB_MC_PORT_GID);
    ib_put(record, IB_MC_PKEY, forged_pkey());
    ib_put(record, IB_MC_JOIN_STATE, below(in, 8) ?: IB_JOIN_FULL);
    return ONE_OF(in, JOIN_MASK, CREATE_MASK, CREATE_MASK, 0);
}

static uint64_t fill_service(Input *in, const IbPort *from, uint8_t *record)
{
    stq_be_p(record, below(in, 4) + in->round);
    ib_port_gid(any_end(in), 0, record + IB_SR_GID);
    ib_put(record, IB_SR_PKEY, forged_pkey());
    ib_put(record, IB_SR_LEASE, below(in, 3));
    record[IB_SR_KEY] = below(in, 3);
    return ONE_OF(in, IB_SR_HAS_ID | IB_SR_HAS_GID, UINT64_MAX, 0);
}

static uint64_t fill_inform(Input *in, const IbPort *from, uint8_t *info)
{
    ib_put(info, IB_II_FIRST_LID, ONE_OF(in, UINT16_MAX, 1));
    ib_put(info, IB_II_LAST_LID, in->round);
    ib_put(info, IB_II_GENERIC, 1);
    ib_put(info, IB_II_SUBSCRIBE, !rarely(in));
    ib_put(info, IB_II_TYPE, UINT16_MAX);
    ib_put(info, IB_II_TRAP, ONE_OF(in, UINT16_MAX, 65, 66, 257));
    ib_put(info, IB_II_QP, IB_QPN_GSI);
    ib_put(info, IB_II_PRODUCER, IB_24_BITS);
    return 0;
}

static uint64_t fill_multipath(Input *in, const IbPort *from, uint8_t *record)
{
    ib_put(record, IB_MP_SOURCES, 1 + below(in, 2));
    ib_put(record, IB_MP_DESTINATIONS, 1 + below(in, 2));
    for (unsigned i = 0; i < 4; i++) {
        ib_port_gid(any_end(in), 0, record + IB_MP_GIDS + i * IB_GID_SIZE);
    }
    return IB_MP_HAS_SOURCES | IB_MP_HAS_DESTINATIONS;
}

/* The records of nodes start with a LID and up to two indices. */
static uint64_t fill_node(Input *in, const IbPort *from, uint8_t *record)
{
    stw_be_p(record, any_end(in)->lid);
    record[2] = below(in, 4);
    record[3] = below(in, 4);
    return below(in, 16);
}

/* A GetMulti is a segment itself; other requests become acknowledgements. */
static void use_rmpp(Input *in, uint8_t *mad)
{
    if (ib_get(mad, IB_MAD_METHOD) == IB_METHOD_GET_MULTI) {
        ib_put(mad, IB_RMPP_FIRST, 1);
        ib_put(mad, IB_RMPP_LAST, !rarely(in));
        ib_put(mad, IB_RMPP_ACTIVE, 1);
        ib_put(mad, IB_RMPP_TYPE, IB_RMPP_DATA);
        return;
    }
    ib_put(mad, IB_MAD_METHOD, IB_METHOD_GET_TABLE);
    ib_put(mad, IB_RMPP_VERSION, 1);
    ib_put(mad, IB_RMPP_ACTIVE, 1);
    ib_put(mad, IB_RMPP_TYPE, rarely(in) ? take(in, 1) : IB_RMPP_ACK);
    ib_put(mad, IB_RMPP_SEGMENT, below(in, 4) + in->round);
    ib_put(mad, IB_RMPP_WINDOW, below(in, 8) + in->round);
}

/* An attribute of the SA, with the method that it needs, if only one will do */
typedef struct SaAttribute {
    uint16_t id;
    uint64_t (*fill)(Input *in, const IbPort *from, uint8_t *record);
    uint8_t method;
} SaAttribute;

static const SaAttribute *any_sa_attribute(Input *in)
{
    static const SaAttribute common[] = {
        { IB_ATTR_PATH_RECORD, fill_path },
        { IB_ATTR_MEMBER_RECORD, fill_member },
        { IB_ATTR_MEMBER_RECORD, fill_member },
    }, others[] = {
        { CLASS_PORT_INFO, fill_member },
        { IB_ATTR_SERVICE_RECORD, fill_service },
        { IB_ATTR_SERVICE_RECORD, fill_service },
        { IB_ATTR_INFORM_INFO, fill_inform, IB_METHOD_SET },
        { IB_ATTR_INFORM_INFO, fill_inform, IB_METHOD_SET },
        { IB_ATTR_INFORM_RECORD, fill_node },
        { IB_ATTR_NOTICE, fill_node, IB_METHOD_REPORT_RESPONSE },
        { IB_ATTR_MULTIPATH_RECORD, fill_multipath, IB_METHOD_GET_MULTI },
        { IB_ATTR_NODE_RECORD, fill_node },
        { IB_ATTR_PORT_INFO_RECORD, fill_node },
        { IB_ATTR_SL_TO_VL_RECORD, fill_node },
        { IB_ATTR_SWITCH_RECORD, fill_node },
        { IB_ATTR_LINEAR_RECORD, fill_node },
        { IB_ATTR_MULTICAST_RECORD, fill_node },
        { IB_ATTR_SM_INFO_RECORD, fill_node },
        { IB_ATTR_LINK_RECORD, fill_node },
        { IB_ATTR_GUID_RECORD, fill_node },
        { IB_ATTR_PKEY_RECORD, fill_node },
        { IB_ATTR_ARBITRATION_RECORD, fill_node },
    };
    unsigned choice = below(in, 2 * ARRAY_SIZE(common));

    return choice < ARRAY_SIZE(common) ? &common[choice] :
                                         &others[below(in, ARRAY_SIZE(others))];
}

void forge_sa(Input *in, Forgery *f)
{
    const SaAttribute *attribute = any_sa_attribute(in);
    IbPort *to = any_end(rarely(in) ? in : &(Input) { });
    const IbPort *from = forge_mad(in, f, to, IB_QPN_GSI, IB_CLASS_SA,
                                   attribute->id);
    uint8_t *mad = f->payload, *record = mad + IB_SA_DATA;
    uint64_t mask = attribute->fill(in, from, record);

    if (attribute->method) {
        ib_put(mad, IB_MAD_METHOD, attribute->method);
    }
    ib_put(mad, IB_MAD_CLASS_VERSION, IB_SA_VERSION);
    ib_put(mad, IB_MAD_MODIFIER, rarely(in) ? 1u << 31 : 0);
    ib_put(mad, IB_SA_SM_KEY, ONE_OF(in, 0, 0, 0, 1, 1, 2));
    ib_put(mad, IB_SA_MASK,
           mask | (below(in, 2) ? 3ULL << below(in, rarely(in) ? 63 : 23) : 0));
    if (rarely(in)) {
        use_rmpp(in, mad);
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
