/*
 * The transport's internal functions
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_TRANSPORT_TRANSPORT_H
#define HW_RDMA_IB_TRANSPORT_TRANSPORT_H

#include "hw/rdma/ib/transport/qp.h"

/* PSNs compare modulo 2^24; a difference of 2^23 or more is a duplicate. */
#define IB_PSN_HALF         (1u << 23)

/* The AETH's syndrome.  Our ACKs give no end-to-end credit count. */
#define IB_SYNDROME_VALUE   0x1f
#define IB_SYNDROME_ACK     0x1f
#define IB_SYNDROME_RNR     0x20
#define IB_SYNDROME_NAK     0x60

/* The result of trying to send one packet */
typedef enum IbStep {
    IB_STEP_IDLE,
    IB_STEP_DONE,       /* a step was taken, and there may be more */
    IB_STEP_BLOCKED,
} IbStep;

/* Requires attr.path.port != 0. */
static inline IbPort *ib_qp_port(const IbQp *qp)
{
    return &qp->hca->node.ports[qp->attr.path.port - 1];
}

/* qp.c */
void ib_qp_enter_error(IbQp *qp, IbWcStatus cause, IbQueue failed_queue);

/* path.c */
void ib_address_packet(const IbPort *port, const IbAddress *address,
                       IbPacket *pkt);
uint8_t ib_path_bits(const IbPort *port, const IbPacket *pkt);
uint32_t ib_packets_for(const IbQp *qp, uint64_t length);
bool ib_qp_request_room(IbQp *qp, uint16_t dlid);
void ib_qp_send_packet(IbQp *qp, const IbPacket *pkt, uint8_t static_rate);
bool ib_connection_request_room(IbQp *qp);
void ib_connection_send(IbQp *qp, IbOperation operation, uint64_t psn,
                        IbPacket *pkt);
void ib_connection_migrate(IbQp *qp);

/* requester.c */
IbWcStatus ib_send_check(const IbQp *qp, const IbWorkRequest *req);
IbWorkRequest *ib_send_take(IbQp *qp);
void ib_send_complete(IbQp *qp, IbWcStatus status);
void ib_send_fail(IbQp *qp, IbWcStatus status);
bool ib_flush_send(IbQp *qp);
void ib_drop_sends(IbQp *qp);
IbStep ib_requester_send(IbQp *qp);
void ib_requester_receive(IbQp *qp, IbPort *port, const IbPacket *pkt);
void ib_ack_timer_check(IbQp *qp);

/* responder.c */
IbWorkRequest *ib_receive_take(IbQp *qp);
void ib_receive_complete(IbQp *qp, IbCompletion done);
bool ib_flush_receive(IbQp *qp);
void ib_responder_receive(IbQp *qp, IbPort *port, const IbPacket *pkt);
IbStep ib_responder_send(IbQp *qp);
void ib_responder_fail(IbQp *qp, IbWcStatus failure);
IbNak ib_syndrome_nak(uint8_t syndrome);    /* IB_NAK_COUNT if not a NAK */

/* ud.c */
IbStep ib_ud_send(IbQp *qp);
void ib_ud_receive(IbQp *qp, IbPort *port, const IbPacket *pkt);

/* wr.c: between lists of SGEs and packets */
bool ib_sges_check(IbQp *qp, const IbSge *sge, unsigned count,
                   IbAccess access);
bool ib_gather(IbQp *qp, const IbSge *sge, unsigned count, IbAccess access,
               uint64_t offset, IbPacket *pkt);
bool ib_scatter(IbQp *qp, const IbSge *sge, unsigned count, IbAccess access,
                uint64_t offset, const struct iovec *iov, unsigned iov_count);

/* hca.c */
void ib_deliver(IbQp *qp, IbPort *port, const IbPacket *pkt);

/* multicast.c */
void ib_group_detach_all(IbQp *qp);
void ib_group_receive(IbHca *hca, IbPort *port, const IbPacket *pkt);

#endif
