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

/* Control's link enable bit has changed. */
void ipath_link_enable_changed(IpathState *s);
/* IntMask has been written. */
void ipath_link_mask_changed(IpathState *s);
void ipath_link_write_control(IpathState *s, uint64_t value);
void ipath_link_port_changed(IbPort *port, unsigned changes);
/* A data packet in Armed shows that the other end is active already. */
void ipath_link_activate(IpathState *s);

#endif
