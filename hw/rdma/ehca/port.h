/*
 * Ports as the guest sees them
 *
 * A port number counts from 1, and the caller has checked that the port exists.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_PORT_H
#define HW_RDMA_EHCA_PORT_H

#include "state.h"

void ehca_ports_init(EhcaState *s);
void ehca_ports_reset(EhcaState *s);
void ehca_port_set_cable(EhcaState *s, uint8_t number, bool in);
void ehca_ports_forget_qp(EhcaState *s, const EhcaQp *qp);
void ehca_ports_hold_activation(EhcaState *s);
void ehca_port_changed(IbHca *hca, IbPort *port, unsigned changes);

#endif
