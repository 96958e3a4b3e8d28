/*
 * Verbs tests: joining a multicast group through the subnet administrator
 *
 * librdmacm could join only through an IPoIB interface, and with its own Q_Key.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <stdbool.h>
#include <string.h>

#include <infiniband/umad.h>
#include <infiniband/umad_types.h>

#include "fail.h"
#include "group.h"
#include "join.h"

#define RETRIES 60

/* Send @join to the administrator at @lid, and replace it with the response. */
static void group_ask(const char *device, unsigned port, uint16_t lid,
                      Join *join)
{
    union {
        struct ib_user_mad header;
        uint8_t room[sizeof(struct ib_user_mad) + MAD_SIZE];
    } mad = { };
    int fd = umad_open_port(device, port), length = MAD_SIZE;
    int agent = fd < 0 ? -1 :
                umad_register(fd, CLASS_SA, CLASS_SA_VERSION, 0, NULL);

    if (agent < 0) {
        fail("cannot send MADs on %s; is ib_umad loaded?", device);
    }
    umad_set_addr(&mad, lid, 1, 0, UMAD_QKEY);
    memcpy(umad_get_mad(&mad), join, MAD_SIZE);
    if (umad_send(fd, agent, &mad, MAD_SIZE, JOIN_RETRY_MS, RETRIES) ||
        umad_recv(fd, &mad, &length, -1) < 0) {
        fail("cannot ask the subnet administrator: %m");
    }
    if (umad_status(&mad)) {
        fail("the subnet administrator does not answer");
    }
    memcpy(join, umad_get_mad(&mad), MAD_SIZE);
    umad_close_port(fd);
}

struct ibv_ah_attr group_join(struct ibv_context *context, unsigned port,
                              union ibv_gid mgid, uint32_t qkey)
{
    const char *device = ibv_get_device_name(context->device);
    Join join = join_request(qkey, 1);
    struct ibv_port_attr info;
    union ibv_gid own;

    if (ibv_query_port(context, port, &info) ||
        ibv_query_gid(context, port, 0, &own)) {
        fail("cannot query port %u of %s", port, device);
    }
    memcpy(join.mgid, mgid.raw, sizeof(join.mgid));
    memcpy(join.port_gid, own.raw, sizeof(join.port_gid));
    group_ask(device, port, info.sm_lid, &join);
    if (join.status) {
        fail("the join was refused with status 0x%04x", be16(join.status));
    }
    return (struct ibv_ah_attr) {
        .grh.dgid = mgid,
        .dlid = be16(join.mlid),
        .is_global = true,
        .port_num = port,
    };
}
