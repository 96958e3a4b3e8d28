/*
 * The InfiniPath's interrupts and errors
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IPATH_IRQ_H
#define HW_RDMA_IPATH_IRQ_H

#include "state.h"

void ipath_irq_init(IpathState *s);

/* IntStatus, with the bits that follow ErrStatus and GPIOStatus */
uint64_t ipath_irq_status(const IpathState *s);
/* Call this after a change to a status or a mask. */
void ipath_irq_update(IpathState *s);
/* Clear @bits of @status, which is a register; interrupt again for the rest. */
void ipath_irq_clear(IpathState *s, uint64_t *status, uint64_t bits);

/* Send an MSI now, with or without a cause; false if MSIs are off. */
bool ipath_irq_signal(IpathState *s);

void ipath_irq_raise(IpathState *s, uint64_t bits);
void ipath_raise_error(IpathState *s, IpathError error);

/* Set HwErrStatus and HwErrMask.  A newly unmasked error freezes the chip. */
void ipath_set_hardware_errors(IpathState *s, uint64_t status, uint64_t mask);

#endif
