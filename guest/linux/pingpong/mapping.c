/*
 * ehca-pingpong: the queues and register pages that the driver maps for it
 *
 * With ABI 8, the driver describes them and the process maps them.  With ABI 5,
 * the driver has already mapped them, and gives their addresses.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "fail.h"
#include "mapping.h"

/* ORed with the resource's token, the page number that ehca_mmap() decodes */
enum {
    MAP_CQ_REGISTERS = 0,
    MAP_CQ_RING = 0x2000000,
    MAP_QP_REGISTERS = 0x8000000,
    MAP_QP_RQ = 0xa000000,
    MAP_QP_SQ = 0xc000000,
};

/* Offsets in the driver's responses.  The token's is the same in all. */
#define RESPONSE_TOKEN 4
typedef struct Layout {
    int abi;
    bool premapped;
    uint8_t cq_ring, cq_registers;
    uint8_t sq, rq, qp_registers;
    /* Offsets within a ring's part; "place" holds an address or an offset. */
    uint8_t entry_size, length, page_size, place;
} Layout;

static const Layout layouts[] = {
    {
        .abi = 5, .premapped = true,
        .cq_ring = 8, .cq_registers = 56,
        .sq = 24, .rq = 56, .qp_registers = 104,
        .entry_size = 8, .length = 16, .page_size = 20, .place = 0,
    }, {
        .abi = 8,
        .cq_ring = 8, .cq_registers = 32,
        .sq = 32, .rq = 56, .qp_registers = 24,
        .entry_size = 0, .length = 8, .page_size = 12, .place = 20,
    },
};

typedef struct Mapper {
    int fd;
    const Layout *layout;
    const uint8_t *response;
    Mappings made;
} Mapper;

static void mapping_read(HcaIo *io, uint64_t addr, void *buf, size_t len)
{
    memcpy(buf, (void *)addr, len);
    /* Order later reads after this one, which may be of a toggle bit. */
    __sync_synchronize();
}

static void mapping_write(HcaIo *io, uint64_t addr, const void *buf, size_t len)
{
    memcpy((void *)addr, buf, len);
}

static void mapping_reg_write(HcaIo *io, uint64_t addr, uint64_t value)
{
    /* Write the WQE before its doorbell, and the register in one store. */
    __sync_synchronize();
    __atomic_store_n((uint64_t *)addr, value, __ATOMIC_RELAXED);
}

static HcaIo process_io = {
    .read = mapping_read,
    .write = mapping_write,
    .reg_write = mapping_reg_write,
};

static const Layout *mapping_find_layout(int abi)
{
    for (size_t i = 0; i < sizeof(layouts) / sizeof(*layouts); i++) {
        if (layouts[i].abi == abi) {
            return &layouts[i];
        }
    }
    return NULL;
}

bool mapping_knows_abi(int abi)
{
    return mapping_find_layout(abi);
}

static uint32_t mapping_word_at(const Mapper *m, unsigned offset)
{
    return hca_load(m->response + offset, 4);
}

/*
 * A small queue, or a register page under 64K pages, starts inside the kernel's
 * page.  The driver's response has that offset at @place.
 */
static uint64_t map_area(Mapper *m, const char *what, uint32_t kind,
                         unsigned place, size_t length)
{
    off_t page = kind | mapping_word_at(m, RESPONSE_TOKEN);
    uint32_t offset = mapping_word_at(m, place);
    void *start;

    if (m->layout->premapped) {
        return hca_load(m->response + place, 8);
    }
    start = mmap(NULL, offset + length, PROT_READ | PROT_WRITE, MAP_SHARED,
                 m->fd, page * getauxval(AT_PAGESZ));
    if (start == MAP_FAILED) {
        fail("cannot map the %s: %m", what);
    }
    m->made.areas[m->made.count].start = start;
    m->made.areas[m->made.count++].length = offset + length;
    return (uintptr_t)start + offset;
}

static void map_ring(Mapper *m, const char *what, uint32_t kind, unsigned part,
                     HcaRing *ring)
{
    uint32_t length = mapping_word_at(m, part + m->layout->length);
    uint32_t page_size = mapping_word_at(m, part + m->layout->page_size);
    uint64_t addr;

    if (!length) {
        return;
    }
    addr = map_area(m, what, kind, part + m->layout->place, length);
    /* A small queue's memory may have been another queue's. */
    memset((void *)addr, 0, length);
    ring->pages = hca_pages_at(&process_io, addr, length / page_size,
                               __builtin_ctz(page_size));
    hca_ring_init(ring, mapping_word_at(m, part + m->layout->entry_size));
}

Mappings map_cq(int fd, int abi, const DriverResponse *response, HcaCq *cq)
{
    Mapper m = { fd, mapping_find_layout(abi), (const uint8_t *)response };

    cq->token = mapping_word_at(&m, RESPONSE_TOKEN);
    map_ring(&m, "CQ's ring", MAP_CQ_RING, m.layout->cq_ring, &cq->ring);
    cq->regs = map_area(&m, "CQ's registers", MAP_CQ_REGISTERS,
                        m.layout->cq_registers, HCA_PAGE_SIZE);
    return m.made;
}

Mappings map_qp(int fd, int abi, const DriverResponse *response, HcaQp *qp)
{
    Mapper m = { fd, mapping_find_layout(abi), (const uint8_t *)response };

    qp->token = mapping_word_at(&m, RESPONSE_TOKEN);
    map_ring(&m, "send queue", MAP_QP_SQ, m.layout->sq, &qp->sq);
    map_ring(&m, "receive queue", MAP_QP_RQ, m.layout->rq, &qp->rq);
    qp->regs = map_area(&m, "QP's registers", MAP_QP_REGISTERS,
                        m.layout->qp_registers, HCA_PAGE_SIZE);
    return m.made;
}

void unmap_all(Mappings *mappings)
{
    for (unsigned i = 0; i < mappings->count; i++) {
        if (munmap(mappings->areas[i].start, mappings->areas[i].length)) {
            fail("cannot unmap a queue: %m");
        }
    }
    mappings->count = 0;
}
