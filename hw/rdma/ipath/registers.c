/*
 * The InfiniPath's BAR: its registers, and which part gets each other access
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "eeprom.h"
#include "hooks.h"
#include "irq.h"
#include "link.h"
#include "receive.h"
#include "registers.h"
#include "send.h"
#include "trace.h"

#define PAIR(large, small) ((uint64_t)(large) << 32 | (small))

static const uint64_t reset_values[IPATH_REGISTERS] = {
    [A_REVISION / 8] = IPATH_REVISION,
    [A_PAGE_ALIGN / 8] = IPATH_PAGE,
    [A_PORT_CNT / 8] = IPATH_CONTEXTS,
    [A_SEND_REG_BASE / 8] = A_SEND_CTRL,
    [A_USER_REG_BASE / 8] = IPATH_CONTEXT_BASE,
    [A_CNTR_REG_BASE / 8] = IPATH_COUNTER_BASE,
    [A_ERR_STATUS / 8] = BIT_ULL(IPATH_ERR_RESET),
    [A_MDIO / 8] = R_MDIO_DATA_VALID_MASK,
    [A_EXT_STATUS / 8] = R_EXT_STATUS_MEMORY_TESTED_MASK,
    [A_RCV_TID_BASE / 8] = IPATH_TID_BASE,
    [A_RCV_TID_CNT / 8] = IPATH_TID_COUNT,
    [A_RCV_EGR_BASE / 8] = IPATH_EAGER_BASE,
    [A_RCV_EGR_CNT / 8] = IPATH_EAGER_COUNT,
    [A_SEND_PIO_BUF_BASE / 8] = PAIR(IPATH_LARGE_BASE, IPATH_SMALL_BASE),
    [A_SEND_PIO_SIZE / 8] = PAIR(IPATH_LARGE_SIZE, IPATH_SMALL_SIZE),
    [A_SEND_PIO_BUF_CNT / 8] = PAIR(IPATH_LARGE_BUFFERS, IPATH_SMALL_BUFFERS),
};

void ipath_registers_reset(IpathState *s)
{
    memcpy(s->chip.regs, reset_values, sizeof(reset_values));
}

bool ipath_registers_are_valid(const IpathState *s)
{
    for (unsigned i = 0; i < IPATH_REGISTERS; i++) {
        if (reset_values[i] && i != A_ERR_STATUS / 8 &&
            s->chip.regs[i] != reset_values[i]) {
            return false;
        }
    }
    return true;
}

/* The lines are open-drain, and read high unless something pulls them low. */
static uint16_t ipath_gpio_released(const IpathState *s)
{
    return ~IPATH_FIELD(s, EXT_CTRL, GPIO_DRIVEN) | IPATH_REG(s, GPIO_OUT);
}

uint64_t ipath_register_read(IpathState *s, unsigned offset)
{
    uint64_t value = s->chip.regs[offset / 8];
    uint16_t lines;

    switch (offset) {
    case A_INT_STATUS:
        return ipath_irq_status(s);
    case A_EXT_STATUS:
        lines = ipath_gpio_released(s) & R_GPIO_CLOCK_MASK;
        lines = FIELD_DP16(lines, GPIO, DATA, ipath_eeprom_data(&s->eeprom));
        return FIELD_DP64(value, EXT_STATUS, GPIO, lines);
    default:
        return value;
    }
}

static void ipath_write_control(IpathState *s, uint64_t value)
{
    uint64_t changed = value ^ IPATH_REG(s, CONTROL);

    if (value & R_CONTROL_RESET_MASK) {
        /* qib_6120_setup_reset() restores the BAR and the MSI afterwards. */
        pci_device_reset(PCI_DEVICE(s));
        return;
    }
    IPATH_REG(s, CONTROL) = value;
    if (changed & R_CONTROL_LINK_ENABLE_MASK) {
        ipath_link_enable_changed(s);
    }
    if (changed & ~value & R_CONTROL_FREEZE_MASK) {
        ipath_send_resume(s);
    }
}

static void ipath_write_address(IpathState *s, unsigned offset, uint64_t value,
                                unsigned alignment)
{
    uint64_t kept = extract64(value, 0, IPATH_ADDRESS_BITS) & -(int)alignment;

    if (kept != value) {
        ipath_guest_error(s, IPATH_RULE_ADDRESS, "register 0x%x gets 0x%" PRIx64
                          ", but takes a multiple of %u below 2^%u", offset,
                          value, alignment, IPATH_ADDRESS_BITS);
    }
    s->chip.regs[offset / 8] = kept;
    ipath_hook_memory_changed(s);
}

static void ipath_register_write(IpathState *s, unsigned offset, uint64_t value)
{
    uint64_t *reg = &s->chip.regs[offset / 8];

    switch (offset) {
    case A_CONTROL:
        ipath_write_control(s, value);
        break;
    case A_INT_MASK:
        *reg = value;
        ipath_link_mask_changed(s);
        ipath_irq_update(s);
        break;
    case A_ERR_MASK:
    case A_GPIO_MASK:
        *reg = value;
        ipath_irq_update(s);
        break;
    case A_HW_ERR_MASK:
        ipath_set_hardware_errors(s, IPATH_REG(s, HW_ERR_STATUS), value);
        break;
    case A_INT_CLEAR:
    case A_ERR_CLEAR:
    case A_HW_ERR_CLEAR:
    case A_GPIO_CLEAR:
        /* Each of these follows the status that it clears. */
        ipath_irq_clear(s, reg - 1, value);
        break;
    case A_IBC_CTRL:
        ipath_link_write_control(s, value);
        break;
    case A_EXT_CTRL:
    case A_GPIO_OUT:
        *reg = value;
        ipath_eeprom_drive(s, ipath_gpio_released(s) & R_GPIO_CLOCK_MASK,
                           ipath_gpio_released(s) & R_GPIO_DATA_MASK);
        break;
    case A_RCV_CTRL:
        ipath_receive_write_control(s, value);
        break;
    case A_SEND_CTRL:
        ipath_send_write_control(s, value);
        break;
    case A_SEND_PIO_AVAIL_ADDR:
        ipath_write_address(s, offset, value, 64);
        break;
    case A_RCV_HDR_ADDR ... A_RCV_HDR_ADDR + 8 * IPATH_CONTEXTS - 1:
    case A_RCV_HDR_TAIL_ADDR ... A_RCV_HDR_TAIL_ADDR + 8 * IPATH_CONTEXTS - 1:
        ipath_write_address(s, offset, value, 4);
        break;
    case A_MDIO:
        /* RHEL 5.0's ipath_pe_bringup_serdes() only logs what it reads. */
        break;
    case A_REVISION:
    case A_PAGE_ALIGN:
    case A_PORT_CNT:
    case A_SEND_REG_BASE ... A_CNTR_REG_BASE:
    case A_INT_STATUS:
    case A_ERR_STATUS:
    case A_HW_ERR_STATUS:
    case A_IBC_STATUS:
    case A_EXT_STATUS:
    case A_GPIO_STATUS:
    case A_RCV_TID_BASE ... A_RCV_EGR_CNT:
    case A_SEND_PIO_BUF_BASE ... A_SEND_PIO_BUF_CNT:
    case A_SEND_BUF_ERR ... A_SEND_BUF_ERR + 8:
    case A_SERDES_STAT:
        ipath_guest_error(s, IPATH_RULE_REGISTER,
                          "register 0x%x is read-only", offset);
        break;
    default:
        *reg = value;
        break;
    }
}

/* The gaps are those that ipath_iba6120.c marks as reserved. */
static bool ipath_is_register(hwaddr offset)
{
    switch (offset) {
    case 0x028:
    case 0x050 ... 0x058:
    case 0x170:
    case 0x180 ... 0x1b8:
    case 0x1f8:
    case 0x210 ... A_SEND_BUF_ERR - 8:
    case A_SEND_BUF_ERR + 16 ... A_RCV_HDR_ADDR - 8:
    case A_RCV_HDR_ADDR + 8 * IPATH_CONTEXTS ... A_RCV_HDR_TAIL_ADDR - 8:
    case A_RCV_HDR_TAIL_ADDR + 8 * IPATH_CONTEXTS ... A_SERDES_CFG0 - 8:
    case 0x3e8 ... 0x3f8:
    case 0x418:
        return false;
    default:
        return offset < 8 * IPATH_REGISTERS;
    }
}

/* The index of the element at @offset in an array of the BAR, or -1 */
static int ipath_element(hwaddr offset, hwaddr base, unsigned count,
                         unsigned stride)
{
    return offset - base < count * stride ? (offset - base) / stride : -1;
}

static int ipath_counter_at(hwaddr offset)
{
    return ipath_element(offset, IPATH_COUNTER_BASE, IPATH_COUNTERS, 8);
}

static int ipath_context_at(hwaddr offset)
{
    return offset % IPATH_PAGE > A_EGR_HEAD ? -1 :
           ipath_element(offset, IPATH_CONTEXT_BASE, IPATH_CONTEXTS,
                         IPATH_PAGE);
}

static uint32_t *ipath_eager_at(IpathState *s, hwaddr offset)
{
    int i = ipath_element(offset, IPATH_EAGER_BASE,
                          IPATH_CONTEXTS * IPATH_EAGER_COUNT, 8);

    return i < 0 ? NULL :
        &s->chip.contexts[i / IPATH_EAGER_COUNT].eager[i % IPATH_EAGER_COUNT];
}

/* Only QLogic's own protocol would use these entries, so none is kept. */
static bool ipath_is_tid(hwaddr offset)
{
    return ipath_element(offset, IPATH_TID_BASE,
                         IPATH_CONTEXTS * IPATH_TID_COUNT, 8) >= 0;
}

static uint64_t ipath_context_read(const IpathContext *c, unsigned offset)
{
    return offset == A_HDR_TAIL ? c->header_tail :
           offset == A_HDR_HEAD ? c->header_head :
           offset == A_EGR_TAIL ? c->eager_tail : c->eager_head;
}

static void ipath_context_write(IpathState *s, unsigned context,
                                unsigned offset, uint64_t value)
{
    if (offset == A_HDR_HEAD) {
        ipath_receive_write_header_head(s, context, value);
    } else if (offset == A_EGR_HEAD) {
        ipath_receive_write_eager_head(s, context, value);
    } else {
        ipath_guest_error(s, IPATH_RULE_REGISTER,
                          "context %u: a tail is read-only", context);
    }
}

/* These two take a multiple of 8, and return false if nothing is there. */
static bool ipath_word_read(IpathState *s, hwaddr offset, uint64_t *value)
{
    int counter = ipath_counter_at(offset), context = ipath_context_at(offset);
    const uint32_t *eager = ipath_eager_at(s, offset);

    if (ipath_is_register(offset)) {
        *value = ipath_register_read(s, offset);
    } else if (counter >= 0) {
        *value = s->chip.counters[counter];
    } else if (context >= 0) {
        *value = ipath_context_read(&s->chip.contexts[context],
                                    offset % IPATH_PAGE);
    } else {
        *value = eager ? *eager : 0;
        return eager || ipath_is_tid(offset);
    }
    return true;
}

static bool ipath_word_write(IpathState *s, hwaddr offset, uint64_t value)
{
    int counter = ipath_counter_at(offset), context = ipath_context_at(offset);
    uint32_t *eager = ipath_eager_at(s, offset);

    if (ipath_is_register(offset)) {
        ipath_register_write(s, offset, value);
    } else if (counter >= 0 &&
               IPATH_FIELD(s, HW_DIAG_CTRL, COUNTERS_WRITABLE)) {
        s->chip.counters[counter] = value;
    } else if (context >= 0) {
        ipath_context_write(s, context, offset % IPATH_PAGE, value);
    } else if (eager) {
        *eager = value;
        if (ipath_context_is_enabled(s, (offset - IPATH_EAGER_BASE) / 8 /
                                        IPATH_EAGER_COUNT)) {
            ipath_hook_memory_changed(s);
        }
    } else {
        return ipath_is_tid(offset);
    }
    return true;
}

static void ipath_refuse(IpathState *s, const char *access, hwaddr offset,
                         unsigned size)
{
    ipath_guest_error(s, IPATH_RULE_REGISTER, "the chip takes no %s of %u "
                      "bytes at 0x%" HWADDR_PRIx, access, size, offset);
    ipath_raise_error(s, IPATH_ERR_ADDRESS);
}

static uint64_t ipath_bar_read(void *opaque, hwaddr offset, unsigned size)
{
    IpathState *s = opaque;
    uint64_t value = 0;

    ipath_hook_access(s, true);
    ib_loop_enter();
    if (size >= 4 && !(offset % size) &&
        ipath_word_read(s, offset & ~7, &value)) {
        value = extract64(ipath_hook_read(s, offset & ~7, value),
                          offset % 8 * 8, 8 * size);
    } else {
        ipath_refuse(s, "load", offset, size);
    }
    trace_ipath_read(s->index, offset, size, value);
    ib_loop_leave();
    ipath_hook_access(s, false);
    return value;
}

/* Registers are written whole.  Array entries and buffers also take dwords. */
static bool ipath_store(IpathState *s, hwaddr offset, uint64_t value,
                        unsigned size)
{
    if (size < 4 || offset % 4) {
        return false;
    }
    if (offset >= IPATH_SMALL_BASE) {
        return ipath_send_store(s, offset, value, size);
    }
    trace_ipath_write(s->index, offset, size, value);
    return !(offset % 8) &&
           (size == 8 || ipath_eager_at(s, offset) || ipath_is_tid(offset)) &&
           ipath_word_write(s, offset, value);
}

static void ipath_bar_write(void *opaque, hwaddr offset, uint64_t value,
                            unsigned size)
{
    IpathState *s = opaque;

    ipath_hook_access(s, true);
    ib_loop_enter();
    if (!ipath_store(s, offset, value, size)) {
        ipath_refuse(s, "store", offset, size);
    }
    ib_loop_leave();
    ipath_hook_access(s, false);
}

const MemoryRegionOps ipath_bar_ops = {
    .read = ipath_bar_read,
    .write = ipath_bar_write,
    .endianness = DEVICE_LITTLE_ENDIAN,
    .valid = { .min_access_size = 1, .max_access_size = 8, .unaligned = true },
    .impl = { .min_access_size = 1, .max_access_size = 8, .unaligned = true },
};
