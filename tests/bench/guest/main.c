/*
 * Benchmark guest: the measurements that "make bench" asks for
 *
 * On the command line, "ms=N" is the length of each.  With "node=1" and
 * "node=2", two guests share one cable, and the second only answers.  They
 * sleep while they wait, unless "polls=1".  "log=N" measures only the size 2^N.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "bench.h"

#define HEAP_START  (32 * 1024 * 1024)
#define MANY_QPS    16384
#define SMALL       64
#define IDLE_MS     2000

/* The driver of a guest with 1 GiB registers this many pages, once. */
#define USUAL_PAGES 262144

uint64_t ticks_per_us;

static const uint32_t sizes[] = {
    SMALL, 256, 1024, 4096, 16384, 65536, 262144, 1048576, MAX_MESSAGE,
};

/* The runtime's heap is too small, so take fresh RAM, which is zeroed. */
static uint64_t bench_alloc(HcaIo *io, uint64_t size, uint32_t align)
{
    static uint64_t top = HEAP_START;
    uint64_t addr = (top + align - 1) & -(uint64_t)align;

    top = addr + size;
    return addr;
}

static void bench_free(HcaIo *io, uint64_t addr, uint64_t size)
{
}

static void time_sizes(const Run *run, uint32_t only)
{
    for (unsigned i = 0; i < sizeof(sizes) / sizeof(sizes[0]); i++) {
        if (!only || 1u << only == sizes[i]) {
            if (sizes[i] < MAX_MESSAGE) {
                time_ping_pong(run, "latency", sizes[i]);
            }
            time_writes(run, "write", sizes[i]);
        }
    }
}

/* Time a ping-pong alone, and among many idle QPs connected to themselves. */
static void time_among_many(const Run *run)
{
    Hca *hca = &run->client->adapter->hca;
    const HcaQpAttr attr = { HCA_RC, &run->client->send_cq, .send_wrs = 1,
                             .recv_wrs = 1, .small = true };
    HcaInfo info;

    time_ping_pong(run, "few-qps", SMALL);
    check(hca_h_query_hca(&hca->fw, &info), "query the adapter");
    for (unsigned count = info.cur_qp; count < MANY_QPS; count++) {
        HcaConnection conn;
        HcaQp qp;

        check(hca_create_qp(hca, &qp, &attr), "create a QP");
        conn = hca_connection(1, hca_address(hca, 1, qp.qpn, 0));
        check(hca_connect(hca, &qp, &conn), "connect a QP");
    }
    time_ping_pong(run, "many-qps", SMALL);
}

/* Time a large registration, whose page list repeats one page. */
static void time_registration(Hca *hca, uint64_t pages)
{
    uint64_t *list = (uint64_t *)bench_alloc(NULL, HCA_PAGE_SIZE,
                                             HCA_PAGE_SIZE);
    uint64_t start, handle;
    int status;

    for (unsigned i = 0; i < HCA_PAGE_LIST_MAX; i++) {
        list[i] = HEAP_START;
    }
    start = timebase();
    check(hca_call(&hca->fw, H_ALLOC_RESOURCE, HCA_RES_MR, 0,
                   pages * HCA_PAGE_SIZE), "allocate a region");
    handle = HCA_OUT(&hca->fw, 4);
    do {
        status = hca_call(&hca->fw, H_REGISTER_RPAGES, 0, handle,
                          (uint64_t)list, HCA_PAGE_LIST_MAX);
    } while (status == H_PAGE_REGISTERED);
    check(status, "register pages");
    print_result("registration", pages, 1, timebase() - start);
    check(hca_h_free(&hca->fw, handle, false), "free a region");
}

static void bench_idle(void)
{
    uint64_t deadline = deadline_in(IDLE_MS);

    print("resting\n");
    while (sleep_before(deadline)) {
        continue;
    }
}

static void bench_run_alone(Adapter *adapter, Run *run, uint32_t only)
{
    static End server;
    Hca *hca = &adapter->hca;

    check(hca_port_up(hca, 1), "bring port 1 up");
    check(hca_port_up(hca, 2), "bring port 2 up");
    open_end(adapter, run->client);
    open_end(adapter, &server);
    connect_to(run->client, 1, hca_port(hca, 2)->info.lid, &server);
    connect_to(&server, 2, hca_port(hca, 1)->info.lid, run->client);
    run->server = &server;
    run->target = &server.in;
    time_sizes(run, only);
    if (!only) {
        time_registration(hca, USUAL_PAGES);
        time_registration(hca, 10 * USUAL_PAGES);
        time_among_many(run);
        bench_idle();
    }
}

/* The subnet has two LIDs, 1 and 2. */
static void bench_run_as_node(Adapter *adapter, Run *run, uint32_t only,
                              bool serves)
{
    Hca *hca = &adapter->hca;
    End *end = run->client;

    check(hca_port_up(hca, 1), "bring port 1 up");
    open_end(adapter, end);
    connect_to(end, 1, 3 - hca_port(hca, 1)->info.lid, end);
    run->target = &end->in;
    if (serves) {
        serve(end);
    }
    /* The first ping-pong also waits for the peer to start. */
    time_ping_pong(run, "warm-up", SMALL);
    time_sizes(run, only);
}

void guest_main(uint32_t client_interface)
{
    static Adapter adapter;
    static End client;
    unsigned node, only;
    AdapterNode found;
    Run run = { &client };

    firmware_init(client_interface);
    if (!firmware_find_adapters(&found, 1)) {
        fail("the device tree has no eHCA");
    }
    node = firmware_argument("node=");
    client.polls = firmware_argument("polls=");
    only = firmware_argument("log=");
    ticks_per_us = firmware_timebase_hz() / 1000000;
    run.ticks = firmware_argument("ms=") * 1000 * ticks_per_us;
    irq_init();

    machine_io.alloc = bench_alloc;
    machine_io.free = bench_free;
    check(hca_open(&adapter.hca, &machine_io, found.handle),
          "open the adapter");
    irq_request(&adapter.eq_irq, adapter.hca.eq.irq);
    irq_request(&adapter.neq_irq, adapter.hca.neq.irq);
    if (node) {
        bench_run_as_node(&adapter, &run, only, node == 2);
    } else {
        bench_run_alone(&adapter, &run, only);
    }
    print("PASSED\n");
    rtas_power_off();
}
