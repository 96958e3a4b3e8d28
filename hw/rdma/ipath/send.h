/*
 * The InfiniPath's send side: buffers that the CPU stores packets into
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IPATH_SEND_H
#define HW_RDMA_IPATH_SEND_H

#include "state.h"

void ipath_send_init(IpathState *s);

/* A store at @offset of the BAR; false if no buffer is there. */
bool ipath_send_store(IpathState *s, uint64_t offset, uint64_t value,
                      unsigned size);
void ipath_send_write_control(IpathState *s, uint64_t value);
/* The chip is no longer frozen. */
void ipath_send_resume(IpathState *s);

/* For a load: whether the queue has just the launched buffers, and they fit */
bool ipath_send_is_valid(const IpathState *s);

#endif
