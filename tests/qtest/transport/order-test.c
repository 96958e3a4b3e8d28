/*
 * eHCA qtests: what another CPU sees during an RDMA write
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/atomic.h"
#include "connection.h"

#define TARGET  (RAM_SIZE / 2)
/* glibc's memmove() stores the start of a target that is not aligned last. */
#define OFFSET  0x43f
#define ROUNDS  100
#define ENOUGH  5000

/* A thread of this process stands for the CPU, and shares the guest's RAM. */
typedef struct Poller {
    const uint8_t *bytes;
    uint32_t length;
    bool stop;
    unsigned changes;
    unsigned early;
} Poller;

/*
 * Each write fills the target with a higher value than the write before.  Once
 * the last byte shows a value, no other byte may show a lower one.
 */
static void *poll_last_byte(void *opaque)
{
    Poller *p = opaque;
    uint8_t seen = 0;

    while (!qatomic_read(&p->stop)) {
        uint8_t last = qatomic_load_acquire(&p->bytes[p->length - 1]);

        if (last != seen) {
            for (uint32_t i = 0; i < p->length; i += 29) {
                p->early += qatomic_read(&p->bytes[i]) < last;
            }
            seen = last;
            p->changes += last < UINT8_MAX;
        }
    }
    return NULL;
}

/* Write the values 1 to 255 with one doorbell; returns how many were seen. */
static unsigned watch_writes(Pair *p, uint8_t *ram, uint32_t length)
{
    Poller poller = { ram + TARGET + OFFSET, length };
    GThread *thread;

    memset(ram + TARGET + OFFSET, 0, length);
    for (unsigned value = 1; value <= UINT8_MAX; value++) {
        HcaSge sge = hca_sge(&p->a.out, value * HCA_PAGE_SIZE, length);
        HcaSend wr = request(HCA_OP_RDMA_WRITE, value, &sge, &p->b.in, OFFSET);

        wr.flags = value == UINT8_MAX ? HCA_WR_SIGNALLED : 0;
        hca_write_send(&p->a.qp, &wr);
    }
    thread = g_thread_new("poller", poll_last_byte, &poller);
    hca_ring_send(&p->a.qp, UINT8_MAX);
    expect_wc(&p->a.send_cq, UINT8_MAX, HCA_WC_OK);
    qatomic_set(&poller.stop, true);
    g_thread_join(thread);
    g_assert_cmpuint(poller.early, ==, 0);
    return poller.changes;
}

static void test_last_byte(const void *unused)
{
    static const uint32_t lengths[] = { 200, 601, 1000, 2049, 3000 };
    int fd = memfd_create("ram", MFD_CLOEXEC);
    g_autofree char *options = g_strdup_printf(
        "-device ehca -machine memory-backend=ram -object memory-backend-file,"
        "id=ram,share=on,size=%" PRId64 ",mem-path=/proc/%d/fd/%d",
        RAM_SIZE, getpid(), fd);
    unsigned changes = 0;
    HcaPages target;
    uint8_t *ram;
    Fixture *f;
    Pair p;

    g_assert_no_errno(ftruncate(fd, RAM_SIZE));
    f = machine_start(options);
    ram = mmap(NULL, RAM_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    g_assert_true(ram != MAP_FAILED);
    close(fd);

    attach_adapter(f, f->hca, 0, PORTS_UP);
    create_pair(f, &p, (HcaQpAttr) { HCA_RC, .send_wrs = 256 });
    connect_pair(&p);
    set_buffers(&p.a, 256 * HCA_PAGE_SIZE);
    for (unsigned value = 1; value <= UINT8_MAX; value++) {
        memset(ram + hca_page(&p.a.out.pages, value), value, HCA_PAGE_SIZE);
    }
    target = hca_pages_at(&f->io, TARGET, 1, HCA_PAGE_SHIFT);
    assert_ok(hca_create_mr(f->hca, &p.b.in, &(HcaMrAttr) {
        HCA_PAGE_SIZE, ALL_RIGHTS, .pages = &target }));

    for (unsigned i = 0; i < ROUNDS && changes < ENOUGH; i++) {
        changes += watch_writes(&p, ram, lengths[i % ARRAY_SIZE(lengths)]);
    }
    g_test_message("%u writes were seen as they landed", changes);
    if (!changes) {
        g_test_skip("the poller never ran beside the emulator");
    }
    munmap(ram, RAM_SIZE);
    machine_stop(f);
}

static void __attribute__((constructor)) add_order(void)
{
    add_plain_test("order/last-byte", test_last_byte, NULL);
}
