/*
 * Bare-metal runtime: joining a multicast group through the administrator
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "adapter.h"
#include "join.h"

static void group_send_join(HcaPort *port, const HcaMr *mr,
                            const HcaAddress *group, uint64_t tid)
{
    Join join = join_request(group->qkey, tid);
    HcaSge sge = hca_sge(mr, 0, MAD_SIZE);

    hca_store_gid(join.mgid, group->dgid);
    hca_store_gid(join.port_gid, port->info.gid);
    hca_mr_write(mr, 0, &join, MAD_SIZE);
    hca_post_send(&port->qp1, &(HcaSend) {
        .op = HCA_OP_SEND, .flags = HCA_WR_SIGNALLED, .sge = &sge, .num_sge = 1,
        .to = { .lid = port->info.sm_lid, .qpn = 1, .qkey = HCA_QP1_QKEY },
    });
}

void start_qp1(Adapter *adapter, unsigned port)
{
    Hca *hca = &adapter->hca;

    check(hca_start_ud(hca, &hca_port(hca, port)->qp1, 0, HCA_QP1_QKEY),
          "start QP1");
}

static bool is_sa_response(const Join *mad)
{
    return mad->class == CLASS_SA && mad->method == METHOD_GET_RESPONSE;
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

    check(hca_create_mr(hca, &mr, &attr), "register memory");
    buffer = hca_sge(&mr, MAD_SIZE, HCA_GRH_SIZE + MAD_SIZE);
    hca_post_recv(&port->qp1, 0, &buffer, 1);

    while (sending || !is_sa_response(&response)) {
        HcaCompletion wc;

        if (!next_completion(adapter, &port->cq, &wc, retry)) {
            if (has_passed(deadline)) {
                fail("the subnet administrator does not answer");
            }
            if (!sending) {
                group_send_join(port, &mr, group, ++tid);
                sending = true;
            }
            retry = deadline_in(JOIN_RETRY_MS);
        } else if (wc.status != HCA_WC_OK) {
            fail("a request of QP1 ended with status 0x%08x", wc.status);
        } else if (wc.flags & HCA_WC_RECV) {
            hca_mr_read(&mr, MAD_SIZE + HCA_GRH_SIZE, &response, MAD_SIZE);
            if (!is_sa_response(&response)) {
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
