/*
 * The eHCA's end of script.c, on the bare-metal runtime
 *
 * It prints its address and serves clients there, also from behind an ib-roce.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "adapter.h"
#include "join.h"
#include "script.h"

#define PORT 1

/* Offsets in control_mr */
#define CONTROL_IN 0
#define CONTROL_OUT (HCA_GRH_SIZE + sizeof(Message))

typedef struct Grh {
    uint64_t head;
    HcaGid from, to;
} Grh;

typedef struct Queues {
    HcaCq send_cq, recv_cq;
    HcaQp qp;
    HcaAddress to;              /* the other end's QP */
} Queues;

static Adapter *adapter;
static Hca *hca;

/* The runtime's heap would not outlast a new QP for each case. */
static Queues control, by_service[UD + 1], *work;
static HcaMr control_mr, memory, local_only;
static HcaAddress group;
static Link link;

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
}

static void start_ud(Queues *q)
{
    check(hca_start_ud(hca, &q->qp, PORT, SCRIPT_QKEY), "start a QP");
}

static void close_queues(Queues *q)
{
    check(hca_destroy_qp(hca, &q->qp), "free a QP");
    check(hca_destroy_cq(hca, &q->send_cq), "free a CQ");
    check(hca_destroy_cq(hca, &q->recv_cq), "free a CQ");
}

static void await_control(HcaCq *cq, HcaCompletion *wc)
{
    while (!hca_poll_cq(cq, wc)) {
        side_sleep(1);
    }
    if (wc->status != HCA_WC_OK) {
        fail("a control message ended with status 0x%08x", wc->status);
    }
}

static void post_control_receive(void)
{
    HcaSge in = hca_sge(&control_mr, CONTROL_IN, CONTROL_OUT);

    hca_post_recv(&control.qp, CONTROL_IN, &in, 1);
}

void side_send_message(const Message *message)
{
    HcaSge out = hca_sge(&control_mr, CONTROL_OUT, sizeof(*message));
    HcaSend wr = {
        .op = HCA_OP_SEND,
        .flags = HCA_WR_SIGNALLED,
        .sge = &out,
        .num_sge = 1,
        .to = control.to,
    };
    HcaCompletion wc;

    hca_mr_write(&control_mr, CONTROL_OUT, message, sizeof(*message));
    hca_post_send(&control.qp, &wr);
    await_control(&control.send_cq, &wc);
}

void side_receive_message(Message *message)
{
    HcaCompletion wc;
    Grh grh;

    await_control(&control.recv_cq, &wc);
    hca_mr_read(&control_mr, CONTROL_IN, &grh, sizeof(grh));
    hca_mr_read(&control_mr, CONTROL_IN + HCA_GRH_SIZE, message,
                sizeof(*message));
    post_control_receive();
    control.to = (HcaAddress) {
        .lid = wc.src_lid,
        .qpn = wc.src_qpn,
        .qkey = SCRIPT_QKEY,
        .grh = true,
        .sgid = grh.to,
        .dgid = grh.from,
        .hop_limit = SCRIPT_HOP_LIMIT,
    };
}

QpInfo side_open(Service service)
{
    work = &by_service[service];
    return (QpInfo) {
        work->qp.qpn, memory.region.start, memory.region.rkey,
        local_only.region.rkey,
    };
}

static void use_group(void)
{
    if (!group.lid) {
        group = work->to;
        group.qpn = MULTICAST_QPN;
        group.dgid = (HcaGid) { SCRIPT_MGID_PREFIX, SCRIPT_MGID_ID };
        start_qp1(adapter, PORT);
        group.lid = join_group(adapter, PORT, &group);
    }
    if (!link.requests) {
        check(hca_h_attach(&hca->fw, work->qp.handle, group.lid, group.dgid),
              "attach a QP to the group");
    }
}

void side_connect(const Link *wanted)
{
    HcaConnection conn;

    link = *wanted;
    work->to = control.to;
    work->to.qpn = link.qpn;
    work->to.mtu = link.mtu;
    work->to.grh = link.grh;
    work->to.dgid.id ^= link.gid_error;
    work->to.traffic_class = SCRIPT_TRAFFIC_CLASS;
    work->to.flow_label = SCRIPT_FLOW_LABEL;
    if (link.multicast) {
        use_group();
    }
    if (work->qp.service == HCA_UD) {
        start_ud(work);
        return;
    }
    conn = hca_connection(PORT, work->to);
    conn.send_psn = conn.recv_psn = SCRIPT_PSN;
    conn.timeout = link.timeout;
    conn.rnr_timer = SCRIPT_RNR_TIMER;
    conn.rnr_retries = link.rnr_retries;
    check(hca_connect(hca, &work->qp, &conn), "connect a QP");
}

void side_close(void)
{
    if (link.multicast && !link.requests) {
        check(hca_h_detach(&hca->fw, work->qp.handle, group.lid, group.dgid),
              "detach a QP from the group");
    }
    check(hca_move_qp(hca, &work->qp, HCA_QPS_RESET, NULL), "reset a QP");

    /* Discard the error event of a QP that the script has broken. */
    for (HcaEvent event; hca_poll_eq(&hca->eq, &event);) {
        continue;
    }
}

bool side_is_in_rts(void)
{
    return hca_qp_state(hca, &work->qp) == HCA_QPS_RTS;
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
        .flags = HCA_WR_SIGNALLED | (request->has_immediate ? HCA_WR_IMM : 0) |
                 (request->solicited ? HCA_WR_SOLICITED : 0),
        .sge = &sge,
        .num_sge = !!request->length,
        .imm = request->immediate,
        .to = link.multicast ? group : work->to,
        .remote_addr = request->address,
        .rkey = request->key,
        .compare_add = request->compare_add,
        .swap = request->swap,
    };

    hca_post_send(&work->qp, &wr);
}

void side_post_receive(uint32_t offset, uint32_t length)
{
    HcaSge sge = hca_sge(&memory, offset, length);

    hca_post_recv(&work->qp, offset, &sge, 1);
}

/* Check that a datagram's CQE and GRH have all that a reply needs. */
static void check_sender(const HcaCompletion *wc)
{
    const HcaAddress *to = &work->to;
    HcaGid own = link.multicast ? group.dgid :
                                  hca_port(hca, PORT)->info.gid;
    Grh grh;

    hca_mr_read(&memory, wc->id, &grh, sizeof(grh));
    if (wc->src_lid != to->lid || wc->src_qpn != to->qpn ||
        !(wc->flags & HCA_WC_GRH) != !link.grh ||
        (link.grh &&
         (grh.from.prefix != to->dgid.prefix || grh.from.id != to->dgid.id ||
          grh.to.prefix != own.prefix || grh.to.id != own.id))) {
        fail("a datagram came with flags 0x%02x from LID %u, QP %u and GID "
             "%016lx%016lx", wc->flags, wc->src_lid, wc->src_qpn,
             grh.from.prefix, grh.from.id);
    }
}

Completion side_poll(bool receive)
{
    HcaCompletion wc;

    if (!hca_poll_cq(receive ? &work->recv_cq : &work->send_cq, &wc)) {
        return (Completion) { NO_COMPLETION };
    }
    if (receive && work->qp.service == HCA_UD && wc.status == HCA_WC_OK) {
        check_sender(&wc);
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

static void serve(Adapter *opened)
{
    const HcaMrAttr all = {
        SCRIPT_MEMORY, HCA_LOCAL_WRITE | HCA_REMOTE_WRITE | HCA_REMOTE_READ |
                       HCA_REMOTE_ATOMIC,
    };
    const HcaPortInfo *port = &hca_port(&opened->hca, PORT)->info;

    adapter = opened;
    hca = &adapter->hca;
    check(hca_port_define(hca, PORT), "give a port its QP1");
    adapter_await_port(adapter, PORT, PEER_TIMEOUT_MS);
    check(hca_create_mr(hca, &control_mr,
                        &(HcaMrAttr) { 4096, HCA_LOCAL_WRITE }),
          "register memory");
    check(hca_create_mr(hca, &memory, &all), "register memory");
    check(hca_share_mr(hca, &local_only, &memory, 0, HCA_LOCAL_WRITE),
          "register memory");
    open_queues(&by_service[RC], HCA_RC);
    open_queues(&by_service[UC], HCA_UC);
    open_queues(&by_service[UD], HCA_UD);
    open_queues(&control, HCA_UD);
    start_ud(&control);
    post_control_receive();
    print("Serving at lid=%u qp=%u gid=%016lx%016lx\n", port->lid,
          control.qp.qpn, port->gid.prefix, port->gid.id);

    script_serve();

    close_queues(&control);
    for (Service service = RC; service <= UD; service++) {
        close_queues(&by_service[service]);
    }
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
    irq_init();
    adapter_run(&node, serve);
    print("PASSED\n");
    rtas_power_off();
}
