/*
 * IBM eHCA InfiniBand adapter: the device, its properties and its reset
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hw/qdev-properties.h"
#include "qapi/error.h"
#include "qemu/units.h"
#include "system/reset.h"
#include "hw/rdma/ib/agent/agent.h"
#include "device.h"
#include "lifecycle.h"
#include "mmio.h"
#include "model.h"
#include "port.h"
#include "qp.h"
#include "spapr.h"
#include "table.h"
#include "trace.h"
#include "vmstate.h"

#define MAX_EQS         256
#define MAX_PAGES       (1u << 28)

static const IbHcaProfile ehca_profile = {
    .max_sge = EHCA_MAX_SGE,
    .max_rd_atomic = EHCA_MAX_RD_ATOMIC,
    .max_in_flight = 128,
    .max_groups = EHCA_MAX_GROUPS,
    .max_group_members = EHCA_MAX_GROUP_MEMBERS,
    .max_attachments = EHCA_MAX_ATTACHMENTS,
    .big_endian_atomics = true,
};

static bool ehca_check_properties(const EhcaState *s, Error **errp)
{
    const struct {
        const char *name;
        uint32_t value, max;
    } ranges[] = {
        { "ports", s->port_count, EHCA_MAX_PORTS },
        { "compat", s->compat, IB_COMPAT_LATEST },
        { "max-qp", s->tables[EHCA_QP].size, ehca_kind_capacity(EHCA_QP) },
        { "max-cq", s->tables[EHCA_CQ].size, ehca_kind_capacity(EHCA_CQ) },
        { "max-mr", s->tables[EHCA_MR].size, ehca_kind_capacity(EHCA_MR) },
        { "max-mw", s->tables[EHCA_MW].size, ehca_kind_capacity(EHCA_MW) },
        { "max-eq", s->tables[EHCA_EQ].size, MAX_EQS },
        { "max-pages", s->max_pages, MAX_PAGES },
    };

    for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
        if (ranges[i].value < 1 || ranges[i].value > ranges[i].max) {
            error_setg(errp, "%s must be from 1 to %u, not %u", ranges[i].name,
                       ranges[i].max, ranges[i].value);
            return false;
        }
    }
    if (s->max_memory < 64 * KiB) {
        error_setg(errp, "max-memory must be at least 64K, not %" PRIu64
                   " bytes; it takes a suffix, as in 512M", s->max_memory);
        return false;
    }
    if (s->port_count == 1 && !s->ports[1].link_at_start) {
        error_setg(errp, "link2 needs ports=2");
        return false;
    }
    if (s->guid > UINT64_MAX - s->port_count) {
        error_setg(errp, "guid is too high: port n has this GUID plus n");
        return false;
    }
    return true;
}

/* The driver redirects performance MADs there (ehca_process_perf). */
static uint32_t ehca_pma_qp(uint8_t port)
{
    return EHCA_QPN_PMA(port);
}

static void ehca_use_own_compat(EhcaState *s)
{
    s->hca.node.compat = s->compat;
    ehca_identify(s);
}

static void ehca_init_hca(EhcaState *s)
{
    g_autofree char *name = g_strdup_printf("QEMU %s adapter %u",
                                            EhcaModel_str(s->model), s->index);
    IbNodeInfo info = {
        .guid = s->guid,
        .port_count = s->port_count,
        .mtu = s->generation.mtu,
        .width = s->width,
        .speed = s->speed,
        .revision = s->generation.hw_version,
        .description = name,
        .timed = s->timing == EHCA_TIMING_LINK,
    };

    ib_hca_init(&s->hca, &info, &ehca_profile, &ehca_hca_ops);
    ehca_use_own_compat(s);
    ib_agent_start(&s->hca.node, &(IbAgentConfig) { .pma_qp = ehca_pma_qp });
    ehca_ports_init(s);
}

static void ehca_realize(DeviceState *dev, Error **errp)
{
    EhcaState *s = EHCA(dev);

    if (!ehca_check_properties(s, errp) || !ehca_choose_link(s, errp)) {
        return;
    }
    if (!ehca_adapter_assign_index(s)) {
        error_setg(errp, "a machine takes at most %d ehca adapters",
                   EHCA_MAX_ADAPTERS);
        return;
    }
    ehca_identify(s);
    s->guid = s->guid ?: (uint64_t)EHCA_GUID_OUI << 40 | (s->index + 1) << 8;
    if (!ehca_platform_check(s, errp) || !ehca_hook_realize(s, errp)) {
        return;
    }

    ehca_tables_init(s);
    ehca_init_hca(s);
    if (!ib_attach(&s->attachment, dev, &s->hca.node, errp)) {
        ib_hca_destroy(&s->hca);
        ehca_tables_destroy(s);
        return;
    }
    ehca_adapter_add(s);
    ehca_hook_device(s, EHCA_DEVICE_REALIZED);
    ehca_registers_init(s);
    ehca_platform_add(s);
    /* The adapter is on no bus that would reset it. */
    qemu_register_resettable(OBJECT(s));
}

void ehca_reset(EhcaState *s)
{
    trace_ehca_reset(s->index);
    /* The groups go first, or freeing each QP would search them. */
    ib_hca_reset(&s->hca);
    ehca_free_all(s);
    ehca_use_own_compat(s);
    ehca_ports_reset(s);
    s->failed = false;
    ehca_hook_device(s, EHCA_DEVICE_RESET);
}

static void ehca_reset_hold(Object *obj, ResetType type)
{
    ehca_platform_reset(type);
    /* A load that waits for bytes still points to its resources. */
    if (!ib_vmstate_is_loading(obj)) {
        ib_undo_if_missed(obj);
        ehca_reset(EHCA(obj));
    }
}

QEMU_BUILD_BUG_ON(sizeof(EhcaModel) != sizeof(int));

static const PropertyInfo ehca_prop_model = IB_ENUM_PROPERTY(EhcaModel);
static const PropertyInfo ehca_prop_check = IB_ENUM_PROPERTY(EhcaCheckMode);
static const PropertyInfo ehca_prop_timing = IB_ENUM_PROPERTY(EhcaTiming);
static const PropertyInfo ehca_prop_events = IB_ENUM_PROPERTY(EhcaEventMode);

static const Property ehca_properties[] = {
    DEFINE_PROP_SIGNED("model", EhcaState, model, EHCA_MODEL_EHCA2,
                       ehca_prop_model, EhcaModel),
    DEFINE_PROP_SIGNED("check", EhcaState, check, EHCA_CHECK_MODE_LOG,
                       ehca_prop_check, EhcaCheckMode),
    DEFINE_PROP_SIGNED("timing", EhcaState, timing, EHCA_TIMING_INSTANT,
                       ehca_prop_timing, EhcaTiming),
    DEFINE_PROP_SIGNED("events", EhcaState, events, EHCA_EVENT_MODE_PULSE,
                       ehca_prop_events, EhcaEventMode),
    DEFINE_PROP_STRING("width", EhcaState, width_name),
    DEFINE_PROP_STRING("speed", EhcaState, speed_name),
    DEFINE_PROP_UINT64("linux-modules", EhcaState, linux_modules, 0),
    DEFINE_PROP_STRING("linux-symbols", EhcaState, linux_symbols),
    DEFINE_PROP_STRING("record", EhcaState, record),
    DEFINE_PROP_UINT8("ports", EhcaState, port_count, EHCA_MAX_PORTS),
    DEFINE_PROP_UINT8("compat", EhcaState, compat, IB_COMPAT_LATEST),
    DEFINE_PROP_UINT64("guid", EhcaState, guid, 0),
    DEFINE_IB_ATTACHMENT_PROPERTIES(EhcaState, attachment),
    DEFINE_PROP_BOOL("link", EhcaState, ports[0].link_at_start, true),
    DEFINE_PROP_BOOL("link2", EhcaState, ports[1].link_at_start, true),
    DEFINE_PROP_BOOL("always-solicit", EhcaState, always_solicit, true),
    DEFINE_PROP_BOOL("always-fence", EhcaState, always_fence, true),
    DEFINE_PROP_BOOL("full-flush", EhcaState, hca.flush_all, false),
    DEFINE_PROP_UINT32("max-qp", EhcaState, tables[EHCA_QP].size, 1024),
    DEFINE_PROP_UINT32("max-cq", EhcaState, tables[EHCA_CQ].size, 1024),
    DEFINE_PROP_UINT32("max-mr", EhcaState, tables[EHCA_MR].size, 16384),
    DEFINE_PROP_UINT32("max-mw", EhcaState, tables[EHCA_MW].size, 1024),
    DEFINE_PROP_UINT32("max-eq", EhcaState, tables[EHCA_EQ].size, 16),
    DEFINE_PROP_UINT32("max-pages", EhcaState, max_pages, 1u << 24),
    DEFINE_PROP_SIZE("max-memory", EhcaState, max_memory, EHCA_DEFAULT_MEMORY),
};

static const IbPropertyHelp ehca_help[] = {
    { "model", "generation of the adapter: ehca1 or ehca2" },
    { "check", "off, log or stop: what a driver's mistake leads to" },
    { "timing", "instant, or link for work to take the link's time" },
    { "events", "pulse, or latched for interrupt sources to have a state" },
    { "width", "of the links: 1x, 4x, 8x or 12x; by default the model's" },
    { "speed", "of the links: sdr, ddr or qdr; by default the model's" },
    { "record", "file for a qtest script of what is done with the adapters" },
    { "linux-modules", "address of Linux's module list, for stack symbols" },
    { "linux-symbols", "file of Linux's functions, for faults' sites" },
    { "ports", "number of ports, 1 or 2" },
    { "compat", "1 to answer as in recordings and snapshots of format 1" },
    { "link", "whether the cable of port 1 is in at the start" },
    { "link2", "whether the cable of port 2 is in at the start" },
    { "always-solicit", "send every message as solicited" },
    { "always-fence", "make every request but a read wait for earlier reads" },
    { "full-flush", "in the error state, write a CQE for every request" },
    { "max-qp", "limit on queue pairs and shared receive queues" },
    { "max-cq", "limit on completion queues" },
    { "max-mr", "limit on memory regions" },
    { "max-mw", "limit on memory windows" },
    { "max-eq", "limit on event and notification queues" },
    { "max-pages", "limit on pages registered for queues and regions" },
    { "max-memory", "limit on host memory that the guest's resources take" },
    { }
};

static void ehca_class_init(ObjectClass *klass, void *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);

    dc->desc = "IBM eHCA InfiniBand adapter";
    dc->realize = ehca_realize;
    dc->hotpluggable = false;
    dc->vmsd = &vmstate_ehca;
    RESETTABLE_CLASS(klass)->phases.hold = ehca_reset_hold;
    set_bit(DEVICE_CATEGORY_NETWORK, dc->categories);
    device_class_set_props(dc, ehca_properties);
    ib_describe_properties(klass, ehca_help);
}

static const TypeInfo ehca_types[] = {
    {
        .name = TYPE_EHCA,
        .parent = TYPE_DEVICE,
        .instance_size = sizeof(EhcaState),
        .class_init = ehca_class_init,
    },
};

DEFINE_TYPES(ehca_types)
