/*
 * All that the InfiniPath card knows of its debugging tools
 *
 * The checker, the history, the timeline and the faults lie behind these hooks,
 * in hw/rdma/ipath/debug.  Only a fault changes what the guest sees.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IPATH_HOOKS_H
#define HW_RDMA_IPATH_HOOKS_H

#include "state.h"

/* The guest's mistakes; docs/debugging.rst explains each rule. */
typedef enum IpathRule {
    IPATH_RULE_REGISTER,
    IPATH_RULE_ADDRESS,
    IPATH_RULE_NOT_READY,
    IPATH_RULE_HEAD,
    IPATH_RULE_OVERLAP,
    IPATH_RULE_BUFFER_BUSY,
    IPATH_RULE_PACKET,
    IPATH_RULE_UNWRITTEN,
    IPATH_RULES,
} IpathRule;

/* The one way to report a driver's mistake */
void G_GNUC_PRINTF(3, 4) ipath_guest_error(IpathState *s, IpathRule rule,
                                           const char *format, ...);

/* The device.  The first two come before and after ib_attach(). */
void ipath_hook_realize(IpathState *s);
void ipath_hook_realized(IpathState *s);
void ipath_hook_reset(IpathState *s);
extern const VMStateDescription vmstate_ipath_debug;

/* An access to the BAR begins or ends. */
void ipath_hook_access(IpathState *s, bool begins);
/* What the driver gets from a read of the word at @offset */
uint64_t ipath_hook_read(IpathState *s, unsigned offset, uint64_t value);
/* The driver has told the chip of memory, or has enabled a context. */
void ipath_hook_memory_changed(IpathState *s);

/* Sending */
void ipath_hook_store(IpathState *s, unsigned buffer, unsigned offset,
                      unsigned size);
void ipath_hook_launch(IpathState *s, unsigned buffer, unsigned dwords);
void ipath_hook_sent(IpathState *s, unsigned buffer, const IbPacket *pkt);

/* Receiving */
typedef enum IpathReceiveFault {
    IPATH_RECEIVE_FAULT_NONE,
    IPATH_RECEIVE_FAULT_ICRC,
    IPATH_RECEIVE_FAULT_VCRC,
    IPATH_RECEIVE_FAULT_NO_BUFFER,
    IPATH_RECEIVE_FAULT_HEADER_FULL,
    IPATH_RECEIVE_FAULT_EAGER_FULL,
} IpathReceiveFault;

/* @pkt is for a context that is ready to receive. */
IpathReceiveFault ipath_hook_arrival(IpathState *s, const IbPacket *pkt);
/* @pkt is in the context's rings, with @errors in its RHF. */
void ipath_hook_received(IpathState *s, unsigned context, const IbPacket *pkt,
                         uint64_t errors);

/* Returns false if a fault takes the MSI that is due. */
bool ipath_hook_msi_due(IpathState *s);
void ipath_hook_msi(IpathState *s, uint64_t causes);
void ipath_hook_error(IpathState *s, IpathError error);
void ipath_hook_hardware_errors(IpathState *s, uint64_t bits);
/* IBCStatus has changed from @before. */
void ipath_hook_link(IpathState *s, uint64_t before);

/* Whether the EEPROM answers a transfer, and the byte that it sends */
bool ipath_hook_eeprom_answers(IpathState *s);
uint8_t ipath_hook_eeprom_byte(IpathState *s, unsigned offset, uint8_t byte);

#endif
