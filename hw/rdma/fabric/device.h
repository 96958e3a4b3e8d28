/*
 * What the devices of the fabric share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_DEVICE_H
#define HW_RDMA_FABRIC_DEVICE_H

#include "hw/rdma/fabric/attach.h"

/* Returns the built-in switch, which the first call creates. */
IbSwitchDevice *ib_builtin_switch(Error **errp);
IbNode *ib_switch_device_node(IbSwitchDevice *s);

/* The lowest port past @after that has no cable, or NULL */
IbPort *ib_switch_free_port(IbSwitchDevice *s, unsigned after);

/* sm/device.c */
void ib_port_manager_add(DeviceState *owner, IbPort *port, uint8_t priority);

/* guid.c: no two nodes of a machine share a GUID. */
bool ib_check_guid_range(uint64_t first, uint64_t count, Error **errp);
bool ib_check_guids(const IbNode *node, Error **errp);
void ib_claim_guids(IbNode *node);

/* properties.c */
bool ib_check_priority(uint8_t priority, Error **errp);
bool ib_check_single_port_guid(uint64_t guid, Error **errp);
/* Show a counter as the property dropped-@cause. */
void ib_add_drop_counter(Object *obj, const char *cause, const uint64_t *count);

#endif
