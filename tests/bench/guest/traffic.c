/*
 * Benchmark guest: the loops that are timed, after those of perftest
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "bench.h"

/* perftest signals every hundredth small write. */
#define SIGNAL_EVERY    100
#define SMALL_WRITE     8192
#define IN_FLIGHT       (8 * 1024 * 1024)

static unsigned message_number;

void print_result(const char *name, uint64_t size, uint64_t count,
                  uint64_t ticks)
{
    print("result %s %lu %lu %lu\n", name, size, count,
          ticks * 1000 / ticks_per_us);
}

static uint64_t *first_word(const HcaMr *mr)
{
    return (uint64_t *)hca_page(&mr->pages, 0);
}

/* Every send completes, and is reaped while the next one is under way. */
static void send_and_reap(End *end, const Wqe *wqe)
{
    post_send(end, wqe);
    end->unreaped++;
    while (end->unreaped && poll_cq(&end->send_cq) >= 0) {
        end->unreaped--;
    }
}

static void drain_sends(End *end)
{
    for (; end->unreaped; end->unreaped--) {
        await_cq(end, &end->send_cq);
    }
}

static void echo(End *end)
{
    static uint32_t size;
    static Wqe reply;
    uint32_t length = await_cq(end, &end->recv_cq);

    if (length != size) {
        size = length;
        reply = make_send(end, HCA_OP_SEND, true, &end->in, size, &end->in);
    }
    send_and_reap(end, &reply);
    post_receive(end);
}

void serve(End *end)
{
    for (;;) {
        echo(end);
    }
}

static void round_trip(const Run *run, const Wqe *wqe)
{
    End *end = run->client;

    send_and_reap(end, wqe);
    if (run->server) {
        echo(run->server);
    }
    await_cq(end, &end->recv_cq);
    post_receive(end);
}

/* The first word counts the messages, and each echo must have it. */
void time_ping_pong(const Run *run, const char *name, uint32_t size)
{
    End *end = run->client;
    Wqe ping = make_send(end, HCA_OP_SEND, true, &end->out, size, run->target);
    uint64_t *sent = first_word(&end->out);
    uint64_t *got = first_word(&end->in);
    uint64_t start, count = 0;

    pattern_fill(&end->out, 8, ++message_number, size - 8);
    start = timebase();
    do {
        for (int i = 0; i < 8; i++) {
            *sent = ++count;
            round_trip(run, &ping);
            if (*got != count) {
                fail("message %lu came back as %lu", count, *got);
            }
        }
    } while (timebase() - start < run->ticks);
    print_result(name, size, 2 * count, timebase() - start);
    pattern_verify(&end->in, 8, "echo", message_number, size - 8);
    drain_sends(end);
}

/* Read the target back: it must hold the pattern and the last count. */
static void verify_writes(const Run *run, uint32_t size, uint64_t count)
{
    End *end = run->client;
    Wqe read = make_send(end, HCA_OP_RDMA_READ, true, &end->in, size,
                         run->target);

    post_send(end, &read);
    await_cq(end, &end->send_cq);
    pattern_verify(&end->in, 8, "write", message_number, size - 8);
    if (*first_word(&end->in) != count) {
        fail("the last write had number %lu, not %lu", *first_word(&end->in),
             count);
    }
}

void time_writes(const Run *run, const char *name, uint32_t size)
{
    End *end = run->client;
    unsigned batch = size <= SMALL_WRITE ? SIGNAL_EVERY : 1;
    unsigned depth = size <= IN_FLIGHT / DEPTH ? DEPTH : 1 + IN_FLIGHT / size;
    uint64_t *sent = first_word(&end->out);
    uint64_t start, posted = 0, done = 0;
    bool more = true;
    Wqe wqes[2];

    for (int signalled = 0; signalled < 2; signalled++) {
        wqes[signalled] = make_send(end, HCA_OP_RDMA_WRITE, signalled,
                                    &end->out, size, run->target);
    }
    /* Write once untimed, as the host allocates a page on its first write. */
    pattern_fill(&end->out, 8, message_number, size - 8);
    post_send(end, &wqes[1]);
    await_cq(end, &end->send_cq);
    pattern_fill(&end->out, 8, ++message_number, size - 8);
    start = timebase();
    while (more || done < posted) {
        for (unsigned i = 1; more && i <= batch; i++) {
            if (posted - done == depth) {
                await_cq(end, &end->send_cq);
                done += batch;
            }
            *sent = ++posted;
            post_send(end, &wqes[i == batch]);
        }
        if (more) {
            done += poll_cq(&end->send_cq) < 0 ? 0 : batch;
            more = timebase() - start < run->ticks;
        } else {
            await_cq(end, &end->send_cq);
            done += batch;
        }
    }
    print_result(name, size, posted, timebase() - start);
    verify_writes(run, size, posted);
}
