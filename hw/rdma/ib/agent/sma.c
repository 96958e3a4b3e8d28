/*
 * The subnet management agent: M_Keys, and the attributes of every node
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bitops.h"
#include "qemu/bswap.h"
#include "qemu/timer.h"
#include "internal.h"

/*
 * M_KeyProtectBits that allow a Get with the wrong key: PortInfo then shows the
 * M_Key or hides it.  Higher values refuse the Get.
 */
enum { MKEY_SHOW = 0, MKEY_HIDE = 1 };

static bool ib_sma_on_switch(const IbSmpRequest *req)
{
    return req->port->node->type == IB_NODE_SWITCH;
}

/* Only a switch takes the port from the modifier. */
static IbPort *ib_sma_chosen_port(const IbSmpRequest *req, unsigned number)
{
    return ib_sma_on_switch(req) ? ib_node_port(req->port->node, number) :
                                   req->port;
}

static IbMadStatus ib_sma_node_description(const IbSmpRequest *req)
{
    memcpy(req->out, req->port->node->description, IB_SMP_DATA_SIZE);
    return IB_MAD_OK;
}

static IbMadStatus ib_sma_node_info(const IbSmpRequest *req)
{
    const IbNode *node = req->port->node;
    uint8_t *out = req->out;

    if (req->modifier) {
        return IB_MAD_BAD_VALUE;
    }
    ib_put(out, IB_NI_BASE_VERSION, IB_MAD_VERSION);
    ib_put(out, IB_NI_CLASS_VERSION, IB_MAD_VERSION);
    ib_put(out, IB_NI_TYPE, node->type);
    ib_put(out, IB_NI_PORT_COUNT, node->port_count);
    ib_put(out, IB_NI_SYSTEM_GUID, node->guid);
    ib_put(out, IB_NI_NODE_GUID, node->guid);
    ib_put(out, IB_NI_PORT_GUID, req->port->guids[0]);
    ib_put(out, IB_NI_PARTITION_CAP, IB_PORT_PKEYS);
    ib_put(out, IB_NI_DEVICE_ID, node->device_id);
    ib_put(out, IB_NI_REVISION, node->revision);
    ib_put(out, IB_NI_LOCAL_PORT, req->ingress->number);
    ib_put(out, IB_NI_VENDOR_ID, node->vendor_id);
    return IB_MAD_OK;
}

static IbMadStatus ib_sma_guid_info(const IbSmpRequest *req)
{
    IbPort *port = req->port;
    unsigned changes = 0;

    QEMU_BUILD_BUG_ON(sizeof(port->guids) > IB_SMP_DATA_SIZE);
    if (req->modifier) {
        return IB_MAD_BAD_VALUE;
    }
    for (unsigned i = 0; i < IB_PORT_GUIDS; i++) {
        /* GUID 0 is the manufacturer's, and is read-only. */
        if (req->in && i && port->guids[i] != ldq_be_p(req->in + 8 * i)) {
            port->guids[i] = ldq_be_p(req->in + 8 * i);
            changes = IB_CHANGED_GID;
        }
        stq_be_p(req->out + 8 * i, port->guids[i]);
    }
    ib_port_notify(port, changes);
    return IB_MAD_OK;
}

static IbMadStatus ib_sma_pkey_table(const IbSmpRequest *req)
{
    IbPort *port = ib_sma_chosen_port(req, req->modifier >> 16);
    unsigned changes = 0;

    QEMU_BUILD_BUG_ON(sizeof(port->pkeys) > IB_SMP_DATA_SIZE);
    if (!port || extract32(req->modifier, 0, 16)) {
        return IB_MAD_BAD_VALUE;
    }
    for (unsigned i = 0; i < IB_PORT_PKEYS; i++) {
        if (req->in && port->pkeys[i] != lduw_be_p(req->in + 2 * i)) {
            port->pkeys[i] = lduw_be_p(req->in + 2 * i);
            changes = IB_CHANGED_PKEY;
        }
        stw_be_p(req->out + 2 * i, port->pkeys[i]);
    }
    ib_port_notify(port, changes);
    return IB_MAD_OK;
}

static IbMadStatus ib_sma_sl_to_vl(const IbSmpRequest *req)
{
    IbPort *port = ib_sma_chosen_port(req, extract32(req->modifier, 0, 8));
    unsigned input = ib_sma_on_switch(req) ? extract32(req->modifier, 8, 8) : 0;

    if (!port || input > port->node->port_count) {
        return IB_MAD_BAD_VALUE;
    }
    if (req->in) {
        port->sl_to_vl[input] = ldq_be_p(req->in);
    }
    stq_be_p(req->out, port->sl_to_vl[input]);
    return IB_MAD_OK;
}

/* The tables are only stored: in the model no VL ever waits for another. */
static IbMadStatus ib_sma_vl_arbitration(const IbSmpRequest *req)
{
    enum { LOW_PRIORITY = 1, HIGH_PRIORITY = 3 };
    IbPort *port = ib_sma_chosen_port(req, extract32(req->modifier, 0, 16));
    unsigned block = req->modifier >> 16;
    uint8_t *table;

    if (!port || (block != LOW_PRIORITY && block != HIGH_PRIORITY)) {
        return IB_MAD_BAD_VALUE;
    }
    table = port->vl_weights[block == HIGH_PRIORITY];
    for (unsigned i = 0; req->in && i < IB_VL_WEIGHTS; i++) {
        table[2 * i] = req->in[2 * i] & 0xf;
        table[2 * i + 1] = req->in[2 * i + 1];
    }
    memcpy(req->out, table, sizeof(port->vl_weights[0]));
    return IB_MAD_OK;
}

static const IbAttribute common_attributes[] = {
    { IB_ATTR_NODE_DESC, false, ib_sma_node_description },
    { IB_ATTR_NODE_INFO, false, ib_sma_node_info },
    { IB_ATTR_GUID_INFO, true, ib_sma_guid_info },
    { IB_ATTR_PORT_INFO, true, ib_sma_port_info },
    { IB_ATTR_PKEY_TABLE, true, ib_sma_pkey_table },
    { IB_ATTR_SL_TO_VL, true, ib_sma_sl_to_vl },
    { IB_ATTR_VL_ARBITRATION, true, ib_sma_vl_arbitration },
    { }
};

static const IbAttribute *ib_sma_find_attribute(const IbPort *port, uint16_t id)
{
    const IbAttribute *tables[] = {
        common_attributes,
        port->node->agent->config.attributes,
        port->manager_ops ? port->manager_ops->attributes : NULL,
    };

    for (unsigned i = 0; i < ARRAY_SIZE(tables); i++) {
        for (const IbAttribute *attr = tables[i]; attr && attr->id; attr++) {
            if (attr->id == id) {
                return attr;
            }
        }
    }
    return NULL;
}

bool ib_sma_read(IbPort *port, uint16_t id, uint8_t out[IB_SMP_DATA_SIZE])
{
    const IbAttribute *attr = ib_sma_find_attribute(port, id);
    IbSmpRequest req = { .port = port, .ingress = port, .out = out };

    memset(out, 0, IB_SMP_DATA_SIZE);
    return attr && attr->access(&req) == IB_MAD_OK;
}

static bool ib_sma_has_mkey(const IbPort *port, const uint8_t *smp)
{
    return !port->mkey || port->mkey == ib_get(smp, IB_SMP_MKEY);
}

/*
 * A violation starts the M_Key lease, and an SMP with the right key stops it.
 * If the lease runs out, protection ends, so that another manager can read the
 * key.
 */
static void ib_sma_update_lease(IbPort *port, const uint8_t *smp, int64_t now)
{
    if (port->mkey_expiry && now >= port->mkey_expiry) {
        port->mkey_expiry = 0;
        port->mkey_protect = MKEY_SHOW;
    }
    if (ib_sma_has_mkey(port, smp)) {
        port->mkey_expiry = 0;
    }
}

static bool ib_sma_mkey_permits(const IbPort *port, const uint8_t *smp)
{
    return ib_sma_has_mkey(port, smp) ||
           (ib_get(smp, IB_MAD_METHOD) == IB_METHOD_GET &&
            (port->mkey_protect == MKEY_SHOW ||
             port->mkey_protect == MKEY_HIDE));
}

static void ib_sma_mkey_violation(IbPort *port, const uint8_t *smp,
                                  uint16_t slid, int64_t now)
{
    ib_count_violation(&port->mkey_violations);
    if (port->mkey_lease && !port->mkey_expiry) {
        port->mkey_expiry = now + port->mkey_lease * NANOSECONDS_PER_SECOND;
    }
    ib_trap_mkey(port, smp, slid);
}

static IbMadStatus ib_sma_serve(IbPort *ingress, const uint8_t *smp,
                                uint8_t *out)
{
    uint8_t method = ib_get(smp, IB_MAD_METHOD);
    uint16_t id = ib_get(smp, IB_MAD_ATTRIBUTE);
    IbSmpRequest req = {
        .port = ib_end_port(ingress),
        .ingress = ingress,
        .modifier = ib_get(smp, IB_MAD_MODIFIER),
        .data = smp + IB_SMP_DATA,
        .in = method == IB_METHOD_SET ? smp + IB_SMP_DATA : NULL,
        .out = out,
    };
    const IbAttribute *attr = ib_sma_find_attribute(req.port, id);
    bool hide_mkey = !ib_sma_has_mkey(req.port, smp) &&
                     req.port->mkey_protect == MKEY_HIDE;
    IbMadStatus status = ib_mad_check_get_or_set(smp);

    if (status) {
        return status;
    }
    if (!attr || (req.in && !attr->settable)) {
        return IB_MAD_BAD_ATTRIBUTE;
    }
    status = attr->access(&req);
    if (id == IB_ATTR_PORT_INFO && hide_mkey) {
        ib_put(out, IB_PI_MKEY, 0);
    }
    return status;
}

bool ib_sma_answer(IbPort *ingress, uint8_t *smp, uint16_t slid)
{
    IbPort *port = ib_end_port(ingress);
    int64_t now = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
    uint8_t out[IB_SMP_DATA_SIZE] = { };

    ib_sma_update_lease(port, smp, now);
    if (!ib_sma_mkey_permits(port, smp)) {
        ib_sma_mkey_violation(port, smp, slid, now);
        return false;
    }
    if (ib_get(smp, IB_MAD_METHOD) == IB_METHOD_TRAP_REPRESS) {
        ib_trap_repress(port, smp);
        return false;
    }
    ib_put(smp, IB_MAD_STATUS, ib_sma_serve(ingress, smp, out));
    ib_put(smp, IB_MAD_METHOD, IB_METHOD_GET_RESPONSE);
    memcpy(smp + IB_SMP_DATA, out, sizeof(out));
    return true;
}
