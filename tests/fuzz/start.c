/*
 * eHCA fuzzers: the states that inputs start from, one for each kind of adapter
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "hw/rdma/ehca/model.h"
#include "hw/rdma/fabric/device.h"
#include "qapi/error.h"
#include "fabric.h"
#include "medium.h"
#include "rig.h"

typedef struct Start {
    EhcaModel model;
    EhcaEventMode events;
    const char *width, *speed;
    bool format1;

    State *state;
    Heap *heap;
    Rig rig;
} Start;

static Start starts[] = {
    { EHCA_MODEL_EHCA2, EHCA_EVENT_MODE_PULSE },
    { EHCA_MODEL_EHCA1, EHCA_EVENT_MODE_PULSE },
    { EHCA_MODEL_EHCA2, EHCA_EVENT_MODE_LATCHED, "1x", "sdr" },
    { EHCA_MODEL_EHCA1, EHCA_EVENT_MODE_LATCHED, "8x", "ddr" },
    { EHCA_MODEL_EHCA2, EHCA_EVENT_MODE_PULSE, "12x", "qdr", true },
    { EHCA_MODEL_EHCA2, EHCA_EVENT_MODE_LATCHED },
};

static const Start *current;

/* An adapter cannot be unplugged, so this redoes a part of its realize(). */
static void become(const Start *start)
{
    IbNode *node = &adapter->hca.node;

    adapter->model = start->model;
    adapter->events = start->events;
    adapter->compat = start->format1 ? IB_COMPAT_FORMAT1 : IB_COMPAT_LATEST;
    g_free(adapter->width_name);
    g_free(adapter->speed_name);
    adapter->width_name = g_strdup(start->width);
    adapter->speed_name = g_strdup(start->speed);
    ehca_choose_link(adapter, &error_abort);
    ehca_identify(adapter);

    node->mtu_cap = adapter->generation.mtu;
    node->revision = adapter->generation.hw_version;
    node->widths = 2 * adapter->width - 1;
    node->speeds = 2 * adapter->speed - 1;
    current = start;
}

static void go_back(State *state)
{
    IbDebug *debug;

    fabric_rewind();
    medium_rewind();
    machine_rewind();
    state_restore(state, "the state at the start");
    for (unsigned i = 0; (debug = ib_debug_node(i)); i++) {
        /* Rules are still checked.  To announce one takes a hundred steps. */
        debug->check = IB_CHECK_OFF;
        debug->history_count = 0;
        ib_reports_reset(debug);
    }
}

static void build(const Target *target, Start *start)
{
    IbNode *node = &adapter->hca.node;

    become(start);
    for (IbPort *port = node->ports; port < node->ports + node->port_slots;
         port++) {
        port->width_enabled = node->widths;
        port->speed_enabled = node->speeds;
        port->mtu = node->mtu_cap;
        ib_port_plug(port, false);
    }
    /* As ib_attach() does for the built-in switch */
    ib_switch_device_node(IB_SWITCH(machine_device("sw")))->compat =
        adapter->compat;
    ehca_reset(adapter);
    machine_allow_timers();
    start->heap = ram_new_heap();
    rig_build();
    if (target->prepare) {
        target->prepare();
    }
    start->state = state_save();
    start->rig = rig;
    ram_keep();
}

void starts_build(const Target *target)
{
    g_autoptr(State) empty = state_save();

    for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
        become(starts);
        go_back(empty);
        build(target, &starts[i]);
        state_check_bulk();
    }
    start_again();
}

void start_choose(unsigned choice)
{
    const Start *start = &starts[choice % ARRAY_SIZE(starts)];

    if (start != current) {
        become(start);
        start_again();
    }
}

void start_again(void)
{
    go_back(current->state);
    ram_use(current->heap);
    rig = current->rig;
}
