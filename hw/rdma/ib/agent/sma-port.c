/*
 * The PortInfo attribute
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "internal.h"

/* RespTimeValue: 4.096 us times 2^16 is 268 ms, as QEMU may be busy. */
#define RESPONSE_TIME   16

enum {
    SET      = 1 << 0,  /* a manager may set the field */
    KEEP     = 1 << 1,  /* setting 0 leaves the field unchanged */
    END      = 1 << 2,  /* only end ports have the field */
    EXTERNAL = 1 << 3,  /* only a switch's external ports have it */
};

typedef struct Setting {
    IbField field;
    size_t offset, size;
    unsigned flags;
    unsigned change;
} Setting;

#define MEMBER(name) \
    .offset = offsetof(IbPort, name), .size = sizeof_field(IbPort, name)

static const Setting settings[] = {
    { IB_PI_MKEY, MEMBER(mkey), SET | END },
    { IB_PI_GID_PREFIX, MEMBER(gid_prefix), SET | END, IB_CHANGED_GID },
    { IB_PI_LID, MEMBER(lid), SET | END, IB_CHANGED_LID },
    { IB_PI_SM_LID, MEMBER(sm_lid), SET | END, IB_CHANGED_SM },
    { IB_PI_CAPABILITIES, MEMBER(capabilities), END },
    { IB_PI_MKEY_LEASE, MEMBER(mkey_lease), SET | END },
    { IB_PI_WIDTH_ENABLED, MEMBER(width_enabled), SET | KEEP },
    { IB_PI_WIDTH_ACTIVE, MEMBER(width) },
    { IB_PI_STATE, MEMBER(state) },
    { IB_PI_PHYS_STATE, MEMBER(phys_state) },
    { IB_PI_DOWN_DEFAULT, MEMBER(down_default), SET | KEEP },
    { IB_PI_MKEY_PROTECT, MEMBER(mkey_protect), SET | END },
    { IB_PI_LMC, MEMBER(lmc), SET | END, IB_CHANGED_LID },
    { IB_PI_SPEED_ACTIVE, MEMBER(speed) },
    { IB_PI_SPEED_ENABLED, MEMBER(speed_enabled), SET | KEEP },
    { IB_PI_NEIGHBOR_MTU, MEMBER(mtu), SET },
    { IB_PI_SM_SL, MEMBER(sm_sl), SET | END, IB_CHANGED_SM },
    { IB_PI_VL_HIGH_LIMIT, MEMBER(vl_high_limit), SET },
    { IB_PI_VL_STALL_COUNT, MEMBER(vl_stall_count), SET },
    { IB_PI_HOQ_LIFE, MEMBER(hoq_life), SET },
    { IB_PI_OPERATIONAL_VLS, MEMBER(operational_vls), SET | KEEP },
    { IB_PI_ENFORCE_INBOUND, MEMBER(enforce_inbound), SET | EXTERNAL },
    { IB_PI_ENFORCE_OUTBOUND, MEMBER(enforce_outbound), SET | EXTERNAL },
    { IB_PI_MKEY_VIOLATIONS, MEMBER(mkey_violations), SET | END },
    { IB_PI_PKEY_VIOLATIONS, MEMBER(pkey_violations), SET | END },
    { IB_PI_QKEY_VIOLATIONS, MEMBER(qkey_violations), SET | END },
    { IB_PI_SUBNET_TIMEOUT, MEMBER(subnet_timeout), SET | END },
    { IB_PI_PHY_ERRORS, MEMBER(phy_errors), SET },
    { IB_PI_OVERRUN_ERRORS, MEMBER(overrun_errors), SET },
};

static uint64_t ib_port_info_value(const IbPort *port, const Setting *setting)
{
    return ldn_he_p((const uint8_t *)port + setting->offset, setting->size);
}

static bool ib_port_info_is_subset(uint8_t set, uint8_t of)
{
    return set && !(set & ~of);
}

bool ib_port_settings_valid(const IbPort *port)
{
    const IbNode *node = port->node;

    for (unsigned i = 0; i < ARRAY_SIZE(settings); i++) {
        uint8_t data[IB_SMP_DATA_SIZE] = { };
        uint64_t value = ib_port_info_value(port, &settings[i]);

        ib_put(data, settings[i].field, value);
        if (ib_get(data, settings[i].field) != value) {
            return false;
        }
    }
    return port->lid < IB_LID_MULTICAST && port->sm_lid < IB_LID_MULTICAST &&
           ib_port_info_is_subset(port->width_enabled, node->widths) &&
           ib_port_info_is_subset(port->speed_enabled, node->speeds) &&
           ib_port_info_is_subset(port->width, node->widths) &&
           ib_port_info_is_subset(port->speed, node->speeds) &&
           (port->down_default == IB_PHYS_SLEEP ||
            port->down_default == IB_PHYS_POLLING) &&
           port->mtu >= IB_MTU_256 && port->mtu <= node->mtu_cap &&
           port->operational_vls && port->operational_vls <= IB_VL_CAP;
}

static void ib_port_info_read(const IbPort *port, const IbPort *ingress,
                              uint8_t *out)
{
    for (unsigned i = 0; i < ARRAY_SIZE(settings); i++) {
        ib_put(out, settings[i].field, ib_port_info_value(port, &settings[i]));
    }
    ib_put(out, IB_PI_LOCAL_PORT, ingress->number);
    ib_put(out, IB_PI_WIDTH_SUPPORTED, port->node->widths);
    ib_put(out, IB_PI_SPEED_SUPPORTED, port->node->speeds);
    ib_put(out, IB_PI_MTU_CAP, port->node->mtu_cap);
    ib_put(out, IB_PI_VL_CAP, IB_VL_CAP);
    ib_put(out, IB_PI_VL_HIGH_CAP, IB_VL_WEIGHTS);
    ib_put(out, IB_PI_VL_LOW_CAP, IB_VL_WEIGHTS);
    if (ib_port_is_end(port)) {
        ib_put(out, IB_PI_GUID_CAP, IB_PORT_GUIDS);
        ib_put(out, IB_PI_RESPONSE_TIME, RESPONSE_TIME);
    }
}

/* Copy the settable fields of @in to @port; returns the IB_CHANGED_* bits. */
static unsigned ib_port_info_apply(IbPort *port, const uint8_t *in)
{
    unsigned changes = 0;

    for (unsigned i = 0; i < ARRAY_SIZE(settings); i++) {
        const Setting *setting = &settings[i];
        uint64_t value = ib_get(in, setting->field);

        if (setting->flags & SET && (value || !(setting->flags & KEEP)) &&
            !(setting->flags & (ib_port_is_end(port) ? EXTERNAL : END)) &&
            value != ib_port_info_value(port, setting)) {
            stn_he_p((uint8_t *)port + setting->offset, setting->size, value);
            changes |= setting->change;
        }
    }
    /* All ones stand for whatever the port supports. */
    if (port->width_enabled == 0xff) {
        port->width_enabled = port->node->widths;
    }
    if (port->speed_enabled == 0xf) {
        port->speed_enabled = port->node->speeds;
    }
    return changes;
}

/*
 * Whether a Set may ask for these states, where 0 means no change.  Only
 * training leads to INIT; ARMED and ACTIVE each need the state before.
 */
static bool ib_port_info_may_enter(const IbPort *port, unsigned state,
                                   unsigned phys_state)
{
    if (state <= IB_PORT_DOWN) {
        return phys_state <= IB_PHYS_DISABLED;
    }
    return !phys_state && state == port->state + 1 &&
           (state == IB_PORT_ARMED || state == IB_PORT_ACTIVE);
}

/* A Set with one bad field changes nothing. */
static IbMadStatus ib_port_info_write(IbPort *port, const uint8_t *in)
{
    g_autofree IbPort *trial = g_memdup2(port, sizeof(*port));
    unsigned state = ib_get(in, IB_PI_STATE);
    unsigned phys_state = ib_get(in, IB_PI_PHYS_STATE);
    unsigned changes;

    ib_port_info_apply(trial, in);
    if (!ib_port_settings_valid(trial) ||
        !ib_port_info_may_enter(port, state, phys_state)) {
        return IB_MAD_BAD_VALUE;
    }

    changes = ib_port_info_apply(port, in);
    if (ib_get(in, IB_PI_REREGISTER) &&
        port->capabilities & IB_CAP_REREGISTER) {
        changes |= IB_CHANGED_REREGISTER;
    }
    ib_port_notify(port, changes);

    if (phys_state) {
        ib_port_retrain(port, phys_state);
    } else if (state > IB_PORT_DOWN) {
        ib_port_set_state(port, state);
    } else if (state && port->phys_state != IB_PHYS_DISABLED) {
        ib_port_retrain(port, port->down_default);
    }
    return IB_MAD_OK;
}

IbMadStatus ib_sma_port_info(const IbSmpRequest *req)
{
    /* The top bit only says that the manager knows of extended speeds. */
    uint32_t number = req->modifier & INT32_MAX;
    IbPort *port = number ? ib_node_port(req->port->node, number) : req->port;
    IbMadStatus status;

    if (!port) {
        return IB_MAD_BAD_VALUE;
    }
    /* The M_Key of one adapter port gives no access to the other ports. */
    if (port != req->port && port->mkey && port->mkey != req->port->mkey) {
        return IB_MAD_BAD_VALUE;
    }
    status = req->in ? ib_port_info_write(port, req->in) : IB_MAD_OK;
    ib_port_info_read(port, req->ingress, req->out);
    if (req->in && !status && port->capabilities & IB_CAP_REREGISTER) {
        ib_put(req->out, IB_PI_REREGISTER, ib_get(req->in, IB_PI_REREGISTER));
    }
    return status;
}
