/*
 * The InfiniPath's only access to guest memory
 *
 * The chip never reads memory.  It writes to plain RAM only: packets also
 * arrive outside QEMU's re-entrancy guard, so a ring on registers would
 * recurse.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "exec/address-spaces.h"
#include "dma.h"
#include "hooks.h"

/*
 * No kernel hands out the physical address 0, so the register was never set.
 * Behind an IOMMU, 0 is like any address: RHEL 5's iommu_alloc() starts there.
 */
static bool ipath_dma_is_unset(PCIDevice *pci, uint64_t address)
{
    return !address &&
           pci_device_iommu_address_space(pci) == &address_space_memory;
}

bool ipath_dma_write(IpathState *s, const char *what, uint64_t address,
                     const void *data, size_t length)
{
    const MemTxAttrs ram_only = { .memory = true };
    PCIDevice *pci = PCI_DEVICE(s);

    if (!(pci_get_word(pci->config + PCI_COMMAND) & PCI_COMMAND_MASTER)) {
        ipath_guest_error(s, IPATH_RULE_ADDRESS, "%s is due to be written, "
                          "but bus mastering is off", what);
        return false;
    }
    address = extract64(address, 0, IPATH_ADDRESS_BITS);
    if (ipath_dma_is_unset(pci, address) ||
        dma_memory_write(pci_get_address_space(pci), address, data, length,
                         ram_only) != MEMTX_OK) {
        ipath_guest_error(s, IPATH_RULE_ADDRESS, "%s is at bus address 0x%"
                          PRIx64 ", which is not mapped memory", what, address);
        return false;
    }
    return true;
}
