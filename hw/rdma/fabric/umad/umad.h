/*
 * The ib-umad device: a port on the fabric for programs on the host
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_UMAD_UMAD_H
#define HW_RDMA_FABRIC_UMAD_UMAD_H

#include <sys/un.h>
#include "hw/rdma/fabric/attach.h"
#include "hw/rdma/ib/agent/agent.h"
#include "protocol.h"

#define TYPE_IB_UMAD "ib-umad"
OBJECT_DECLARE_SIMPLE_TYPE(IbUmad, IB_UMAD)

#define UMAD_CLIENTS    16
#define UMAD_REQUESTS   256     /* of one client, waiting for responses */
#define UMAD_TRAPS      256
#define UMAD_NAME_MAX   80

typedef enum UmadDrop {
    UMAD_DROP_FOREIGN,
    UMAD_DROP_JUNK,
    UMAD_DROP_QUEUE_FULL,
    UMAD_DROP_UNCLAIMED,
    UMAD_DROP_COUNT,
} UmadDrop;

typedef struct UmadAddress {
    struct sockaddr_un un;
    socklen_t size;
} UmadAddress;

typedef struct UmadClient {
    IbUmad *umad;
    int fd;                 /* bound early, to reserve its name */
    bool connected;
    bool has_sent;
    uint16_t tag;           /* the top of its TIDs on the fabric */
    UmadAddress control;
    UmadAddress data;
    GQueue requests;        /* the oldest first */
    QEMUTimer *timer;
} UmadClient;

struct IbUmad {
    DeviceState parent_obj;

    char *name;
    uint64_t guid;
    uint32_t timeout;
    IbAttachment attachment;

    IbNode node;
    int fd;
    UmadClient clients[UMAD_CLIENTS];
    UmadClient *manager;
    uint16_t connections;
    QEMUTimer *reaper;
    uint32_t traps;
    uint64_t trap_tids[UMAD_TRAPS];     /* of the latest traps */
    uint64_t drops[UMAD_DROP_COUNT];
};

/* device.c */
void umad_drop(IbUmad *s, UmadDrop cause);

/* socket.c */
UmadAddress umad_address(const IbUmad *s, const char *format, ...)
    G_GNUC_PRINTF(2, 3);
int umad_bind(const UmadAddress *address, Error **errp);
bool umad_is_bound(const UmadAddress *address);
/* Connect @fd to @address, or disconnect it if @address is NULL. */
bool umad_connect(int fd, const UmadAddress *address);
/*
 * Send to @to, or with NULL to the peer.  A send that would block is dropped.
 */
void umad_send(IbUmad *s, int fd, const void *data, size_t size,
               const UmadAddress *to);
/*
 * Returns 1 for a datagram of @size bytes from QEMU's own user, 0 if one was
 * dropped, and -1 if none is waiting.
 */
int umad_receive(IbUmad *s, int fd, void *data, size_t size, UmadAddress *from);
bool umad_same_address(const UmadAddress *a, const UmadAddress *b);

/* client.c */
bool umad_bind_all(IbUmad *s, Error **errp);
void umad_close_all(IbUmad *s);
void umad_serve(IbUmad *s);

/* mad.c */
extern const IbHostOps umad_host_ops;
/* Call inside ib_loop_enter().  Returns false if @message is malformed. */
bool umad_submit(UmadClient *client, UmadMessage *message);
void umad_expire(void *client);

#endif
