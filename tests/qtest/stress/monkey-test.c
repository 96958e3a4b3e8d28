/*
 * eHCA qtests: a guest that does anything at all
 *
 * It sets up one of every resource, and then takes seeded random steps that are
 * just plausible enough to get past the first checks.  QEMU must survive them,
 * every state that they reach must migrate, and a reset must free everything.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "qobject/qdict.h"
#include "connection.h"

#define ENDS        8
#define STEPS       150

typedef struct Monkey {
    Fixture *f;
    GRand *rand;
    Pair pairs[ENDS / 2];
    HcaQp srq;
    HcaMw window;
    GArray *values;     /* valid handles, keys and addresses */
} Monkey;

static uint32_t below(Monkey *m, uint32_t limit)
{
    return g_rand_int_range(m->rand, 0, limit);
}

static uint64_t any_value(Monkey *m)
{
    switch (below(m, 8)) {
    case 0:
        return (uint64_t)g_rand_int(m->rand) << 32 | g_rand_int(m->rand);
    case 1:
        return (1ULL << below(m, 64)) - below(m, 2);
    case 2:
    case 3:
        return below(m, 9);
    default:
        return g_array_index(m->values, uint64_t, below(m, m->values->len));
    }
}

static Endpoint *end_at(Monkey *m, unsigned index)
{
    return index % 2 ? &m->pairs[index / 2].b : &m->pairs[index / 2].a;
}

static HcaQp *any_qp(Monkey *m)
{
    unsigned index = below(m, ENDS + 1);

    return index < ENDS ? &end_at(m, index)->qp : &m->srq;
}

static void build(Monkey *m)
{
    const HcaQpAttr srq = { below(m, 2) ? HCA_RC : HCA_UD, .is_srq = true };
    Fixture *f = m->f;

    assert_ok(hca_create_qp(f->hca, &m->srq, &srq));
    assert_ok(hca_h_alloc_mw(f->fw, f->hca->pd, &m->window));
    open_pair(f, &m->pairs[0].a, &m->pairs[0].b);
    create_pair(f, &m->pairs[1], (HcaQpAttr) { HCA_RC, .send_sges = 4 });
    create_pair(f, &m->pairs[2], (HcaQpAttr) { HCA_UC, .send_wrs = 3,
                                               .small = true });
    create_pair(f, &m->pairs[3], (HcaQpAttr) { HCA_RC, .srq = &m->srq });
    for (int i = 1; i < ENDS / 2; i++) {
        connect_pair(&m->pairs[i]);
    }
    for (int i = 0; i < ENDS; i++) {
        const Endpoint *end = end_at(m, i);
        const uint64_t values[] = {
            end->qp.handle, end->qp.qpn, end->send_cq.handle,
            end->in.region.handle, end->in.region.lkey, end->in.region.rkey,
            hca_ring_addr(&end->qp.sq, 0), end->qp.regs, new_page(f),
            m->srq.handle, m->window.handle, f->hca->eq.handle,
            hca_port(f->hca, 1 + i % 2)->qp1.handle,
        };

        g_array_append_vals(m->values, values, ARRAY_SIZE(values));
    }
}

static void call(Monkey *m)
{
    uint64_t regs[HCA_HCALL_REGS] = { m->f->fw->handle };
    uint64_t opcode = H_RESET_EVENTS + 4 * below(m, 23);

    for (int i = 1; i < HCA_HCALL_REGS; i++) {
        regs[i] = any_value(m);
    }
    qtest_hcall(m->f->qts, opcode, regs);
    if (regs[0]) {
        g_array_append_val(m->values, regs[0]);
    }
}

static void modify(Monkey *m)
{
    static const uint32_t states[] = {
        HCA_QPS_RESET, HCA_QPS_INIT, HCA_QPS_RTR, HCA_QPS_RTS, HCA_QPS_RTS,
        HCA_QPS_RTS, HCA_QPS_SQD, HCA_QPS_SQE, HCA_QPS_ERR,
    };
    Fixture *f = m->f;
    uint64_t handle = any_qp(m)->handle;

    hca_call(f->fw, H_QUERY_QP, handle, f->fw->block);
    for (int i = 0; i < 65; i++) {
        if (!below(m, 8)) {
            qtest_writel(f->qts, f->fw->block + 4 * i, below(m, 4));
        }
    }
    qtest_writel(f->qts, f->fw->block + 0x24,
                 states[below(m, ARRAY_SIZE(states))]);
    hca_call(f->fw, H_MODIFY_QP, handle,
             HCA_BIT(9) * below(m, 2) | HCA_BIT(below(m, 51)) |
             HCA_BIT(below(m, 51)), f->fw->block);
}

/* In one case of six, corrupt a byte of the WQE just written. */
static void corrupt_wqe(Monkey *m, const HcaRing *ring)
{
    if (!below(m, 6)) {
        qtest_writeb(m->f->qts, below(m, 0x70) +
                     hca_ring_addr(ring, (ring->next ?: ring->slots) - 1),
                     any_value(m));
    }
}

static void send_one(Monkey *m)
{
    unsigned index = below(m, ENDS);
    Endpoint *from = end_at(m, index), *to = end_at(m, index ^ 1);
    uint8_t op = index < 2 ? HCA_OP_SEND : HCA_OP_SEND >> below(m, 6);
    HcaSge sge = hca_sge(&from->in, 0, op < HCA_OP_RDMA_WRITE ? 8 :
                         below(m, index < 2 ? 4097 : ENDPOINT_BUFFER));
    HcaSend wr = request(op, 1, &sge, &to->in, 0);

    wr.to = address_of(to);
    wr.flags = below(m, 256);
    if (op == HCA_OP_BIND) {
        wr.rkey = wr.old_rkey = m->window.rkey;
    }
    hca_write_send(&from->qp, &wr);
    corrupt_wqe(m, &from->qp.sq);
    hca_ring_send(&from->qp, 1);
}

static void receive_one(Monkey *m)
{
    Endpoint *end = end_at(m, below(m, ENDS));
    HcaQp *qp = end->qp.rq.slots ? &end->qp : &m->srq;
    HcaSge sge = hca_sge(&end->in, 0, ENDPOINT_BUFFER >> below(m, 2));

    hca_write_recv(qp, 2, &sge, 1);
    corrupt_wqe(m, &qp->rq);
    hca_ring_recv(qp, 1);
}

static void write_register(Monkey *m)
{
    uint64_t page = below(m, 4) ? end_at(m, below(m, ENDS))->recv_cq.regs :
                                  any_qp(m)->regs;

    qtest_writeq(m->f->qts, page + 8 * below(m, 13), any_value(m));
}

static void disturb(Monkey *m)
{
    QTestState *qts = m->f->qts;
    const HcaQp *qp = any_qp(m);
    QDict *reply;

    switch (below(m, 8)) {
    case 0:
        reply = qtest_qmp(qts, "{'execute': 'ehca-inject-event', 'arguments':"
                          " {'event': 'qp-error', 'qp': %u}}", qp->qpn);
        break;
    case 1:
        reply = qtest_qmp(qts, "{'execute': 'ehca-set-link', 'arguments':"
                          " {'port': 2, 'up': %i}}", below(m, 3) > 0);
        break;
    default:
        reply = qtest_qmp(qts, "{'execute': 'query-ehca-ring', 'arguments':"
                          " {'ring': %s, 'number': %u}}",
                          below(m, 2) ? "sq" : "rq", qp->qpn);
        step_clock(m->f, 1 + below(m, 100 * SCALE_MS));
    }
    qobject_unref(reply);
}

static void run_seed(Fixture *f, uint32_t seed)
{
    static void (*const steps[])(Monkey *m) = {
        call, call, modify, send_one, send_one, send_one, receive_one,
        receive_one, write_register, disturb,
    };
    g_autoptr(GRand) rand = g_rand_new_with_seed(seed);
    g_autoptr(GArray) values = g_array_new(false, false, sizeof(uint64_t));
    Monkey m = { .f = f, .rand = rand, .values = values };
    unsigned migration = below(&m, STEPS);

    g_test_message("seed %u", seed);
    attach_adapter(f, f->hca, 0, PORTS_UP);
    build(&m);
    for (unsigned i = 0; i < STEPS; i++) {
        steps[below(&m, ARRAY_SIZE(steps))](&m);
        if (i == migration) {
            g_free(take_log(f));
            machine_migrate(f);
        }
    }
    g_free(take_log(f));
    machine_reset(f);
    assert_no_resources(f);
    set_link(f, 2, true);
}

/* "-m slow" tries more seeds. */
static void run_seeds(Fixture *f, uint32_t first)
{
    for (uint32_t i = 0; i < (g_test_slow() ? 250 : 6); i++) {
        run_seed(f, first + i);
    }
}

EHCA_TEST_WITH(monkey, plain, UNOPENED, "-device ehca")
{
    run_seeds(f, 0);
}

EHCA_TEST_WITH(monkey, slow_and_lossy, UNOPENED,
               "-device 'ehca,timing=link,full-flush=on,always-fence=off,"
               "fault=packet=drop,,probability=0.1;"
               "packet=delay,,probability=0.1;"
               "packet=duplicate,,probability=0.1'")
{
    run_seeds(f, 1000);
}

EHCA_TEST_WITH(monkey, latched, UNOPENED,
               "-device ehca,events=latched,timing=link,width=1x,speed=sdr")
{
    run_seeds(f, 2000);
}
