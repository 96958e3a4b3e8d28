/*
 * The transport after the loss of one chosen packet, and with a wrong peer
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "host.h"

#define REMOTE  (64 * KiB)
#define MTU     256

static bool lose_nth(Host *host, const IbPacket *pkt)
{
    return host->packets != GPOINTER_TO_UINT(host->opaque);
}

/* Lose the @nth packet that @host sends from now on, counted from 1. */
static void lose(Host *host, unsigned nth)
{
    host->filter = lose_nth;
    host->opaque = GUINT_TO_POINTER(host->packets + nth);
}

static bool lose_all(Host *host, const IbPacket *pkt)
{
    return false;
}

static const uint32_t pieces[] = { 1, 300, 0, 211, 1024, 7, 500 };
#define PIECES_LENGTH   2043
#define PIECES_PACKETS  8

static IbWorkRequest *in_pieces(IbWrOpcode opcode)
{
    IbWorkRequest *req = ib_wr_new(ARRAY_SIZE(pieces));

    req->opcode = opcode;
    req->rkey = HOST_KEY;
    req->remote_va = REMOTE;
    for (unsigned i = 0; i < ARRAY_SIZE(pieces); i++) {
        req->sge[i] = (IbSge) { 32 * KiB - 100 - i * 4000, HOST_KEY,
                                pieces[i] };
    }
    return req;
}

static void scramble(Host *host)
{
    for (unsigned i = 0; i < REMOTE + PIECES_LENGTH; i++) {
        host->memory[i] = g_test_rand_int();
    }
}

static void lose_each(IbWrOpcode opcode)
{
    for (unsigned nth = 1; nth <= PIECES_PACKETS; nth++) {
        Host *a = new_connection(IB_RC, default_attributes()), *b = a->peer;
        g_autofree IbWorkRequest *layout = in_pieces(opcode);
        const uint8_t *remote = b->memory + REMOTE;

        scramble(opcode == IB_WR_READ ? b : a);
        lose(opcode == IB_WR_READ ? b : a, nth);
        post(b, new_request(IB_WR_RECEIVE, 0, REMOTE, PIECES_LENGTH));
        post(a, in_pieces(opcode));
        run_out();

        take_done(&a->sent, 0, IB_WC_SUCCESS);
        g_assert_cmpuint(b->received.length, ==, opcode == IB_WR_SEND);
        /* Only the loss of the last packet has nothing behind it to show it. */
        g_assert_cmpuint(a->port->counters.timeouts, ==, nth == PIECES_PACKETS);
        g_assert_cmpuint(a->port->counters.resends, ==,
                         opcode == IB_WR_READ ? 1 :
                         nth == PIECES_PACKETS ? PIECES_PACKETS :
                         PIECES_PACKETS - nth + 1);
        for (unsigned i = 0; i < ARRAY_SIZE(pieces); i++) {
            g_assert_cmpmem(a->memory + layout->sge[i].va, pieces[i],
                            remote, pieces[i]);
            remote += pieces[i];
        }
        g_assert_cmpuint(*remote, ==, 0);
        fixture_clear();
    }
}

UNIT_TEST("/transport/lose-each-packet/send", test_lose_send)
{
    lose_each(IB_WR_SEND);
}

UNIT_TEST("/transport/lose-each-packet/write", test_lose_write)
{
    lose_each(IB_WR_WRITE);
}

UNIT_TEST("/transport/lose-each-packet/read", test_lose_read)
{
    lose_each(IB_WR_READ);
}

UNIT_TEST("/transport/lose-each-packet/uc", test_lose_uc)
{
    for (unsigned nth = 1; nth <= PIECES_PACKETS; nth++) {
        Host *a = new_connection(IB_UC, default_attributes()), *b = a->peer;

        scramble(a);
        lose(a, nth);
        post(b, new_request(IB_WR_RECEIVE, 5, REMOTE, PIECES_LENGTH));
        post(a, in_pieces(IB_WR_SEND));
        post(a, new_request(IB_WR_SEND, 1, 0, 600));
        run_out();

        take_done(&a->sent, 0, IB_WC_SUCCESS);
        take_done(&a->sent, 1, IB_WC_SUCCESS);
        g_assert_cmpuint(take_done(&b->received, 5, IB_WC_SUCCESS).length, ==,
                         600);
        g_assert_cmpmem(b->memory + REMOTE, 600, a->memory, 600);
        g_assert_cmpuint(b->port->counters.drops[IB_DROP_SEQUENCE], ==,
                         PIECES_PACKETS - nth);
        g_assert_cmpuint(b->packets, ==, 0);
        fixture_clear();
    }
}

UNIT_TEST("/transport/atomic-is-not-repeated", test_atomic_once)
{
    Host *a = new_connection(IB_RC, default_attributes()), *b = a->peer;
    IbWorkRequest *add = new_request(IB_WR_FETCH_ADD, 1, 0, 8);

    stq_be_p(b->memory + REMOTE, 40);
    add->remote_va = REMOTE;
    add->swap_add = 2;
    lose(b, 1);
    post(a, add);
    run_out();
    take_done(&a->sent, 1, IB_WC_SUCCESS);
    g_assert_cmpuint(a->packets, ==, 2);
    g_assert_cmpuint(ldq_be_p(a->memory), ==, 40);
    g_assert_cmpuint(ldq_be_p(b->memory + REMOTE), ==, 42);
}

UNIT_TEST("/transport/timeout-waits-for-the-link", test_timer_start)
{
    IbQpAttr attr = default_attributes();
    Host *a;

    attr.path.retry_count = 0;
    a = new_connection(IB_RC, attr);
    a->link_full = true;
    post(a, new_request(IB_WR_WRITE, 1, 0, 3 * MTU));
    clock_step(10 * NANOSECONDS_PER_SECOND);
    g_assert_cmpuint(a->packets, ==, 0);
    a->link_full = false;
    ib_loop_unblock();
    run_out();
    take_done(&a->sent, 1, IB_WC_SUCCESS);
}

UNIT_TEST("/transport/key-goes-away", test_key_goes_away)
{
    Host *a = new_connection(IB_RC, default_attributes()), *b = a->peer;

    /* The responder's key changes in the middle of a read. */
    b->link_full = true;
    post(a, new_request(IB_WR_READ, 1, 0, 3 * MTU));
    clock_step(SCALE_US);
    b->key++;
    b->link_full = false;
    ib_loop_unblock();
    run_out();
    take_done(&a->sent, 1, IB_WC_REMOTE_ACCESS);
    g_assert_cmpint(b->failure, ==, IB_WC_ACCESS_VIOLATION);
    fixture_clear();

    /* The requester's key changes before a resend. */
    a = new_connection(IB_RC, default_attributes());
    lose(a, 3);
    post(a, new_request(IB_WR_WRITE, 2, 0, 3 * MTU));
    clock_step(SCALE_US);
    a->key++;
    run_out();
    take_done(&a->sent, 2, IB_WC_LOCAL_PROTECTION);
    g_assert_cmpint(a->peer->qp.attr.state, ==, IB_QP_RTS);
}

typedef struct Forged {
    IbOperation operation;
    IbPacket pkt;
} Forged;

#define WRITE_OF(bytes) .rkey = HOST_KEY, .dma_length = (bytes)

UNIT_TEST("/transport/invalid-requests", test_invalid_requests)
{
    /* The last packet of each row is the wrong one. */
    static const struct {
        unsigned count;
        Forged packets[2];
    } rows[] = {
        { 1, { { IB_OP_SEND_MIDDLE, { .length = MTU } } } },
        { 1, { { IB_OP_WRITE_LAST, { .length = 1 } } } },
        { 1, { { IB_OP_SEND_FIRST, { .length = MTU - 4 } } } },
        { 1, { { IB_OP_SEND_ONLY, { .length = MTU + 1 } } } },
        { 1, { { IB_OP_WRITE_ONLY, { WRITE_OF(8), .length = 9 } } } },
        { 1, { { IB_OP_WRITE_ONLY, { WRITE_OF(8), .length = 7 } } } },
        { 1, { { IB_OP_WRITE_FIRST, { WRITE_OF(MTU), .length = MTU } } } },
        { 1, { { IB_OP_READ_REQUEST, { WRITE_OF(IB_MAX_MESSAGE + 1) } } } },
        { 1, { { IB_OP_FETCH_ADD, { .rkey = HOST_KEY, .va = 4 } } } },
        { 2, { { IB_OP_SEND_FIRST, { .length = MTU } },
               { IB_OP_SEND_LAST, { .length = 0 } } } },
        { 2, { { IB_OP_SEND_FIRST, { .length = MTU } },
               { IB_OP_SEND_ONLY, { .length = 1 } } } },
        { 2, { { IB_OP_SEND_FIRST, { .length = MTU } },
               { IB_OP_WRITE_LAST, { .length = 1 } } } },
        { 2, { { IB_OP_WRITE_FIRST, { WRITE_OF(MTU + 1), .length = MTU } },
               { IB_OP_WRITE_LAST, { .length = MTU } } } },
    };

    for (unsigned row = 0; row < ARRAY_SIZE(rows); row++) {
        Host *b = new_connection(IB_RC, default_attributes());

        post(b, new_request(IB_WR_RECEIVE, 1, REMOTE, 4 * MTU));
        for (unsigned i = 0; i < rows[row].count; i++) {
            g_assert_cmpint(b->qp.attr.state, ==, IB_QP_RTS);
            forge(b, rows[row].packets[i].operation, i,
                  rows[row].packets[i].pkt);
        }
        g_assert_cmpint(b->failure, ==, IB_WC_INVALID_REQUEST);
        g_assert_cmpuint(b->port->counters.sent.naks[IB_NAK_INVALID_REQUEST],
                         ==, 1);
        g_assert_true(g_queue_is_empty(&b->received));
        g_assert_cmpuint(b->memory[MTU + 1], ==, 0);
        fixture_clear();
    }
}

UNIT_TEST("/transport/bad-responses", test_bad_responses)
{
    static const struct {
        IbWrOpcode opcode;
        Forged response;
    } rows[] = {
        { IB_WR_WRITE, { IB_OP_READ_ONLY, { .length = 8 } } },
        { IB_WR_WRITE, { IB_OP_ATOMIC_ACK } },
        { IB_WR_WRITE, { IB_OP_ACK, { .syndrome = 0x40 } } },
        { IB_WR_WRITE, { IB_OP_ACK, { .syndrome = 0x7f } } },
        { IB_WR_READ, { IB_OP_ATOMIC_ACK } },
        { IB_WR_READ, { IB_OP_READ_ONLY, { .length = 9 } } },
        { IB_WR_READ, { IB_OP_READ_FIRST, { .length = 8 } } },
        { IB_WR_FETCH_ADD, { IB_OP_READ_ONLY, { .length = 8 } } },
    };

    for (unsigned row = 0; row < ARRAY_SIZE(rows); row++) {
        Host *a = new_connection(IB_RC, default_attributes());

        a->filter = lose_all;
        post(a, new_request(rows[row].opcode, 1, 0, 8));
        clock_step(SCALE_US);

        /* A response for a PSN that was never sent is only dropped. */
        forge(a, rows[row].response.operation, 1, rows[row].response.pkt);
        g_assert_cmpuint(a->sent.length, ==, 0);
        forge(a, rows[row].response.operation, 0, rows[row].response.pkt);
        take_done(&a->sent, 1, IB_WC_BAD_RESPONSE);
        g_assert_cmpuint(ldq_be_p(a->memory), ==, 0);
        fixture_clear();
    }
}

UNIT_TEST("/transport/damaged-state-is-refused", test_damaged_state)
{
    static const size_t psns[] = {
        offsetof(IbRequester, acked_psn), offsetof(IbRequester, asked_psn),
        offsetof(IbRequester, send_psn), offsetof(IbRequester, new_psn),
    };

    for (unsigned i = 0; i < ARRAY_SIZE(psns); i++) {
        Host *a = new_connection(IB_RC, default_attributes());
        g_autoptr(GBytes) state = NULL;
        g_autofree char *report = NULL;

        a->filter = lose_all;
        post(a, new_request(IB_WR_WRITE, 1, 0, 3 * MTU));
        clock_step(SCALE_US);
        *(uint64_t *)((char *)&a->qp.requester + psns[i]) = 4;
        state = save_state(&vmstate_ib_qp, &a->qp);
        ib_qp_destroy(&a->qp);
        g_assert_cmpint(load_state(&vmstate_ib_qp, &a->qp, state), <, 0);
        report = take_reports();
        g_assert_nonnull(strstr(report, "do not fit its PSNs"));
        fixture_clear();
    }
}
