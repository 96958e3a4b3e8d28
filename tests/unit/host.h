/*
 * A second, minimal adapter on the transport: one QP and flat memory
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef TESTS_EHCA_UNIT_HOST_H
#define TESTS_EHCA_UNIT_HOST_H

#include "hw/rdma/ib/transport/qp.h"
#include "qemu/units.h"
#include "fixture.h"

#define HOST_MEMORY (4 * MiB)
#define HOST_KEY    0x1234
#define HOST_QP     9

typedef struct Done {
    uint64_t id;
    IbWrOpcode opcode;
    IbWcStatus status;
    uint32_t length;
    uint32_t immediate;
} Done;

typedef struct Host Host;

/* Sees each packet that @host sends; false to lose it */
typedef bool HostFilter(Host *host, const IbPacket *pkt);

struct Host {
    IbHca hca;
    IbQp qp;
    IbReply replies[2];
    IbPort *port;
    Host *peer;
    uint8_t *memory;        /* an address is an index into it */
    uint32_t key;           /* the one that works */

    GQueue sends, receives; /* of IbWorkRequest */
    GQueue sent, received;  /* of Done */
    IbWcStatus failure;

    IbLinkOps ops;
    HostFilter *filter;
    void *opaque;
    bool link_full;
    unsigned packets;       /* packets sent, lost ones too */
};

/* MTU 256, a 1 ms timeout, 7 retries, endless RNR retries and 2 reads */
IbQpAttr default_attributes(void);

/* Two hosts, back to back, with their QPs in RTS */
Host *new_connection(IbService service, IbQpAttr attr);

/* A request of one SGE, to adjust and then post */
IbWorkRequest *new_request(IbWrOpcode opcode, uint64_t id, uint64_t va,
                           uint32_t length);
void post(Host *host, IbWorkRequest *req);

/* Check the oldest of host->sent or host->received, and remove it. */
Done take_done(GQueue *queue, uint64_t id, IbWcStatus status);

/* Hand @host a packet as if its peer had sent it. */
void forge(Host *host, IbOperation operation, uint32_t psn, IbPacket pkt);

/* Save the QP, destroy it, and load it again. */
void reload_qp(Host *host);

/* Run until no timer is left. */
void run_out(void);

#endif
