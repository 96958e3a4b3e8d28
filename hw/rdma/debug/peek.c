/*
 * The debugging tools' only access to guest memory, which only reads
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "exec/memory.h"
#include "hw/core/cpu.h"
#include "qemu/units.h"
#include "guest.h"

#define SMALLEST_PAGE (4 * KiB)

/* cpu_memory_rw_debug() would also read registers, which can have effects. */
bool ib_guest_peek(CPUState *cs, uint64_t va, void *data, size_t length)
{
    const MemTxAttrs ram_only = { .memory = true };
    uint8_t *to = data;

    while (length) {
        size_t offset = va % SMALLEST_PAGE;
        size_t part = MIN(length, SMALLEST_PAGE - offset);
        hwaddr page = cpu_get_phys_page_debug(cs, va - offset);

        if (page == -1 ||
            address_space_read_full(cs->as, page + offset, ram_only, to,
                                    part) != MEMTX_OK) {
            return false;
        }
        to += part;
        va += part;
        length -= part;
    }
    return true;
}

bool ib_guest_ram_address(CPUState *cs, uint64_t va, uint64_t *ram)
{
    hwaddr page = cpu_get_phys_page_debug(cs, va - va % SMALLEST_PAGE);
    hwaddr offset, length = 1;
    MemoryRegion *region;

    if (page == -1) {
        return false;
    }
    RCU_READ_LOCK_GUARD();
    region = address_space_translate(cs->as, page + va % SMALLEST_PAGE, &offset,
                                     &length, false, MEMTXATTRS_UNSPECIFIED);
    *ram = memory_region_get_ram_addr(region) + offset;
    return memory_region_is_ram(region);
}
