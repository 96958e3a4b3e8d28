/*
 * What the files of the transport share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_TRANSPORT_H
#define HW_RDMA_IB_TRANSPORT_H

#include "hw/rdma/ib/qp.h"

/* What came of trying to send one packet */
typedef enum IbStep {
    IB_STEP_IDLE,
    IB_STEP_DONE,       /* and there may be more */
    IB_STEP_BLOCKED,
} IbStep;

/* The queue whose error completion has told why a QP fails */
typedef enum IbCulprit {
    IB_CULPRIT_NONE,
    IB_CULPRIT_SEND,
    IB_CULPRIT_RECEIVE,
} IbCulprit;

/* qp.c */
IbPort *ib_qp_port(const IbQp *qp);
void ib_qp_enter_error(IbQp *qp, IbStatus cause, IbCulprit culprit);

/* queues.c: requests, from being taken to being completed */
IbRequest *ib_send_take(IbQp *qp);
void ib_send_complete(IbQp *qp, IbStatus status);
void ib_send_fail(IbQp *qp, IbStatus status);
IbRequest *ib_receive_take(IbQp *qp);
void ib_receive_complete(IbQp *qp, IbCompletion done);
bool ib_flush_send(IbQp *qp);
bool ib_flush_receive(IbQp *qp);
void ib_drop_sends(IbQp *qp);
const char *ib_sends_restore(IbQp *qp);

/* payload.c: between lists of SGEs and packets */
bool ib_sges_check(IbQp *qp, const IbSge *sge, unsigned count,
                   IbAccess access);
bool ib_gather(IbQp *qp, const IbSge *sge, unsigned count, IbAccess access,
               uint64_t offset, IbPacket *pkt);
bool ib_scatter(IbQp *qp, const IbSge *sge, unsigned count, IbAccess access,
                uint64_t offset, const struct iovec *iov, unsigned iov_count);

/* hca.c */
void ib_address_packet(const IbPort *port, const IbAddress *address,
                       IbPacket *pkt);
uint8_t ib_path_bits(const IbPort *port, const IbPacket *pkt);
void ib_deliver(IbQp *qp, IbPort *port, const IbPacket *pkt);

/* groups.c */
void ib_group_detach_all(IbQp *qp);
void ib_group_receive(IbHca *hca, IbPort *port, const IbPacket *pkt);

/* ud.c */
IbStep ib_ud_send(IbQp *qp);
void ib_ud_receive(IbQp *qp, IbPort *port, const IbPacket *pkt);

#endif
