/*
 * What the ib-switch device offers to those who lay cables
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_DEVICE_H
#define HW_RDMA_FABRIC_DEVICE_H

#include "hw/rdma/fabric/attach.h"

/* It is made on the first call. */
IbSwitchDevice *ib_builtin_switch(Error **errp);
IbNode *ib_switch_device_node(IbSwitchDevice *s);

/* The lowest port past @after that has no cable, or NULL */
IbPort *ib_switch_free_port(IbSwitchDevice *s, unsigned after);

/* The machine's nodes, none of which can be unplugged, share no GUID. */
bool ib_check_guids(const IbNode *node, Error **errp);
void ib_claim_guids(IbNode *node);

bool ib_check_priority(uint8_t priority, Error **errp);

/* Its type and its ID, for an IbSeal */
char *ib_device_name(void *device);

#endif
