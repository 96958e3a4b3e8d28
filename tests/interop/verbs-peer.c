/*
 * An end of script.c on libibverbs
 *
 *   verbs-peer serve [device=N]
 *   verbs-peer lid=N qp=N gid=HEX [device=N] WORD...
 *
 * A server prints its address.  A client runs the case that its words describe,
 * and prints the outcome.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "group.h"
#include "join.h"
#include "script.h"

#define PORT 1
#define READS 2

/* The index of Soft-RoCE's IPv4 GID */
#define ETHERNET_GID_INDEX 1

#define REMOTE_RIGHTS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
                       IBV_ACCESS_REMOTE_ATOMIC)

#define MUST(call) ({                   \
    typeof(call) result_ = (call);      \
    if (!result_) {                     \
        fail("%s: %m", #call);          \
    }                                   \
    result_;                            \
})

typedef struct Queues {
    struct ibv_qp *qp;
    struct ibv_ah_attr path;
    struct ibv_ah *handle;      /* UD */
    uint32_t other_qpn;
} Queues;

static struct ibv_pd *pd;
static bool on_ethernet;
static Queues control, work;
static Link work_link;

static Case test = { .mtu = 4096, .rounds = 1 };
static uint64_t serves, device_index, server_lid, server_qpn;
static union ibv_gid server_gid;

/* A word sets a variable to a value, or to the number after its "=". */
static const struct {
    const char *name;
    uint64_t *variable, value;
} words[] = {
    { "serve", &serves, true },
    { "device=", &device_index },
    { "lid=", &server_lid },
    { "qp=", &server_qpn },
    { "rc", &test.service, RC },
    { "uc", &test.service, UC },
    { "ud", &test.service, UD },
    { "send", &test.verb, DO_SEND },
    { "write", &test.verb, DO_WRITE },
    { "read", &test.verb, DO_READ },
    { "add", &test.verb, DO_ADD },
    { "swap", &test.verb, DO_SWAP },
    { "late-receive", &test.variant, LATE_RECEIVE },
    { "roomy-receive", &test.variant, ROOMY_RECEIVE },
    { "no-receive", &test.variant, NO_RECEIVE },
    { "short-receive", &test.variant, SHORT_RECEIVE },
    { "wrong-key", &test.variant, WRONG_KEY },
    { "no-right", &test.variant, NO_RIGHT },
    { "past-end", &test.variant, PAST_END },
    { "misaligned", &test.variant, MISALIGNED },
    { "missing-grh", &test.variant, WITHOUT_GRH },
    { "unwanted-grh", &test.variant, WITH_GRH },
    { "other-gid", &test.variant, OTHER_GID },
    { "immediate", &test.immediate, true },
    { "grh", &test.grh, true },
    { "multicast", &test.multicast, true },
    { "mtu=", &test.mtu },
    { "length=", &test.length },
    { "timeout=", &test.timeout },
    { "rounds=", &test.rounds },
    { "client-requests", &test.client_requests, true },
    { "server-requests", &test.client_requests, false },
};

static uint8_t memory[SCRIPT_MEMORY] __attribute__((aligned(8)));
static struct {
    struct ibv_grh grh;
    Message in, out;
} control_buffers;
static struct ibv_mr *memory_mr, *local_only_mr, *control_mr;

static const struct {
    enum ibv_wc_status code;
    const char *name;
} statuses[] = {
    [DONE] = { IBV_WC_SUCCESS, "done" },
    [FLUSHED] = { IBV_WC_WR_FLUSH_ERR, "flushed" },
    [LOCAL_LENGTH] = { IBV_WC_LOC_LEN_ERR, "local-length" },
    [LOCAL_OPERATION] = { IBV_WC_LOC_QP_OP_ERR, "local-operation" },
    [REMOTE_INVALID] = { IBV_WC_REM_INV_REQ_ERR, "remote-invalid" },
    [REMOTE_ACCESS] = { IBV_WC_REM_ACCESS_ERR, "remote-access" },
    [REMOTE_OPERATION] = { IBV_WC_REM_OP_ERR, "remote-operation" },
    [RNR_EXCEEDED] = { IBV_WC_RNR_RETRY_EXC_ERR, "rnr-exceeded" },
    [RETRIES_EXCEEDED] = { IBV_WC_RETRY_EXC_ERR, "retries-exceeded" },
    [NO_COMPLETION] = { .name = "none" },
};

void side_sleep(unsigned ms)
{
    usleep(ms * 1000);
}

void side_load(uint32_t offset, void *data, uint32_t length)
{
    memcpy(data, memory + offset, length);
}

void side_store(uint32_t offset, const void *data, uint32_t length)
{
    memcpy(memory + offset, data, length);
}

static void move(struct ibv_qp *qp, enum ibv_qp_state state,
                 struct ibv_qp_attr *attr, int mask)
{
    attr->qp_state = state;
    MUST(!ibv_modify_qp(qp, attr, IBV_QP_STATE | mask));
}

static struct ibv_cq *open_cq(void)
{
    return MUST(ibv_create_cq(pd->context, SCRIPT_DEPTH, NULL, NULL, 0));
}

static struct ibv_qp *open_qp(enum ibv_qp_type type)
{
    struct ibv_qp_init_attr init = {
        .send_cq = open_cq(),
        .recv_cq = open_cq(),
        .cap = { SCRIPT_DEPTH, SCRIPT_DEPTH, 1, 1 },
        .qp_type = type,
        .sq_sig_all = true,
    };
    struct ibv_qp_attr attr = {
        .port_num = PORT, .qkey = SCRIPT_QKEY, .qp_access_flags = REMOTE_RIGHTS,
    };
    struct ibv_qp *qp = MUST(ibv_create_qp(pd, &init));

    move(qp, IBV_QPS_INIT, &attr, IBV_QP_PKEY_INDEX | IBV_QP_PORT |
         (type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));
    if (type == IBV_QPT_UD) {
        move(qp, IBV_QPS_RTR, &attr, 0);
        move(qp, IBV_QPS_RTS, &attr, IBV_QP_SQ_PSN);
    }
    return qp;
}

static void set_path(Queues *q, struct ibv_ah_attr path)
{
    MUST(!q->handle || !ibv_destroy_ah(q->handle));
    q->path = path;
    q->handle = MUST(ibv_create_ah(pd, &path));
}

static void post_receive(Queues *q, struct ibv_mr *mr, uint32_t offset,
                         uint32_t length)
{
    struct ibv_sge sge = { (uintptr_t)mr->addr + offset, length, mr->lkey };
    struct ibv_recv_wr wr = { offset, NULL, &sge, 1 }, *bad;

    MUST(!ibv_post_recv(q->qp, &wr, &bad));
}

static void post(Queues *q, struct ibv_mr *mr, const Request *request)
{
    static const enum ibv_wr_opcode opcodes[][2] = {
        [DO_SEND] = { IBV_WR_SEND, IBV_WR_SEND_WITH_IMM },
        [DO_WRITE] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM },
        [DO_READ] = { IBV_WR_RDMA_READ },
        [DO_ADD] = { IBV_WR_ATOMIC_FETCH_AND_ADD },
        [DO_SWAP] = { IBV_WR_ATOMIC_CMP_AND_SWP },
    };
    struct ibv_sge sge = {
        (uintptr_t)mr->addr + request->offset, request->length, mr->lkey,
    };
    struct ibv_send_wr *bad, wr = {
        .wr_id = request->offset,
        .sg_list = &sge,
        .num_sge = !!request->length,
        .opcode = opcodes[request->verb][request->has_immediate],
        .send_flags = request->solicited ? IBV_SEND_SOLICITED : 0,
        .imm_data = htobe32(request->immediate),
    };

    if (q->qp->qp_type == IBV_QPT_UD) {
        wr.wr.ud = (typeof(wr.wr.ud)) { q->handle, q->other_qpn, SCRIPT_QKEY };
    } else if (request->verb == DO_ADD || request->verb == DO_SWAP) {
        wr.wr.atomic = (typeof(wr.wr.atomic)) {
            request->address, request->compare_add, request->swap, request->key,
        };
    } else {
        wr.wr.rdma = (typeof(wr.wr.rdma)) { request->address, request->key };
    }
    MUST(!ibv_post_send(q->qp, &wr, &bad));
}

static struct ibv_wc await_control(struct ibv_cq *cq)
{
    struct ibv_wc wc;

    while (ibv_poll_cq(cq, 1, &wc) < 1) {
        side_sleep(1);
    }
    MUST(!wc.status);
    return wc;
}

static void post_control_receive(void)
{
    post_receive(&control, control_mr, 0,
                 offsetof(typeof(control_buffers), out));
}

void side_send_message(const Message *message)
{
    control_buffers.out = *message;
    post(&control, control_mr,
         &(Request) { DO_SEND, offsetof(typeof(control_buffers), out),
                      sizeof(*message) });
    await_control(control.qp->send_cq);
}

void side_receive_message(Message *message)
{
    struct ibv_wc wc = await_control(control.qp->recv_cq);
    struct ibv_ah_attr back;

    if (serves) {
        MUST(!ibv_init_ah_from_wc(pd->context, PORT, &wc, &control_buffers.grh,
                                  &back));
        set_path(&control, back);
        control.other_qpn = wc.src_qp;
    }
    *message = control_buffers.in;
    post_control_receive();
}

QpInfo side_open(Service service)
{
    work.qp = open_qp(service == RC ? IBV_QPT_RC :
                      service == UC ? IBV_QPT_UC : IBV_QPT_UD);
    return (QpInfo) {
        work.qp->qp_num, (uintptr_t)memory, memory_mr->rkey,
        local_only_mr->rkey,
    };
}

static struct ibv_ah_attr path_of(const Link *link)
{
    const union ibv_gid mgid = {
        .global = { be64(SCRIPT_MGID_PREFIX), be64(SCRIPT_MGID_ID) },
    };
    struct ibv_ah_attr path = control.path;

    if (link->multicast) {
        path = group_join(pd->context, PORT, mgid, SCRIPT_QKEY);
    }
    path.is_global = link->grh;
    path.grh.dgid.raw[sizeof(mgid) - 1] ^= link->gid_error;
    path.grh.traffic_class = SCRIPT_TRAFFIC_CLASS;
    path.grh.flow_label = SCRIPT_FLOW_LABEL;
    path.grh.hop_limit = SCRIPT_HOP_LIMIT;
    return path;
}

static bool is_attached(void)
{
    return work_link.multicast && !work_link.requests;
}

void side_connect(const Link *link)
{
    bool reliable = work.qp->qp_type == IBV_QPT_RC;
    struct ibv_qp_attr attr = {
        .path_mtu = link->mtu,
        .rq_psn = SCRIPT_PSN,
        .sq_psn = SCRIPT_PSN,
        .dest_qp_num = link->qpn,
        .ah_attr = path_of(link),
        .max_rd_atomic = READS,
        .max_dest_rd_atomic = READS,
        .min_rnr_timer = SCRIPT_RNR_TIMER,
        .timeout = link->timeout,
        .retry_cnt = 7,
        .rnr_retry = link->rnr_retries,
    };

    work_link = *link;
    if (work.qp->qp_type == IBV_QPT_UD) {
        work.other_qpn = link->multicast ? MULTICAST_QPN : link->qpn;
        set_path(&work, attr.ah_attr);
        MUST(!is_attached() ||
             !ibv_attach_mcast(work.qp, &work.path.grh.dgid, work.path.dlid));
        return;
    }
    move(work.qp, IBV_QPS_RTR, &attr,
         IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
         (reliable ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0));
    move(work.qp, IBV_QPS_RTS, &attr, IBV_QP_SQ_PSN |
         (reliable ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                     IBV_QP_MAX_QP_RD_ATOMIC : 0));
}

void side_close(void)
{
    struct ibv_cq *send_cq = work.qp->send_cq, *recv_cq = work.qp->recv_cq;

    MUST(!is_attached() ||
         !ibv_detach_mcast(work.qp, &work.path.grh.dgid, work.path.dlid));
    MUST(!ibv_destroy_qp(work.qp));
    MUST(!ibv_destroy_cq(send_cq));
    MUST(!ibv_destroy_cq(recv_cq));
}

bool side_is_in_rts(void)
{
    struct ibv_qp_init_attr init;
    struct ibv_qp_attr attr;

    MUST(!ibv_query_qp(work.qp, &attr, IBV_QP_STATE, &init));
    return attr.qp_state == IBV_QPS_RTS;
}

void side_post(const Request *request)
{
    post(&work, memory_mr, request);
}

void side_post_receive(uint32_t offset, uint32_t length)
{
    post_receive(&work, memory_mr, offset, length);
}

/* On Ethernet, there is no LID, and an IP header takes the GRH's place. */
static void check_sender(const struct ibv_wc *wc)
{
    const struct ibv_grh *grh = (const struct ibv_grh *)(memory + wc->wr_id);

    if (wc->src_qp != work_link.qpn ||
        !(wc->wc_flags & IBV_WC_GRH) != !work_link.grh ||
        (!on_ethernet &&
         (wc->slid != control.path.dlid ||
          (work_link.grh && memcmp(&grh->sgid, &control.path.grh.dgid,
                                   sizeof(grh->sgid)))))) {
        fail("a datagram came with flags 0x%x from LID %u and QP %u",
             wc->wc_flags, wc->slid, wc->src_qp);
    }
}

Completion side_poll(bool receive)
{
    struct ibv_cq *cq = receive ? work.qp->recv_cq : work.qp->send_cq;
    struct ibv_wc wc;

    if (ibv_poll_cq(cq, 1, &wc) < 1) {
        return (Completion) { NO_COMPLETION };
    }
    if (receive && work.qp->qp_type == IBV_QPT_UD && !wc.status) {
        check_sender(&wc);
    }
    for (Status status = DONE; status < STATUS_COUNT; status++) {
        if (wc.status == statuses[status].code) {
            return (Completion) {
                status, wc.wr_id, wc.byte_len, wc.wc_flags & IBV_WC_WITH_IMM,
                be32(wc.imm_data),
            };
        }
    }
    fail("%s", ibv_wc_status_str(wc.status));
}

static void take_word(const char *word)
{
    size_t length = strcspn(word, "=") + 1;
    uint64_t prefix, id;

    if (sscanf(word, "gid=%16" SCNx64 "%16" SCNx64, &prefix, &id) == 2) {
        server_gid = (union ibv_gid) { .global = { be64(prefix), be64(id) } };
        return;
    }
    for (size_t i = 0; i < sizeof(words) / sizeof(words[0]); i++) {
        if (!strncmp(word, words[i].name, length)) {
            *words[i].variable = word[length - 1] ? atoll(word + length) :
                                                    words[i].value;
            return;
        }
    }
    fail("'%s' is not a word of a case", word);
}

static void open_device(void)
{
    int count;
    struct ibv_device **devices = MUST(ibv_get_device_list(&count));

    MUST(device_index < count);
    pd = MUST(ibv_alloc_pd(MUST(ibv_open_device(devices[device_index]))));
    memory_mr = MUST(ibv_reg_mr(pd, memory, sizeof(memory),
                                IBV_ACCESS_LOCAL_WRITE | REMOTE_RIGHTS));
    local_only_mr = MUST(ibv_reg_mr(pd, memory, sizeof(memory),
                                    IBV_ACCESS_LOCAL_WRITE));
    control_mr = MUST(ibv_reg_mr(pd, &control_buffers, sizeof(control_buffers),
                                 IBV_ACCESS_LOCAL_WRITE));
    control.qp = open_qp(IBV_QPT_UD);
    post_control_receive();
}

static void run_server(const struct ibv_port_attr *port)
{
    union ibv_gid gid;

    MUST(!ibv_query_gid(pd->context, PORT, 0, &gid));
    printf("Serving at lid=%u qp=%u gid=%016" PRIx64 "%016" PRIx64 "\n",
           port->lid, control.qp->qp_num, be64(gid.global.subnet_prefix),
           be64(gid.global.interface_id));
    fflush(stdout);
    script_serve();
}

static void run_client(void)
{
    Outcome outcome;

    set_path(&control, (struct ibv_ah_attr) {
        .grh.dgid = server_gid,
        .grh.sgid_index = on_ethernet ? ETHERNET_GID_INDEX : 0,
        .grh.hop_limit = SCRIPT_HOP_LIMIT,
        .dlid = server_lid,
        .is_global = true,
        .port_num = PORT,
    });
    control.other_qpn = server_qpn;
    outcome = script_run(&test);
    printf("%s %s %s %s %" PRIu64 "\n", statuses[outcome.request].name,
           statuses[outcome.receive].name,
           outcome.requester_runs ? "rts" : "error",
           outcome.responder_runs ? "rts" : "error", outcome.excess);
}

int main(int argc, char **argv)
{
    struct ibv_port_attr port;

    for (int i = 1; i < argc; i++) {
        take_word(argv[i]);
    }
    MUST(test.length <= SCRIPT_MAX_LENGTH);
    open_device();
    MUST(!ibv_query_port(pd->context, PORT, &port));
    on_ethernet = port.link_layer == IBV_LINK_LAYER_ETHERNET;
    if (serves) {
        run_server(&port);
    } else {
        run_client();
    }
    return 0;
}
