/*
 * eHCA fuzzers: the debugging tools, while they watch a guest at work
 *
 * Their files are /dev/null.  After its first byte an input has one that
 * switches them on.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "hw/rdma/debug/timeline.h"
#include "hw/rdma/ehca/debug/debug.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-infiniband.h"
#include "qobject/qjson.h"
#include "qobject/qobject.h"
#include "fabric.h"
#include "kernel.h"
#include "rig.h"

typedef enum Tool {
    NO_TOOL,
    ANNOUNCEMENTS,
    OCCASIONS,
    TIMELINE,
    /* Only a machine with their options has these. */
    CAPTURE,
    RECORDER,
    TOOLS,
} Tool;

static void (*device_sink)(const GString *line);
static bool records;
static unsigned lines;

/* To parse each line would take too long. */
static void check_line(const GString *line)
{
    if (lines++ % 8 == 0) {
        qobject_unref(qobject_from_json(line->str, &error_abort));
    }
    g_assert(strchr(line->str, '\n') == line->str + line->len - 1);
    if (device_sink) {
        device_sink(line);
    }
    charge_steps(4);
}

static void switch_on(Tool tool, IbDebug *debug)
{
    g_autofree char *node = NULL;

    switch (tool) {
    case ANNOUNCEMENTS:
        debug->check = IB_CHECK_LOG;
        break;
    case OCCASIONS:
        node = ib_debug_name(debug);
        qmp_x_ib_log_occasions(node, &error_abort);
        break;
    case TIMELINE:
        ib_timeline_sink = check_line;
        ib_debug_watch(debug);
        break;
    case CAPTURE:
        if (debug->capture.node) {
            debug->node->hooks.tap = &debug->capture.tap;
        }
        break;
    case RECORDER:
        ehca_hook_dma_wanted = records;
        break;
    default:
        break;
    }
}

void tools_begin(Input *in)
{
    unsigned choice = take(in, 1);
    IbDebug *debug;

    lines = choice;
    for (unsigned i = 0; (debug = ib_debug_node(i)); i++) {
        switch_on(choice % TOOLS, debug);
        /* A quarter of the inputs have a second tool. */
        switch_on(choice < 192 ? NO_TOOL : choice / TOOLS % TOOLS, debug);
    }
}

void tools_end(void)
{
    IbDebug *debug;

    ib_timeline_sink = NULL;
    ehca_hook_dma_wanted = false;
    ehca_shadow_forget();
    for (unsigned i = 0; (debug = ib_debug_node(i)); i++) {
        IbNodeHooks *hooks = &debug->node->hooks;

        g_clear_pointer(&debug->occasions, ib_occasions_free);
        hooks->event = NULL;
        hooks->packet = NULL;
        hooks->qp_state = NULL;
        ib_debug_watch(debug);
        if (debug->capture.node) {
            hooks->tap = NULL;
        }
    }
}

static void init(void)
{
    device_sink = ib_timeline_sink;
    records = ehca_hook_dma_wanted;
    g_assert(device_sink && records);
    tools_end();
    kernel_init();
}

static void begin(Input *in)
{
    tools_begin(in);
    kernel_begin();
}

static void end(void)
{
    tools_end();
    kernel_end();
}

static void step_trial(Input *in)
{
    IbDebug *debug = any_node(in);
    g_autofree char *node = ib_debug_name(debug);
    g_autofree char *spec = NULL;

    if (below(in, 2)) {
        spec = any_fault(in, debug);
        qmp_x_ib_backdate_fault(node, spec, NULL);
    } else {
        qapi_free_IbOccasionInfoList(qmp_x_query_ib_occasions(node, NULL));
        qapi_free_IbClockInfo(qmp_x_query_ib_clock(&error_abort));
    }
    charge_steps(20);
}

static void step_human(Input *in)
{
    static const char *const words[] = {
        "", "eqs", "cqs", "qps", "mrs", "counters", "faults", "history",
        "stacks", "sq", "rq", "cq", "eq", NULL
    };

    human_query(in, "info ehca", words);
}

const Target tools_target = {
    .name = "tools",
    .devices = SWITCH ADAPTER ",record=/dev/null,capture=/dev/null,"
               "linux-modules=1" ON_SWITCH
               "-chardev file,id=lines,path=/dev/null "
               "-device ib-timeline,chardev=lines",
    .steps = TRAFFIC_AND(step_call, step_spoil, step_modify, step_resource,
                         step_resource, step_register, step_scribble,
                         step_events, step_packet, step_inject, step_cable,
                         step_fault, step_fault, step_trial, step_query_node,
                         step_human, step_module, step_frame, step_frame,
                         step_cpu, step_kernel_call, step_kernel_call,
                         step_kernel_query, step_x86, step_x86),
    .init = init,
    .begin = begin,
    .end = end,
};
