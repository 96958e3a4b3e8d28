/*
 * A port whose cable is a stream or dgram netdev
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_NETDEV_H
#define HW_RDMA_FABRIC_NETDEV_H

#include "hw/qdev-properties-system.h"
#include "hw/rdma/ib/core/port.h"
#include "net/net.h"

typedef struct IbNetdevOptions {
    bool crcs;
    bool shm;
    uint32_t timeout;
} IbNetdevOptions;

#define DEFINE_IB_NETDEV_OPTIONS(state, field) \
    DEFINE_PROP_BOOL("link-crc", state, field.crcs, false), \
    DEFINE_PROP_BOOL("link-shm", state, field.shm, true), \
    DEFINE_PROP_UINT32("link-timeout", state, field.timeout, 0)

static inline NetClientState *ib_netdev_named(const NICConf *conf)
{
    return conf->peers.ncs[0];
}

/* Whether the netdev in @conf is of a type that can be a cable */
bool ib_netdev_check(const NICConf *conf, Error **errp);

/* Cable an uncabled port permanently.  The cable saves its own state. */
void ib_netdev_connect(IbPort *port, NICConf *conf,
                       const IbNetdevOptions *options, DeviceState *owner);

#endif
