/*
 * Verbs tests: libibverbs, for a program that ends at the first failure
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef DEVICE_H
#define DEVICE_H

#include <stdbool.h>

#include <infiniband/verbs.h>

/* Only the ppc64 guest has the eHCA's provider. */
#ifndef STOCK_VERBS
#include <infiniband/ehcadv.h>
#endif

#define GRH_SIZE 40
#define DATAGRAM_QKEY 0x11223344
#define MTU_BYTES(mtu) (128u << (mtu))
#define ALL_RIGHTS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | \
                    IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)

typedef struct Device {
    const char *name;
    struct ibv_context *context;
    struct ibv_device_attr attr;
    struct ibv_pd *pd;
} Device;

typedef struct Port {
    unsigned number;
    uint16_t lid;
    enum ibv_mtu mtu;
    union ibv_gid gid;
    const Device *dev;
} Port;

/* Fail with @error, an errno, or unless a create has returned an @object. */
void device_did(const Device *dev, const char *command, int error);
void *device_made(const Device *dev, const char *command, void *object);

/* Opens the adapter that is called @name, or the first, and allocates a PD. */
void device_open(Device *dev, const char *name);
void device_close(Device *dev);

/* The port must be active. */
Port device_port(const Device *dev, unsigned number);

/* Wait for an event of a QP or an SRQ; returns its type, or -1 if none comes */
int device_wait_event(const Device *dev, const void *object, int timeout_ms);

/* Register new memory; @remote grants all remote rights. */
struct ibv_mr *region_create(const Device *dev, size_t length, bool remote);
void region_destroy(const Device *dev, struct ibv_mr *region);

/* The CQ has a completion channel of its own. */
struct ibv_cq *cq_create(const Device *dev, unsigned entries);
void cq_destroy(const Device *dev, struct ibv_cq *cq);

/* Wait for an event on the CQ's completion channel; false if none comes. */
bool cq_wait_event(struct ibv_cq *cq, int timeout_ms);

/* Take the next completion; false if there is none. */
bool cq_take(struct ibv_cq *cq, struct ibv_wc *wc);

struct ibv_qp *qp_create(const Device *dev, enum ibv_qp_type type,
                         struct ibv_cq *cq, struct ibv_srq *srq, unsigned depth,
                         unsigned sges);

/* Take @qp to RTS on @port, and connect it to @peer_qpn unless it is UD. */
void qp_start(const Device *dev, struct ibv_qp *qp, const Port *port,
              const Port *peer, uint32_t peer_qpn, uint32_t psn);

/* The halves of qp_start(), to adjust the attributes in between */
struct ibv_qp_attr qp_attributes(const Port *port, const Port *peer,
                                 uint32_t peer_qpn, uint32_t psn);
void qp_start_with(const Device *dev, struct ibv_qp *qp,
                   struct ibv_qp_attr attr);

void qp_move(const Device *dev, struct ibv_qp *qp, enum ibv_qp_state state);
enum ibv_qp_state qp_state(const Device *dev, struct ibv_qp *qp);

void qp_send(struct ibv_qp *qp, struct ibv_send_wr *wr);

/* Post to the QP, or to its SRQ. */
void qp_receive(struct ibv_qp *qp, uint64_t id, struct ibv_sge *sge, int count);

struct ibv_srq *srq_create(const Device *dev, unsigned depth, unsigned sges);
void srq_set_limit(const Device *dev, struct ibv_srq *srq, unsigned limit);
unsigned srq_limit(const Device *dev, struct ibv_srq *srq);

#endif
