/*
 * ehca-pingpong: the kernel's uverbs commands
 *
 * A command that fails ends the program with a message.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef UVERBS_H
#define UVERBS_H

#include "mapping.h"

typedef struct Device {
    const char *name;
    int abi;                    /* the driver's, not that of uverbs */
    int fd, async_fd;
    uint32_t pd;
    unsigned ports;
    bool has_srq;
} Device;

typedef struct Port {
    unsigned number;
    uint16_t lid;
    uint8_t mtu;                /* HCA_MTU_ */
    HcaGid gid;
} Port;

typedef struct Region {
    uint8_t *start;
    size_t length;
    uint32_t handle, lkey, rkey;
} Region;

typedef struct Cq {
    HcaCq hca;
    Mappings mappings;
    int channel;
} Cq;

/* A QP or an SRQ */
typedef struct Qp {
    HcaQp hca;
    Mappings mappings;
} Qp;

/* The kernel's numbers of asynchronous events and QP states */
enum { EVENT_QP_FATAL = 1, EVENT_SRQ_LIMIT = 15 };
enum { STATE_INIT = 1, STATE_RTR, STATE_RTS, STATE_ERR = 6 };

#define DATAGRAM_QKEY 0x11223344

/* Opens the adapter that is called @name in sysfs, and allocates a PD. */
void device_open(Device *dev, const char *name);
void device_close(Device *dev);

/* The port must be active. */
Port device_port(const Device *dev, unsigned number);

/* Wait for an event of @qp, and return its number, or -1 if none comes. */
int device_wait_event(const Device *dev, const Qp *qp, int timeout_ms);

/* Register new memory; @remote grants all remote rights. */
Region region_create(const Device *dev, size_t length, bool remote);
void region_destroy(const Device *dev, Region *region);

/* Events name a Cq or Qp by its address, so it must not move. */
void cq_create(const Device *dev, Cq *cq, unsigned entries);
void cq_destroy(const Device *dev, Cq *cq);

/* Wait for an event on the CQ's completion channel; false if none comes. */
bool cq_wait_event(const Cq *cq, int timeout_ms);

void qp_create(const Device *dev, Qp *qp, HcaService service, const Cq *cq,
               const Qp *srq, unsigned depth, unsigned sges);
void qp_destroy(const Device *dev, Qp *qp);

/* Take @qp to RTS on @port, and connect it to @peer unless it is UD. */
void qp_start(const Device *dev, const Qp *qp, unsigned port,
              const HcaAddress *peer, uint32_t psn);
unsigned qp_state(const Device *dev, const Qp *qp);

void srq_create(const Device *dev, Qp *srq, unsigned depth, unsigned sges);
void srq_destroy(const Device *dev, Qp *srq);
void srq_set_limit(const Device *dev, const Qp *srq, unsigned limit);
unsigned srq_limit(const Device *dev, const Qp *srq);

#endif
