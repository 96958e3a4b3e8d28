/*
 * The InfiniPath's link controller (IBC)
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IPATH_LINK_H
#define HW_RDMA_IPATH_LINK_H

#include "state.h"

void ipath_link_init(IpathState *s);
void ipath_link_reset(IpathState *s);

/* The port's state, or in loopback that of the loop */
IbPortState ipath_link_state(IpathState *s);
bool ipath_link_is_looped(const IpathState *s);
/* What IBCStatus must be */
uint64_t ipath_link_status(IpathState *s);

/* Control's link enable bit has changed. */
void ipath_link_enable_changed(IpathState *s);
/* IntMask has been written. */
void ipath_link_mask_changed(IpathState *s);
void ipath_link_write_control(IpathState *s, uint64_t value);
void ipath_link_port_changed(IbPort *port, unsigned changes);
/* A link that is up starts or ends its recovery from an error. */
void ipath_link_set_recovering(IpathState *s, bool recovering);

#endif
