/*
 * Built-in guest: take each adapter through a driver's whole life
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "demo.h"

#define MAX_ADAPTERS 64

/* From "[node=N nodes=M] [wait=SECONDS]" on the command line */
static unsigned own_number, subnet_nodes, wait_ms;

static void demo_run_alone(Adapter *adapter)
{
    Hca *hca = &adapter->hca;

    for (unsigned port = 1; port <= hca->info.ports; port++) {
        check(hca_port_define(hca, port), "give a port its QP1");
    }
    for (unsigned port = 1; port <= hca->info.ports; port++) {
        adapter_await_port(adapter, port, wait_ms ?: TIMEOUT_SECONDS * 1000);
    }
    /* OpenSM may activate the adapter's ports before the switch's. */
    if (wait_ms) {
        await_path(adapter, wait_ms);
    }
    exchange_datagrams(adapter);
    use_connection(adapter);
}

static void demo_run_with_peers(Adapter *adapter)
{
    unsigned peer_timeout_ms = wait_ms ?: PEER_TIMEOUT_MS;

    check(hca_port_define(&adapter->hca, 1), "give a port its QP1");
    adapter_await_port(adapter, 1, peer_timeout_ms);
    exchange_with_peers(adapter, own_number, subnet_nodes, peer_timeout_ms);
}

void guest_main(uint32_t client_interface)
{
    static AdapterNode nodes[MAX_ADAPTERS];
    unsigned count;

    firmware_init(client_interface);
    count = firmware_find_adapters(nodes, MAX_ADAPTERS);
    own_number = firmware_argument("node=");
    subnet_nodes = firmware_argument("nodes=");
    wait_ms = firmware_argument("wait=") * 1000;
    irq_init();

    if (!count) {
        fail("the device tree has no eHCA; start QEMU with -device ehca");
    }
    if (count > MAX_ADAPTERS) {
        fail("this guest takes at most %u adapters", MAX_ADAPTERS);
    }
    if (own_number || subnet_nodes) {
        if (!own_number || own_number > subnet_nodes ||
            subnet_nodes > MAX_NODES) {
            fail("node=N nodes=M needs 1 <= N <= M <= %u", MAX_NODES);
        }
        adapter_run(&nodes[0], demo_run_with_peers);
        print("PASSED\n");
        rtas_power_off();
    }
    for (unsigned i = 0; i < count; i++) {
        adapter_run(&nodes[i], demo_run_alone);
    }
    print("PASSED\n"
          "That was the built-in guest. To run the ehca driver of your own "
          "Linux kernel:\n"
          "  ehca-run --kernel PATH/vmlinux    (in a checkout: build/ehca-run)"
          "\n");
    rtas_power_off();
}
