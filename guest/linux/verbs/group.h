/*
 * Verbs tests: joining a multicast group through the subnet administrator
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef GROUP_H
#define GROUP_H

#include <infiniband/verbs.h>

/* Join or create the group @mgid on @port, and return the group's address. */
struct ibv_ah_attr group_join(struct ibv_context *context, unsigned port,
                              union ibv_gid mgid, uint32_t qkey);

#endif
