/*
 * -device ib-timeline, which writes the timeline to a chardev
 *
 * Each line is written at once.  A buffer would need a timer on the host's
 * clock, which cuts a CPU's slices under icount, and a crash would lose it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "chardev/char-fe.h"
#include "hw/qdev-properties.h"
#include "hw/qdev-properties-system.h"
#include "hw/rdma/debug/timeline.h"
#include "qapi/error.h"
#include "qemu/error-report.h"

#define TYPE_IB_TIMELINE "ib-timeline"
OBJECT_DECLARE_SIMPLE_TYPE(IbTimelineDevice, IB_TIMELINE)

struct IbTimelineDevice {
    DeviceState parent_obj;

    CharBackend chardev;
};

static IbTimelineDevice *timeline;

/* A socket without a peer loses lines in silence, and may get another peer. */
static void ib_timeline_write(const GString *line)
{
    CharBackend *chardev = &timeline->chardev;

    if (qemu_chr_fe_backend_open(chardev) &&
        qemu_chr_fe_write_all(chardev, (const uint8_t *)line->str,
                              line->len) != line->len &&
        qemu_chr_fe_backend_open(chardev)) {
        warn_report_once("ib-timeline: cannot write to chardev '%s', so the "
                         "timeline lacks lines",
                         qemu_chr_fe_get_driver(chardev)->label);
    }
}

static void ib_timeline_realize(DeviceState *dev, Error **errp)
{
    IbTimelineDevice *s = IB_TIMELINE(dev);
    Chardev *chardev = qemu_chr_fe_get_driver(&s->chardev);
    IbDebug *debug;

    if (!chardev) {
        error_setg(errp, "'chardev' is needed");
        return;
    }
    if (timeline) {
        error_setg(errp, "another ib-timeline already records all nodes");
        return;
    }
    /* A write past RLIMIT_FSIZE is to fail, and not to end QEMU. */
    signal(SIGXFSZ, SIG_IGN);
    timeline = s;
    ib_timeline_sink = ib_timeline_write;
    for (unsigned i = 0; (debug = ib_debug_node(i)); i++) {
        ib_debug_watch(debug);
    }
}

static const Property ib_timeline_properties[] = {
    DEFINE_PROP_CHR("chardev", IbTimelineDevice, chardev),
};

static void ib_timeline_class_init(ObjectClass *klass, void *data)
{
    DeviceClass *dc = DEVICE_CLASS(klass);

    dc->desc = "Timeline of all InfiniBand nodes, as lines of JSON";
    dc->realize = ib_timeline_realize;
    dc->hotpluggable = false;
    device_class_set_props(dc, ib_timeline_properties);
    set_bit(DEVICE_CATEGORY_MISC, dc->categories);
}

static const TypeInfo ib_timeline_types[] = {
    {
        .name = TYPE_IB_TIMELINE,
        .parent = TYPE_DEVICE,
        .instance_size = sizeof(IbTimelineDevice),
        .class_init = ib_timeline_class_init,
    },
};

DEFINE_TYPES(ib_timeline_types)
