/*
 * eHCA provider: the rings and register pages that the driver lets it map
 *
 * From ABI 6 on, the driver describes them and the process maps them.  With
 * ABI 5, the driver has already mapped them, and gives their addresses.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "accessors.h"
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
static const Layout layouts[MAPPING_LAST_ABI + 1] = {
    [5] = {
        .cq_ring = 8, .cq_registers = 56,
        .sq = 24, .rq = 56, .qp_registers = 104,
        .entry_size = 8, .length = 16, .page_size = 20, .place = 0,
    },
    [6] = {
        .encoding = &byte_offsets,
        .cq_ring = 8, .cq_registers = 32,
        .sq = 24, .rq = 48, .qp_registers = 20,
        .entry_size = 0, .length = 8, .page_size = 12, .place = 20,
    },
    [7] = {
        .encoding = &byte_offsets,
        .cq_ring = 8, .cq_registers = 32,
        .sq = 28, .rq = 52, .qp_registers = 24,
        .entry_size = 0, .length = 8, .page_size = 12, .place = 20,
    },
    [8] = {
        .encoding = &page_numbers,
        .cq_ring = 8, .cq_registers = 32,
        .sq = 32, .rq = 56, .qp_registers = 24,
        .entry_size = 0, .length = 8, .page_size = 12, .place = 20,
    },
};

typedef struct Mapper {
    const Layout *layout;
    const uint8_t *response;
    Mappings *made;
    int error;
} Mapper;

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
 * The driver counts a child's copy of a mapping too (ehca_mm_open), and would
 * refuse to destroy the resource while the child lives.
 */
static int mapping_make(int fd, struct ehcadv_area *area)
{
    void *start = mmap(area->start, area->length, PROT_READ | PROT_WRITE,
                       MAP_SHARED | (area->start ? MAP_FIXED : 0), fd,
                       area->offset);

    if (start == MAP_FAILED) {
        return errno;
    }
    area->start = start;
    madvise(start, area->length, MADV_DONTFORK);
    return 0;
}

/*
 * A small queue, or a register page under 64K pages, starts inside the kernel's
 * page.  The driver's response has that offset at @place.
 */
static uint64_t map_area(Mapper *m, enum ehcadv_part part, Area area,
                         unsigned place, size_t length)
{
    struct ehcadv_area *made = &m->made->areas[part];
    uint32_t offset = mapping_word_at(m, place);

    if (!m->layout->encoding) {
        return hca_load(m->response + place, 8);
    }
    if (!m->error) {
        made->offset = mapping_file_offset(m, area);
        made->length = offset + length;
        m->error = mapping_make(m->made->fd, made);
    }
    return (uintptr_t)made->start + offset;
}

static void map_ring(Mapper *m, enum ehcadv_part part, Area area, unsigned at,
                     HcaRing *ring)
{
    uint32_t length = mapping_word_at(m, at + m->layout->length);
    uint32_t page_size = mapping_word_at(m, at + m->layout->page_size);
    uint32_t entry_size = mapping_word_at(m, at + m->layout->entry_size);
    uint64_t addr;

    if (!length) {
        return;
    }
    if (!page_size || !entry_size || entry_size > length) {
        m->error = EPROTO;
        return;
    }
    addr = map_area(m, part, area, at + m->layout->place, length);
    if (m->error) {
        return;
    }
    /* A small queue's memory may have been another queue's. */
    memset((void *)addr, 0, length);
    ring->pages = hca_pages_at((HcaIo *)&process_io, addr, length / page_size,
                               __builtin_ctz(page_size));
    hca_ring_init(ring, entry_size);
}

static Mapper mapper(Mappings *made, int abi, const DriverResponse *response)
{
    return (Mapper) { &layouts[abi], (const uint8_t *)response, made };
}

int map_cq(Mappings *made, int abi, const DriverResponse *response, HcaCq *cq)
{
    Mapper m = mapper(made, abi, response);

    cq->token = mapping_word_at(&m, RESPONSE_TOKEN);
    map_ring(&m, EHCADV_RING, MAP_CQ_RING, m.layout->cq_ring, &cq->ring);
    cq->regs = map_area(&m, EHCADV_REGISTERS, MAP_CQ_REGISTERS,
                        m.layout->cq_registers, HCA_PAGE_SIZE);
    return m.error;
}

int map_qp(Mappings *made, int abi, const DriverResponse *response, HcaQp *qp)
{
    Mapper m = mapper(made, abi, response);

    qp->token = mapping_word_at(&m, RESPONSE_TOKEN);
    map_ring(&m, EHCADV_SEND_RING, MAP_QP_SQ, m.layout->sq, &qp->sq);
    map_ring(&m, EHCADV_RING, MAP_QP_RQ, m.layout->rq, &qp->rq);
    qp->regs = map_area(&m, EHCADV_REGISTERS, MAP_QP_REGISTERS,
                        m.layout->qp_registers, HCA_PAGE_SIZE);
    return m.error;
}

#define FOREACH_AREA(area, mappings) \
    for (struct ehcadv_area *area = (mappings)->areas; \
         area < (mappings)->areas + EHCADV_PARTS; area++)

void mappings_suspend(Mappings *mappings)
{
    FOREACH_AREA(area, mappings) {
        if (area->start) {
            mmap(area->start, area->length, PROT_NONE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
        }
    }
}

bool mappings_resume(Mappings *mappings)
{
    FOREACH_AREA(area, mappings) {
        if (area->start && mapping_make(mappings->fd, area)) {
            return false;
        }
    }
    return true;
}

void mappings_release(Mappings *mappings)
{
    FOREACH_AREA(area, mappings) {
        if (area->start) {
            munmap(area->start, area->length);
            area->start = NULL;
        }
    }
}
