/*
 * The adapter's only access to guest memory
 *
 * It reaches plain RAM and nothing else.  Hcalls and timers are outside QEMU's
 * re-entrancy guard, so a queue placed on a register page would recurse.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "exec/address-spaces.h"
#include "hw/core/cpu.h"
#include "hw/rdma/ehca/ehca.h"

/* The pointer stays good while the BQL is held, which unplugging RAM needs. */
static void *locate(uint64_t address, size_t length)
{
    hwaddr offset, found = length;
    MemoryRegion *mr;

    RCU_READ_LOCK_GUARD();
    mr = address_space_translate(&address_space_memory, address, &offset,
                                 &found, true, MEMTXATTRS_UNSPECIFIED);
    if (found < length ||
        !memory_access_is_direct(mr, true, MEMTXATTRS_UNSPECIFIED)) {
        return NULL;
    }
    return qemu_map_ram_ptr(mr->ram_block, offset);
}

bool ehca_dma_valid(uint64_t address, uint64_t length)
{
    return locate(address, length);
}

void *ehca_dma_borrow(uint64_t address, size_t length)
{
    void *host = locate(address, length);

    if (host && ehca_recording) {
        ehca_recorder_dma(address, host, length, false);
    }
    return host;
}

bool ehca_dma_read(uint64_t address, void *data, size_t length)
{
    const void *host = ehca_dma_borrow(address, length);

    if (host) {
        memcpy(data, host, length);
    }
    return host;
}

/* QEMU's own accessors dirty the pages and drop code translated from them. */
bool ehca_dma_write(uint64_t address, const void *data, size_t length)
{
    if (!locate(address, length)) {
        return false;
    }
    if (ehca_recording) {
        ehca_recorder_dma(address, data, length, true);
    }
    return address_space_write(&address_space_memory, address,
                               MEMTXATTRS_UNSPECIFIED, data,
                               length) == MEMTX_OK;
}

bool ehca_dma_store(uint64_t address, uint64_t value)
{
    if (!locate(address, sizeof(value))) {
        return false;
    }
    if (ehca_recording) {
        ehca_recorder_dma(address, &(uint64_t) { cpu_to_be64(value) },
                          sizeof(value), true);
    }
    stq_be_phys(&address_space_memory, address, value);
    return true;
}

/* For the checker alone, so it is not recorded. */
bool ehca_dma_peek(CPUState *cs, uint64_t va, void *data, size_t length)
{
    uint8_t *to = data;

    while (length) {
        size_t offset = va % EHCA_PAGE_SIZE;
        size_t part = MIN(length, EHCA_PAGE_SIZE - offset);
        hwaddr page = cpu_get_phys_page_debug(cs, va - offset);
        const void *host = page == -1 ? NULL : locate(page + offset, part);

        if (!host) {
            return false;
        }
        memcpy(to, host, part);
        to += part;
        va += part;
        length -= part;
    }
    return true;
}

#include "xics-resume.c"
