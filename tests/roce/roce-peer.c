/*
 * The RoCE peer's end of script.c, on libibverbs
 *
 * It prints the number of its QP and waits there for the guest, whose address
 * it takes from the first datagram.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <endian.h>
#include <err.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "script.h"

#define PORT 1
#define READS 2
#define RNR_TIMER 18            /* 5 ms */
#define REMOTE_RIGHTS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | \
                       IBV_ACCESS_REMOTE_ATOMIC)

#define MUST(call) ({                   \
    typeof(call) result_ = (call);      \
    if (!result_) {                     \
        err(1, "FAILED: %s", #call);    \
    }                                   \
    result_;                            \
})

typedef struct Queues {
    struct ibv_qp *qp;
    uint32_t other_qpn;
} Queues;

static struct ibv_pd *pd;
static Queues control, work;
static struct ibv_ah_attr guest;
static struct ibv_ah *guest_handle;

static uint8_t memory[SCRIPT_MEMORY] __attribute__((aligned(8)));
static struct {
    struct ibv_grh grh;
    uint8_t in[sizeof(QpInfo)], out[sizeof(QpInfo)];
} control_buffers;
static struct ibv_mr *memory_mr, *local_only_mr, *control_mr;

static const enum ibv_wc_status statuses[STATUS_COUNT] = {
    [DONE] = IBV_WC_SUCCESS,
    [FLUSHED] = IBV_WC_WR_FLUSH_ERR,
    [LOCAL_LENGTH] = IBV_WC_LOC_LEN_ERR,
    [LOCAL_OPERATION] = IBV_WC_LOC_QP_OP_ERR,
    [REMOTE_INVALID] = IBV_WC_REM_INV_REQ_ERR,
    [REMOTE_ACCESS] = IBV_WC_REM_ACCESS_ERR,
    [REMOTE_OPERATION] = IBV_WC_REM_OP_ERR,
    [RNR_EXCEEDED] = IBV_WC_RNR_RETRY_EXC_ERR,
    [RETRIES_EXCEEDED] = IBV_WC_RETRY_EXC_ERR,
};

void side_fail(const char *name, const char *what, uint64_t got,
               uint64_t expected)
{
    errx(1, "FAILED: %s: %s is 0x%lx and not 0x%lx", name, what, got, expected);
}

void side_passed(const char *name, const char *direction)
{
    printf("  %s %s the peer: correct\n", name, direction);
}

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

static struct ibv_wc poll_cq(struct ibv_cq *cq)
{
    time_t deadline = time(NULL) + SCRIPT_TIMEOUT_S;
    struct ibv_wc wc;

    while (ibv_poll_cq(cq, 1, &wc) < 1) {
        if (time(NULL) > deadline) {
            errx(1, "FAILED: the guest is silent");
        }
        side_sleep(1);
    }
    return wc;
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
        .imm_data = htobe32(request->immediate),
    };

    if (q->qp->qp_type == IBV_QPT_UD) {
        wr.wr.ud = (typeof(wr.wr.ud)) {
            guest_handle, q->other_qpn, SCRIPT_QKEY,
        };
    } else if (request->verb == DO_ADD || request->verb == DO_SWAP) {
        wr.wr.atomic = (typeof(wr.wr.atomic)) {
            request->address, request->compare_add, request->swap, request->key,
        };
    } else {
        wr.wr.rdma = (typeof(wr.wr.rdma)) { request->address, request->key };
    }
    MUST(!ibv_post_send(q->qp, &wr, &bad));
}

void side_send_info(const uint8_t message[sizeof(QpInfo)])
{
    memcpy(control_buffers.out, message, sizeof(QpInfo));
    post(&control, control_mr,
         &(Request) { DO_SEND, offsetof(typeof(control_buffers), out),
                      sizeof(QpInfo) });
    MUST(!poll_cq(control.qp->send_cq).status);
}

void side_receive_info(uint8_t message[sizeof(QpInfo)])
{
    struct ibv_wc wc = poll_cq(control.qp->recv_cq);

    MUST(!wc.status);
    if (!guest_handle) {
        MUST(!ibv_init_ah_from_wc(pd->context, PORT, &wc, &control_buffers.grh,
                                  &guest));
        guest_handle = MUST(ibv_create_ah(pd, &guest));
        control.other_qpn = wc.src_qp;
    }
    memcpy(message, control_buffers.in, sizeof(QpInfo));
    post_receive(&control, control_mr, 0,
                 offsetof(typeof(control_buffers), out));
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

void side_connect(const Link *link)
{
    bool reliable = work.qp->qp_type == IBV_QPT_RC;
    struct ibv_qp_attr attr = {
        .path_mtu = link->mtu,
        .rq_psn = SCRIPT_PSN,
        .sq_psn = SCRIPT_PSN,
        .dest_qp_num = link->qpn,
        .ah_attr = guest,
        .max_rd_atomic = READS,
        .max_dest_rd_atomic = READS,
        .min_rnr_timer = RNR_TIMER,
        .timeout = link->timeout,
        .retry_cnt = 7,
        .rnr_retry = link->rnr_retries,
    };

    work.other_qpn = link->qpn;
    if (work.qp->qp_type == IBV_QPT_UD) {
        return;
    }
    attr.ah_attr.grh.traffic_class = link->traffic_class;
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

Completion side_wait(bool receive)
{
    struct ibv_wc wc = poll_cq(receive ? work.qp->recv_cq : work.qp->send_cq);

    for (Status status = DONE; status < STATUS_COUNT; status++) {
        if (wc.status == statuses[status]) {
            return (Completion) {
                status, wc.wr_id, wc.byte_len, wc.wc_flags & IBV_WC_WITH_IMM,
                be32toh(wc.imm_data),
            };
        }
    }
    errx(1, "FAILED: %s", ibv_wc_status_str(wc.status));
}

int main(void)
{
    struct ibv_device *device = MUST(MUST(ibv_get_device_list(NULL))[0]);

    setlinebuf(stdout);
    pd = MUST(ibv_alloc_pd(MUST(ibv_open_device(device))));
    memory_mr = MUST(ibv_reg_mr(pd, memory, sizeof(memory),
                                IBV_ACCESS_LOCAL_WRITE | REMOTE_RIGHTS));
    local_only_mr = MUST(ibv_reg_mr(pd, memory, sizeof(memory),
                                    IBV_ACCESS_LOCAL_WRITE));
    control_mr = MUST(ibv_reg_mr(pd, &control_buffers, sizeof(control_buffers),
                                 IBV_ACCESS_LOCAL_WRITE));
    control.qp = open_qp(IBV_QPT_UD);
    post_receive(&control, control_mr, 0,
                 offsetof(typeof(control_buffers), out));
    printf("Waiting on QP %u\n", control.qp->qp_num);

    run_script(SIDE_PEER);
    printf("PASSED\n");
    return 0;
}
