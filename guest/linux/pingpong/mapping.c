/*
 * ehca-pingpong: the queues and register pages that the driver maps for it
 *
 * From ABI 6 on, the driver describes them and the process maps them.  With
 * ABI 5, the driver has already mapped them, and gives their addresses.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "fail.h"
#include "mapping.h"

typedef enum Area {
    MAP_CQ_REGISTERS,
    MAP_CQ_RING,
    MAP_QP_REGISTERS,
    MAP_QP_RQ,
    MAP_QP_SQ,
    MAP_AREAS,
} Area;

/* How ehca_mmap() decodes a file offset into a resource's token and an area */
typedef struct Encoding {
    bool in_pages;
    uint8_t token_shift;
    uint32_t areas[MAP_AREAS];
} Encoding;

static const Encoding byte_offsets = {
    .token_shift = 32,
    .areas = {
        [MAP_CQ_REGISTERS] = 0x11000000,
        [MAP_CQ_RING] = 0x12000000,
        [MAP_QP_REGISTERS] = 0x21000000,
        [MAP_QP_RQ] = 0x22000000,
        [MAP_QP_SQ] = 0x23000000,
    },
};

static const Encoding page_numbers = {
    .in_pages = true,
    .areas = {
        [MAP_CQ_REGISTERS] = 0,
        [MAP_CQ_RING] = 0x2000000,
        [MAP_QP_REGISTERS] = 0x8000000,
        [MAP_QP_RQ] = 0xa000000,
        [MAP_QP_SQ] = 0xc000000,
    },
};

/* Offsets in the driver's responses.  The token's is the same in all. */
#define RESPONSE_TOKEN 4
typedef struct Layout {
    int abi;
    const Encoding *encoding;   /* NULL if the driver maps the areas */
    uint8_t cq_ring, cq_registers;
    uint8_t sq, rq, qp_registers;
    /* Offsets within a ring's part; "place" holds an address or an offset. */
    uint8_t entry_size, length, page_size, place;
} Layout;

/*
 * Where a driver of ABI 6 or 7 has no offset within a page, it has zeroed
 * padding or its response has ended, so the offset reads as 0.  RHEL 5.1's
 * ABI 6 has fw_handle_ofs in those places.
 */
static const Layout layouts[] = {
    {
        .abi = 5,
        .cq_ring = 8, .cq_registers = 56,
        .sq = 24, .rq = 56, .qp_registers = 104,
        .entry_size = 8, .length = 16, .page_size = 20, .place = 0,
    }, {
        .abi = 6, .encoding = &byte_offsets,
        .cq_ring = 8, .cq_registers = 32,
        .sq = 24, .rq = 48, .qp_registers = 20,
        .entry_size = 0, .length = 8, .page_size = 12, .place = 20,
    }, {
        .abi = 7, .encoding = &byte_offsets,
        .cq_ring = 8, .cq_registers = 32,
        .sq = 28, .rq = 52, .qp_registers = 24,
        .entry_size = 0, .length = 8, .page_size = 12, .place = 20,
    }, {
        .abi = 8, .encoding = &page_numbers,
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

static off_t mapping_file_offset(const Mapper *m, Area area)
{
    const Encoding *encoding = m->layout->encoding;
    off_t token = mapping_word_at(m, RESPONSE_TOKEN);
    off_t number = token << encoding->token_shift | encoding->areas[area];

    return encoding->in_pages ? number * getauxval(AT_PAGESZ) : number;
}

/*
 * A small queue, or a register page under 64K pages, starts inside the kernel's
 * page.  The driver's response has that offset at @place.
 */
static uint64_t map_area(Mapper *m, const char *what, Area area,
                         unsigned place, size_t length)
{
    uint32_t offset = mapping_word_at(m, place);
    void *start;

    if (!m->layout->encoding) {
        return hca_load(m->response + place, 8);
    }
    start = mmap(NULL, offset + length, PROT_READ | PROT_WRITE, MAP_SHARED,
                 m->fd, mapping_file_offset(m, area));
    if (start == MAP_FAILED) {
        fail("cannot map the %s: %m", what);
    }
    m->made.areas[m->made.count].start = start;
    m->made.areas[m->made.count++].length = offset + length;
    return (uintptr_t)start + offset;
}

static void map_ring(Mapper *m, const char *what, Area area, unsigned part,
                     HcaRing *ring)
{
    uint32_t length = mapping_word_at(m, part + m->layout->length);
    uint32_t page_size = mapping_word_at(m, part + m->layout->page_size);
    uint64_t addr;

    if (!length) {
        return;
    }
    addr = map_area(m, what, area, part + m->layout->place, length);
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
