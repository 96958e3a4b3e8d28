/*
 * The InfiniPath's receive side: header queues and eager buffers
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IPATH_RECEIVE_H
#define HW_RDMA_IPATH_RECEIVE_H

#include "state.h"

void ipath_receive_init(IpathState *s);

/* These two are IbNodeOps. */
void ipath_receive(IbPort *port, const IbPacket *pkt);
bool ipath_receive_has_room(IbPort *port);

/* The entries of the header queue that the driver has not taken yet */
uint32_t ipath_headers_used(const IpathState *s, const IpathContext *c);
uint32_t ipath_eager_free(const IpathContext *c);

void ipath_receive_write_control(IpathState *s, uint64_t value);
void ipath_receive_write_header_head(IpathState *s, unsigned context,
                                     uint64_t value);
void ipath_receive_write_eager_head(IpathState *s, unsigned context,
                                    uint64_t value);

#endif
