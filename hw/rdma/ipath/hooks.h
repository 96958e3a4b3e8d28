/*
 * The hooks through which the debugging tools see an InfiniPath card
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IPATH_HOOKS_H
#define HW_RDMA_IPATH_HOOKS_H

#include "state.h"

typedef enum IpathRule {
    IPATH_RULE_REGISTER,
    IPATH_RULE_DMA,
    IPATH_RULE_SEND_BUFFER,
    IPATH_RULE_SEND_PACKET,
    IPATH_RULE_HEADER_QUEUE,
    IPATH_RULE_EAGER_BUFFER,
    IPATH_RULE_COUNT,
} IpathRule;

/* The one way to report a driver's mistake */
void G_GNUC_PRINTF(3, 4) ipath_guest_error(IpathState *s, IpathRule rule,
                                           const char *format, ...);

/* These two come before and after ib_attach(). */
void ipath_hook_realize(IpathState *s);
void ipath_hook_realized(IpathState *s);
void ipath_hook_reset(IpathState *s);

#endif
