/*
 * The ib-umad device: an adapter of one port, whose software runs on the host
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/qdev-properties.h"
#include "migration/vmstate.h"
#include "qapi/error.h"
#include "system/replay.h"
#include "umad.h"
#include "hw/rdma/fabric/device.h"
#include "hw/rdma/fabric/trace.h"

#define DEFAULT_GUID    0x525400fffc000000ULL
/* The infiniband-diags tools time out by themselves after a second. */
#define DEFAULT_TIMEOUT 800

static const char *const drop_names[UMAD_DROP_COUNT] = {
    [UMAD_DROP_FOREIGN] = "foreign",
    [UMAD_DROP_JUNK] = "junk",
    [UMAD_DROP_QUEUE_FULL] = "queue-full",
    [UMAD_DROP_UNCLAIMED] = "unclaimed",
};

void umad_drop(IbUmad *s, UmadDrop cause)
{
    s->drops[cause]++;
    trace_ib_umad_drop(s->name, drop_names[cause]);
}

static void ib_umad_receive(IbPort *port, const IbPacket *pkt)
{
    ib_port_drop(port, pkt, IB_DROP_NO_QP);
}

/* libumad2sim's protocol cannot report port events. */
static void ib_umad_port_changed(IbPort *port, unsigned changes)
{
}

static bool ib_umad_check_properties(const IbUmad *s, Error **errp)
{
    if (replay_mode != REPLAY_MODE_NONE) {
        error_setg(errp, "what host programs send cannot be recorded or "
                   "replayed");
        error_append_hint(errp, "Put ib-umad on a switch in another "
                          "process.\n");
        return false;
    }
    if (!s->name || !*s->name || strlen(s->name) > UMAD_NAME_MAX) {
        error_setg(errp, "'socket' must be a name of 1 to %d bytes",
                   UMAD_NAME_MAX);
        return false;
    }
    if (!s->timeout) {
        error_setg(errp, "'timeout' must not be 0");
        return false;
    }
    return ib_check_single_port_guid(s->guid, errp);
}

static void ib_umad_realize(DeviceState *dev, Error **errp)
{
    static const IbNodeOps ops = {
        .receive = ib_umad_receive,
        .port_changed = ib_umad_port_changed,
    };
    static unsigned count;
    IbUmad *s = IB_UMAD(dev);
    const IbNodeInfo info = {
        .guid = s->guid ?: DEFAULT_GUID + (count << 8),
        .port_count = 1,
        .mtu = IB_MTU_4096,
        .width = IB_WIDTH_12X,
        .speed = IB_SPEED_QDR,
        .vendor_id = IB_VENDOR_QEMU,
        .description = "QEMU host port",
    };

    if (!ib_umad_check_properties(s, errp) || !umad_bind_all(s, errp)) {
        return;
    }
    ib_adapter_init(&s->node, &info, &ops);
    ib_agent_start(&s->node, &(IbAgentConfig) { .host = &umad_host_ops });
    if (!ib_attach(&s->attachment, dev, &s->node, errp)) {
        ib_node_destroy(&s->node);
        umad_close_all(s);
        return;
    }
    s->guid = info.guid;
    count++;
    umad_serve(s);
}

static bool ib_umad_get_is_sm(Object *obj, Error **errp)
{
    return IB_UMAD(obj)->manager;
}

static void ib_umad_instance_init(Object *obj)
{
    object_property_add_bool(obj, "is-sm", ib_umad_get_is_sm, NULL);
    object_property_set_description(obj, "is-sm",
        "read-only: whether a client is a subnet manager");
    for (UmadDrop cause = 0; cause < UMAD_DROP_COUNT; cause++) {
        ib_add_drop_counter(obj, drop_names[cause],
                            &IB_UMAD(obj)->drops[cause]);
    }
}

/* A manager on the host would not go back in time with its subnet. */
static const VMStateDescription vmstate_ib_umad = {
    .name = TYPE_IB_UMAD,
    .unmigratable = true,
};

static const Property ib_umad_properties[] = {
    DEFINE_PROP_STRING("socket", IbUmad, name),
    DEFINE_PROP_LINK("switch", IbUmad, attachment.switch_dev, TYPE_IB_SWITCH,
                     IbSwitchDevice *),
    DEFINE_PROP_UINT64("guid", IbUmad, guid, 0),
    DEFINE_IB_DEBUG_PROPERTIES(IbUmad, attachment.debug),
    DEFINE_PROP_UINT32("timeout", IbUmad, timeout, DEFAULT_TIMEOUT),
};

static const IbPropertyHelp ib_umad_help[] = {
    { "socket", "socket name, which clients give in IBSIM_SOCKNAME" },
    { "timeout", "milliseconds that a request waits for its response" },
    { }
};

/* Like a switch, this port is outside the machine and has no reset. */
static void ib_umad_class_init(ObjectClass *klass, void *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);

    dc->desc = "InfiniBand port for OpenSM and diagnostics on the host";
    dc->realize = ib_umad_realize;
    dc->vmsd = &vmstate_ib_umad;
    dc->hotpluggable = false;
    device_class_set_props(dc, ib_umad_properties);
    ib_describe_properties(klass, ib_umad_help);
    set_bit(DEVICE_CATEGORY_NETWORK, dc->categories);
}

static const TypeInfo ib_umad_types[] = {
    {
        .name = TYPE_IB_UMAD,
        .parent = TYPE_DEVICE,
        .instance_size = sizeof(IbUmad),
        .instance_init = ib_umad_instance_init,
        .class_init = ib_umad_class_init,
    },
};

DEFINE_TYPES(ib_umad_types)
