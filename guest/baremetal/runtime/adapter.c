/*
 * Bare-metal runtime: opening and closing an adapter, and waiting for its ports
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "adapter.h"

static NORETURN void adapter_fail_port(Hca *hca, unsigned port, unsigned ms)
{
    HcaPortInfo info;

    check(hca_h_query_port(&hca->fw, port, &info), "query a port");
    fail("port %u is not active after %u s: %s", port, ms / 1000,
         info.state == HCA_PORT_DOWN ? "its link is down" :
         info.state == HCA_PORT_ACTIVE ? "no interrupt announced it" :
         "no subnet manager has configured it");
}

void adapter_await_port(Adapter *adapter, unsigned port, unsigned ms)
{
    Hca *hca = &adapter->hca;
    const HcaPort *p = hca_port(hca, port);
    uint64_t deadline = deadline_in(ms);

    while (!p->active) {
        if (!irq_wait(&adapter->neq_irq, deadline)) {
            adapter_fail_port(hca, port, ms);
        }
        check(hca_handle_port_events(hca), "handle a port event");
    }
    print("  port %u is active: LID %u, MTU %u\n", port, p->info.lid,
          HCA_MTU_BYTES(p->info.mtu));
}

static void adapter_check_no_leaks(uint64_t handle)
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

void adapter_run(const AdapterNode *node, void (*run)(Adapter *))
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
    adapter_check_no_leaks(node->handle);
}
