/*
 * Built-in guest: take each adapter through a driver's whole life
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "demo.h"

#define MAX_ADAPTERS 64

/* From "node=N nodes=M" on the command line */
static unsigned own_number, subnet_nodes;

/* From "roce-gateway=LID roce-host=N roce-qp=QPN" */
static RocePeer roce_peer;

static NORETURN void fail_port(Hca *hca, unsigned port, unsigned ms)
{
    HcaPortInfo info;

    check(hca_h_query_port(&hca->fw, port, &info), "query a port");
    fail("port %u is not active after %u s: %s", port, ms / 1000,
         info.state == HCA_PORT_DOWN ? "its link is down" :
         info.state == HCA_PORT_ACTIVE ? "no interrupt announced it" :
         "no subnet manager has configured it");
}

static void await_port(Adapter *adapter, unsigned port, unsigned ms)
{
    Hca *hca = &adapter->hca;
    const HcaPort *p = hca_port(hca, port);
    uint64_t deadline = deadline_in(ms);

    while (!p->active) {
        if (!irq_wait(&adapter->neq_irq, deadline)) {
            fail_port(hca, port, ms);
        }
        check(hca_handle_port_events(hca), "handle a port event");
    }
    print("  port %u is active: LID %u, MTU %u\n", port, p->info.lid,
          HCA_MTU_BYTES(p->info.mtu));
}

static void check_nothing_is_left(uint64_t handle)
{
    Hca hca;
    const HcaInfo *now = &hca.info;

    check(hca_init(&hca, &machine_io, handle), "query the adapter");
    if (now->cur_eq || now->cur_cq || now->cur_qp || now->cur_mr) {
        fail("the adapter still counts %u EQs, %u CQs, %u QPs and %u MRs",
             now->cur_eq, now->cur_cq, now->cur_qp, now->cur_mr);
    }
    check(hca_close(&hca), "close the adapter");
    print("  all queues and memory regions freed\n");
}

static void run_alone(Adapter *adapter)
{
    Hca *hca = &adapter->hca;

    for (unsigned port = 1; port <= hca->info.ports; port++) {
        check(hca_port_define(hca, port), "give a port its QP1");
    }
    for (unsigned port = 1; port <= hca->info.ports; port++) {
        await_port(adapter, port, TIMEOUT_SECONDS * 1000);
    }
    exchange_datagrams(adapter);
    use_connection(adapter);
}

static void run_with_peers(Adapter *adapter)
{
    check(hca_port_define(&adapter->hca, 1), "give a port its QP1");
    await_port(adapter, 1, PEER_TIMEOUT_MS);
    if (roce_peer.gateway) {
        exchange_with_roce(adapter, &roce_peer);
    } else {
        exchange_with_peers(adapter, own_number, subnet_nodes);
    }
}

static void run_adapter(const AdapterNode *node, void (*run)(Adapter *))
{
    Adapter adapter = { 0 };
    Hca *hca = &adapter.hca;

    check(hca_open(hca, &machine_io, node->handle), "open the adapter");
    print("Found an eHCA%u at %s, GUID %016lx\n", hca->info.version >> 24,
          node->location, hca->info.guid);
    irq_request(&adapter.eq_irq, hca->eq.irq);
    irq_request(&adapter.neq_irq, hca->neq.irq);

    run(&adapter);

    irq_release(&adapter.eq_irq);
    irq_release(&adapter.neq_irq);
    check(hca_close(hca), "close the adapter");
    check_nothing_is_left(node->handle);
}

void guest_main(uint32_t client_interface)
{
    static AdapterNode nodes[MAX_ADAPTERS];
    unsigned count;

    firmware_init(client_interface);
    count = firmware_find_adapters(nodes, MAX_ADAPTERS);
    own_number = firmware_argument("node=");
    subnet_nodes = firmware_argument("nodes=");
    roce_peer = (RocePeer) {
        firmware_argument("roce-gateway="), firmware_argument("roce-host="),
        firmware_argument("roce-qp="),
    };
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
    }
    if (!roce_peer.gateway != !roce_peer.host ||
        !roce_peer.gateway != !roce_peer.qpn) {
        fail("roce-gateway=LID, roce-host=N and roce-qp=QPN go together");
    }
    if (own_number || roce_peer.gateway) {
        run_adapter(&nodes[0], run_with_peers);
        print("PASSED\n");
        rtas_power_off();
    }
    for (unsigned i = 0; i < count; i++) {
        run_adapter(&nodes[i], run_alone);
    }
    print("PASSED\n"
          "That was the built-in guest. To run the ehca driver of your own "
          "Linux kernel:\n"
          "  ehca-run --kernel PATH/vmlinux    (in a checkout: build/ehca-run)"
          "\n");
    rtas_power_off();
}
