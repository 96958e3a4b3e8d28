/*
 * RoCE test guest: the eHCA's end of script.c, on the bare-metal runtime
 *
 * Its command line is "roce-gateway=LID roce-host=N roce-qp=QPN": the peer is
 * 10.78.0.N behind the ib-roce at that LID, and listens on that UD QP.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "adapter.h"
#include "script.h"

#define PORT 1
#define HOP_LIMIT 64
#define RNR_TIMER 18            /* 5 ms */

/* ::ffff:10.78.0.0, where the gateway's addresses are by default */
#define PEER_NETWORK UINT64_C(0xffff0a4e0000)

/* Offsets in control_mr */
#define CONTROL_IN 0
#define CONTROL_OUT (HCA_GRH_SIZE + sizeof(QpInfo))

typedef struct Queues {
    HcaCq send_cq, recv_cq;
    HcaQp qp;
    HcaAddress to;
} Queues;

/* From the command line */
static unsigned gateway_lid, peer_host, peer_qpn;

static Hca *hca;
static Queues control, work;
static HcaMr control_mr, memory, local_only;

static const uint32_t statuses[STATUS_COUNT] = {
    [DONE] = HCA_WC_OK,
    [FLUSHED] = HCA_WC_FLUSHED,
    [LOCAL_LENGTH] = HCA_WC_LENGTH_ERROR,
    [LOCAL_OPERATION] = HCA_WC_OPERATION_ERROR,
    [REMOTE_INVALID] = HCA_WC_REMOTE_INVALID_REQUEST,
    [REMOTE_ACCESS] = HCA_WC_REMOTE_ACCESS_ERROR,
    [REMOTE_OPERATION] = HCA_WC_REMOTE_OPERATION_ERROR,
    [RNR_EXCEEDED] = HCA_WC_RNR_RETRIES_EXCEEDED,
    [RETRIES_EXCEEDED] = HCA_WC_RETRIES_EXCEEDED,
};

void side_fail(const char *name, const char *what, uint64_t got,
               uint64_t expected)
{
    fail("%s: %s is 0x%lx and not 0x%lx", name, what, got, expected);
}

void side_passed(const char *name, const char *direction)
{
    print("  %s %s the peer: correct\n", name, direction);
}

void side_sleep(unsigned ms)
{
    for (uint64_t end = deadline_in(ms); sleep_before(end);) {
        continue;
    }
}

void side_load(uint32_t offset, void *data, uint32_t length)
{
    hca_mr_read(&memory, offset, data, length);
}

void side_store(uint32_t offset, const void *data, uint32_t length)
{
    hca_mr_write(&memory, offset, data, length);
}

static void open_queues(Queues *q, HcaService service)
{
    const HcaQpAttr attr = {
        service, &q->send_cq, &q->recv_cq, SCRIPT_DEPTH, SCRIPT_DEPTH,
    };

    check(hca_create_cq(hca, &q->send_cq, SCRIPT_DEPTH), "create a CQ");
    check(hca_create_cq(hca, &q->recv_cq, SCRIPT_DEPTH), "create a CQ");
    check(hca_create_qp(hca, &q->qp, &attr), "create a QP");
    if (service == HCA_UD) {
        check(hca_start_ud(hca, &q->qp, PORT, SCRIPT_QKEY), "start a QP");
    }
}

static void close_queues(Queues *q)
{
    HcaEvent event;

    /* Discard the error event of a QP that the script has broken. */
    while (hca_poll_eq(&hca->eq, &event)) {
        continue;
    }
    check(hca_destroy_qp(hca, &q->qp), "free a QP");
    check(hca_destroy_cq(hca, &q->send_cq), "free a CQ");
    check(hca_destroy_cq(hca, &q->recv_cq), "free a CQ");
}

static HcaCompletion await_cq(HcaCq *cq)
{
    uint64_t deadline = deadline_in(SCRIPT_TIMEOUT_S * 1000);
    HcaCompletion wc;

    while (!hca_poll_cq(cq, &wc)) {
        if (has_passed(deadline)) {
            fail("the RoCE peer has been silent for %u s", SCRIPT_TIMEOUT_S);
        }
        side_sleep(1);
    }
    return wc;
}

/* Check that a datagram's CQE and GRH have all that a reply needs. */
static void check_sender(const Queues *q, const HcaCompletion *wc,
                         const HcaMr *mr)
{
    struct { uint64_t head; HcaGid from, to; } grh;

    hca_mr_read(mr, wc->id, &grh, sizeof(grh));
    if (wc->status != HCA_WC_OK || !(wc->flags & HCA_WC_GRH) ||
        wc->src_lid != q->to.lid || wc->src_qpn != q->to.qpn ||
        grh.from.prefix || grh.from.id != q->to.dgid.id ||
        grh.to.prefix != q->to.sgid.prefix || grh.to.id != q->to.sgid.id) {
        fail("a datagram came with status 0x%08x from LID %u, QP %u and GID "
             "%016lx%016lx", wc->status, wc->src_lid, wc->src_qpn,
             grh.from.prefix, grh.from.id);
    }
}

void side_send_info(const uint8_t message[sizeof(QpInfo)])
{
    HcaSge in = hca_sge(&control_mr, CONTROL_IN, CONTROL_OUT);
    HcaSge out = hca_sge(&control_mr, CONTROL_OUT, sizeof(QpInfo));
    HcaSend wr = {
        .op = HCA_OP_SEND,
        .flags = HCA_WR_SIGNALLED,
        .sge = &out,
        .num_sge = 1,
        .to = control.to,
    };

    hca_post_recv(&control.qp, CONTROL_IN, &in, 1);
    hca_mr_write(&control_mr, CONTROL_OUT, message, sizeof(QpInfo));
    hca_post_send(&control.qp, &wr);
    if (await_cq(&control.send_cq).status != HCA_WC_OK) {
        fail("cannot send a datagram to the RoCE peer");
    }
}

void side_receive_info(uint8_t message[sizeof(QpInfo)])
{
    HcaCompletion wc = await_cq(&control.recv_cq);

    check_sender(&control, &wc, &control_mr);
    hca_mr_read(&control_mr, CONTROL_IN + HCA_GRH_SIZE, message,
                sizeof(QpInfo));
}

QpInfo side_open(Service service)
{
    open_queues(&work, service == RC ? HCA_RC :
                       service == UC ? HCA_UC : HCA_UD);
    return (QpInfo) {
        work.qp.qpn, memory.region.start, memory.region.rkey,
        local_only.region.rkey,
    };
}

void side_connect(const Link *link)
{
    HcaConnection conn;

    work.to = control.to;
    work.to.qpn = link->qpn;
    work.to.mtu = link->mtu;
    work.to.traffic_class = link->traffic_class;
    if (work.qp.service == HCA_UD) {
        return;
    }
    conn = hca_connection(PORT, work.to);
    conn.send_psn = conn.recv_psn = SCRIPT_PSN;
    conn.timeout = link->timeout;
    conn.rnr_timer = RNR_TIMER;
    conn.rnr_retries = link->rnr_retries;
    check(hca_connect(hca, &work.qp, &conn), "connect a QP");
}

void side_close(void)
{
    close_queues(&work);
}

bool side_is_in_rts(void)
{
    return hca_qp_state(hca, &work.qp) == HCA_QPS_RTS;
}

void side_post(const Request *request)
{
    static const uint8_t ops[] = {
        [DO_SEND] = HCA_OP_SEND,
        [DO_WRITE] = HCA_OP_RDMA_WRITE,
        [DO_READ] = HCA_OP_RDMA_READ,
        [DO_ADD] = HCA_OP_FETCH_ADD,
        [DO_SWAP] = HCA_OP_COMPARE_SWAP,
    };
    HcaSge sge = hca_sge(&memory, request->offset, request->length);
    HcaSend wr = {
        .id = request->offset,
        .op = ops[request->verb],
        .flags = HCA_WR_SIGNALLED | (request->has_immediate ? HCA_WR_IMM : 0),
        .sge = &sge,
        .num_sge = !!request->length,
        .imm = request->immediate,
        .to = work.to,
        .remote_addr = request->address,
        .rkey = request->key,
        .compare_add = request->compare_add,
        .swap = request->swap,
    };

    hca_post_send(&work.qp, &wr);
}

void side_post_receive(uint32_t offset, uint32_t length)
{
    HcaSge sge = hca_sge(&memory, offset, length);

    hca_post_recv(&work.qp, offset, &sge, 1);
}

Completion side_wait(bool receive)
{
    HcaCompletion wc = await_cq(receive ? &work.recv_cq : &work.send_cq);

    if (receive && work.qp.service == HCA_UD) {
        check_sender(&work, &wc, &memory);
    }
    for (Status status = DONE; status < STATUS_COUNT; status++) {
        if (wc.status == (receive && status ? HCA_WC_ON_RECV(statuses[status]) :
                                              statuses[status])) {
            return (Completion) {
                status, wc.id, wc.length, wc.flags & HCA_WC_IMM, wc.imm,
            };
        }
    }
    fail("a request ended with status 0x%08x", wc.status);
}

static void exchange_with_roce(Adapter *adapter)
{
    const HcaMrAttr all = {
        SCRIPT_MEMORY, HCA_LOCAL_WRITE | HCA_REMOTE_WRITE | HCA_REMOTE_READ |
                       HCA_REMOTE_ATOMIC,
    };

    hca = &adapter->hca;
    check(hca_port_define(hca, PORT), "give a port its QP1");
    adapter_await_port(adapter, PORT, PEER_TIMEOUT_MS);
    check(hca_create_mr(hca, &control_mr,
                        &(HcaMrAttr) { 4096, HCA_LOCAL_WRITE }),
          "register memory");
    check(hca_create_mr(hca, &memory, &all), "register memory");
    check(hca_share_mr(hca, &local_only, &memory, 0, HCA_LOCAL_WRITE),
          "register memory");
    open_queues(&control, HCA_UD);
    control.to = (HcaAddress) {
        .lid = gateway_lid,
        .qpn = peer_qpn,
        .qkey = SCRIPT_QKEY,
        .grh = true,
        .sgid = hca_port(hca, PORT)->info.gid,
        .dgid = { 0, PEER_NETWORK + peer_host },
        .hop_limit = HOP_LIMIT,
    };

    run_script(SIDE_EHCA);

    close_queues(&control);
    check(hca_destroy_mr(hca, &local_only), "free a memory region");
    check(hca_destroy_mr(hca, &memory), "free a memory region");
    check(hca_destroy_mr(hca, &control_mr), "free a memory region");
}

void guest_main(uint32_t client_interface)
{
    AdapterNode node;

    firmware_init(client_interface);
    if (!firmware_find_adapters(&node, 1)) {
        fail("the device tree has no eHCA");
    }
    gateway_lid = firmware_argument("roce-gateway=");
    peer_host = firmware_argument("roce-host=");
    peer_qpn = firmware_argument("roce-qp=");
    irq_init();

    if (!gateway_lid || !peer_host || !peer_qpn) {
        fail("this guest needs roce-gateway=LID roce-host=N roce-qp=QPN");
    }
    adapter_run(&node, exchange_with_roce);
    print("PASSED\n");
    rtas_power_off();
}
