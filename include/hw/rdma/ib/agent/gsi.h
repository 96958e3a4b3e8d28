/*
 * General management packets that the model answers in place of a guest
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_AGENT_GSI_H
#define HW_RDMA_IB_AGENT_GSI_H

#include "hw/rdma/ib/agent/agent.h"

/* ClassPortInfo, which every class has */
#define IB_ATTR_CLASS_PORT_INFO 0x01

enum {
    IB_CPI_BASE_VERSION     = IB_FIELD(0, 8),
    IB_CPI_CLASS_VERSION    = IB_FIELD(8, 8),
    IB_CPI_CAPABILITIES     = IB_FIELD(16, 16),
    IB_CPI_RESPONSE_TIME    = IB_FIELD(59, 5),
};

#define IB_CPI_SIZE 72

/*
 * A GMP with its addresses.  Those of a received request are already set for
 * the way back, so that it can be turned into the response.
 */
struct IbGmp {
    uint8_t sl;
    uint16_t local_lid;
    uint16_t remote_lid;
    uint16_t pkey;
    uint32_t local_qp;
    uint32_t remote_qp;
    bool has_grh;
    IbGrh grh;
    uint8_t mad[IB_MAD_SIZE];
};

/* Set the method and status of the response; false if the method has none. */
bool ib_gmp_make_response(IbGmp *gmp, uint16_t status);

void ib_class_port_info(uint8_t *out, uint8_t version, uint16_t capabilities);

/* Queue @gmp at an end port.  A full queue loses its oldest entry. */
void ib_gmp_send(IbPort *port, const IbGmp *gmp);

/* Send at once, from the run loop; false if the link has no room. */
bool ib_gmp_try_send(IbPort *port, const IbGmp *gmp);

void ib_gmp_drop(IbPort *port, const IbGmp *gmp, IbDrop cause);

/* Any value is safe to load: ib_port_send() checks what it is given. */
extern const VMStateDescription vmstate_ib_gmp;

#endif
