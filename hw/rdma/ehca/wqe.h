/*
 * From WQEs to work requests
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_WQE_H
#define HW_RDMA_EHCA_WQE_H

#include "state.h"

/* Decode a WQE into a new request.  If it is malformed, *@flaw says how. */
IbWorkRequest *ehca_read_wqe(const EhcaQp *qp, const EhcaWq *wq,
                             uint32_t past_head, const char **flaw);
IbWorkRequest *ehca_take_send(IbQp *ib);
IbWorkRequest *ehca_take_receive(IbQp *ib);

#endif
