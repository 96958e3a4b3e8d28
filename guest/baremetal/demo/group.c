/*
 * Built-in guest: joining a multicast group through the subnet administrator
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "demo.h"

#define MAD_SIZE 256
#define CLASS_SA 0x03
#define METHOD_SET 0x02
#define METHOD_GET_RESPONSE 0x81
#define ATTRIBUTE_MC_MEMBER 0x38
#define DEFAULT_PKEY 0xffff
#define FULL_MEMBER 1
#define RETRY_MS 1000

/* MGID, PortGID, Q_Key, MTU, TClass, P_Key, rate, SL, FlowLabel, JoinState */
#define CREATING_COMPONENTS 0x133f7

/* Every port can join a group with this MTU and rate, whoever creates it. */
#define EXACTLY 0x80
#define RATE_2_5_GBIT 2

/* An MCMemberRecord in its MAD.  The guest has the wire's byte order. */
typedef struct Join {
    uint8_t base_version, class, class_version, method;
    uint16_t status;
    uint64_t tid;
    uint16_t attribute;
    uint8_t unused1[30];
    uint64_t components;

    HcaGid mgid, port_gid;
    uint32_t qkey;
    uint16_t mlid;
    uint8_t mtu, traffic_class;
    uint16_t pkey;
    uint8_t rate;
    uint8_t unused2[5];
    uint8_t scope_and_state;
    uint8_t unused3[151];
} Join;
_Static_assert(sizeof(Join) == MAD_SIZE, "a Join is one MAD");

static void group_send_join(HcaPort *port, const HcaMr *mr,
                            const HcaAddress *group, uint64_t tid)
{
    const Join join = {
        .base_version = 1,
        .class = CLASS_SA,
        .class_version = 2,
        .method = METHOD_SET,
        .tid = tid,
        .attribute = ATTRIBUTE_MC_MEMBER,
        .components = CREATING_COMPONENTS,
        .mgid = group->dgid,
        .port_gid = port->info.gid,
        .qkey = group->qkey,
        .mtu = EXACTLY | HCA_MTU_2048,
        .pkey = DEFAULT_PKEY,
        .rate = EXACTLY | RATE_2_5_GBIT,
        .scope_and_state = FULL_MEMBER,
    };
    HcaSge sge = hca_sge(mr, 0, MAD_SIZE);

    hca_mr_write(mr, 0, &join, MAD_SIZE);
    hca_post_send(&port->qp1, &(HcaSend) {
        .op = HCA_OP_SEND, .flags = HCA_WR_SIGNALLED, .sge = &sge, .num_sge = 1,
        .to = { .lid = port->info.sm_lid, .qpn = 1, .qkey = HCA_QP1_QKEY },
    });
}

uint16_t join_group(Adapter *adapter, unsigned number, const HcaAddress *group)
{
    const HcaMrAttr attr = { 2 * MAD_SIZE + HCA_GRH_SIZE, HCA_LOCAL_WRITE };
    Hca *hca = &adapter->hca;
    HcaPort *port = hca_port(hca, number);
    uint64_t deadline = deadline_in(PEER_TIMEOUT_MS), retry = 0, tid = 0;
    Join response = { 0 };
    bool sending = false;
    HcaSge buffer;
    HcaMr mr;

    check(hca_start_ud(hca, &port->qp1, 0, HCA_QP1_QKEY), "start QP1");
    check(hca_create_mr(hca, &mr, &attr), "register memory");
    buffer = hca_sge(&mr, MAD_SIZE, HCA_GRH_SIZE + MAD_SIZE);
    hca_post_recv(&port->qp1, 0, &buffer, 1);

    while (sending || response.class != CLASS_SA ||
           response.method != METHOD_GET_RESPONSE) {
        HcaCompletion wc;

        if (!next_completion(adapter, &port->cq, &wc, retry)) {
            if (has_passed(deadline)) {
                fail("the subnet administrator does not answer");
            }
            if (!sending) {
                group_send_join(port, &mr, group, ++tid);
                sending = true;
            }
            retry = deadline_in(RETRY_MS);
        } else if (wc.status != HCA_WC_OK) {
            fail("a request of QP1 ended with status 0x%08x", wc.status);
        } else if (wc.flags & HCA_WC_RECV) {
            hca_mr_read(&mr, MAD_SIZE + HCA_GRH_SIZE, &response, MAD_SIZE);
            if (response.class != CLASS_SA) {
                hca_post_recv(&port->qp1, 0, &buffer, 1);
            }
        } else {
            sending = false;
        }
    }
    if (response.status) {
        fail("the join was refused with status 0x%04x", response.status);
    }
    check(hca_destroy_mr(hca, &mr), "free a memory region");
    return response.mlid;
}
