/*
 * Verbs tests: libibverbs, for a program that ends at the first failure
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <poll.h>
#include <sys/mman.h>

#include "device.h"
#include "fail.h"

#define SET_PEER \
    (IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)
#define SET_PORT (IBV_QP_PKEY_INDEX | IBV_QP_PORT)

/* The attributes that each type of QP needs for each state */
static const int masks[][IBV_QPS_RTS + 1] = {
    [IBV_QPT_RC] = {
        [IBV_QPS_INIT] = SET_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = SET_PEER | IBV_QP_MAX_DEST_RD_ATOMIC |
                        IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                        IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
    },
    [IBV_QPT_UC] = {
        [IBV_QPS_INIT] = SET_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = SET_PEER,
        [IBV_QPS_RTS] = IBV_QP_SQ_PSN,
    },
    [IBV_QPT_UD] = {
        [IBV_QPS_INIT] = SET_PORT | IBV_QP_QKEY,
        [IBV_QPS_RTS] = IBV_QP_SQ_PSN,
    },
};

void device_did(const Device *dev, const char *command, int error)
{
    if (error) {
        fail("%s refuses the command %s: %s", dev->name, command,
             strerror(error));
    }
}

void *device_made(const Device *dev, const char *command, void *object)
{
    device_did(dev, command, object ? 0 : errno ?: EIO);
    return object;
}

/* Without @name, the one whose name sorts first; the list has no order. */
static struct ibv_device *device_find(struct ibv_device **list,
                                      const char *name)
{
    struct ibv_device *found = NULL;

    for (; *list; list++) {
        const char *own = ibv_get_device_name(*list);

        if (name ? !strcmp(own, name) :
                   !found || strcmp(own, ibv_get_device_name(found)) < 0) {
            found = *list;
        }
    }
    return found;
}

void device_open(Device *dev, const char *name)
{
    struct ibv_device **list = ibv_get_device_list(NULL), *found;

    if (!list) {
        fail("there is no /sys/class/infiniband_verbs; is ib_uverbs loaded?");
    }
    found = device_find(list, name);
    if (!found && name) {
        fail("there is no adapter called '%s' in /sys/class/infiniband", name);
    } else if (!found) {
        fail("there is no adapter in /sys/class/infiniband");
    }
    /* An open device outlives the list. */
    dev->name = ibv_get_device_name(found);
    dev->context = device_made(dev, "GET_CONTEXT", ibv_open_device(found));
    ibv_free_device_list(list);
    device_did(dev, "QUERY_DEVICE", ibv_query_device(dev->context, &dev->attr));
    dev->pd = device_made(dev, "ALLOC_PD", ibv_alloc_pd(dev->context));
}

void device_close(Device *dev)
{
    device_did(dev, "DEALLOC_PD", ibv_dealloc_pd(dev->pd));
    ibv_close_device(dev->context);
}

Port device_port(const Device *dev, unsigned number)
{
    struct ibv_port_attr info;
    Port port = { number, .dev = dev };

    if (number > dev->attr.phys_port_cnt) {
        fail("%s has no port %u", dev->name, number);
    }
    device_did(dev, "QUERY_PORT", ibv_query_port(dev->context, number, &info));
    if (info.state != IBV_PORT_ACTIVE) {
        fail("port %u of %s is not active", number, dev->name);
    }
    if (ibv_query_gid(dev->context, number, 0, &port.gid)) {
        fail("port %u of %s has no GID", number, dev->name);
    }
    port.lid = info.lid;
    port.mtu = info.active_mtu;
    return port;
}

static bool device_await(int fd, int timeout_ms)
{
    int count = poll(&(struct pollfd) { fd, POLLIN }, 1, timeout_ms);

    if (count < 0) {
        fail("cannot wait for an event: %m");
    }
    return count;
}

int device_wait_event(const Device *dev, const void *object, int timeout_ms)
{
    struct ibv_async_event event;

    while (device_await(dev->context->async_fd, timeout_ms)) {
        if (ibv_get_async_event(dev->context, &event)) {
            fail("cannot read an event: %m");
        }
        ibv_ack_async_event(&event);
        if (event.element.qp == object) {
            return event.event_type;
        }
    }
    return -1;
}

struct ibv_mr *region_create(const Device *dev, size_t length, bool remote)
{
    void *start = mmap(NULL, length, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (start == MAP_FAILED) {
        fail("cannot allocate %zu bytes: %m", length);
    }
    return device_made(dev, "REG_MR",
                       ibv_reg_mr(dev->pd, start, length,
                                  remote ? ALL_RIGHTS
                                         : IBV_ACCESS_LOCAL_WRITE));
}

void region_destroy(const Device *dev, struct ibv_mr *region)
{
    struct ibv_mr was = *region;

    device_did(dev, "DEREG_MR", ibv_dereg_mr(region));
    munmap(was.addr, was.length);
}

struct ibv_cq *cq_create(const Device *dev, unsigned entries)
{
    struct ibv_comp_channel *channel = device_made(
        dev, "CREATE_COMP_CHANNEL", ibv_create_comp_channel(dev->context));

    return device_made(dev, "CREATE_CQ",
                       ibv_create_cq(dev->context, entries, NULL, channel, 0));
}

void cq_destroy(const Device *dev, struct ibv_cq *cq)
{
    struct ibv_comp_channel *channel = cq->channel;

    device_did(dev, "DESTROY_CQ", ibv_destroy_cq(cq));
    ibv_destroy_comp_channel(channel);
}

bool cq_wait_event(struct ibv_cq *cq, int timeout_ms)
{
    void *unused;

    if (!device_await(cq->channel->fd, timeout_ms)) {
        return false;
    }
    if (ibv_get_cq_event(cq->channel, &cq, &unused)) {
        fail("cannot read an event: %m");
    }
    ibv_ack_cq_events(cq, 1);
    return true;
}

bool cq_take(struct ibv_cq *cq, struct ibv_wc *wc)
{
    int count = ibv_poll_cq(cq, 1, wc);

    if (count < 0) {
        fail("a completion has the id, the QP or the token of no request");
    }
    return count;
}

struct ibv_qp *qp_create(const Device *dev, enum ibv_qp_type type,
                         struct ibv_cq *cq, struct ibv_srq *srq, unsigned depth,
                         unsigned sges)
{
    struct ibv_qp_init_attr attr = {
        .send_cq = cq,
        .recv_cq = cq,
        .srq = srq,
        .cap = { depth, srq ? 0 : depth, sges, srq ? 0 : sges },
        .qp_type = type,
    };

    return device_made(dev, "CREATE_QP", ibv_create_qp(dev->pd, &attr));
}

struct ibv_qp_attr qp_attributes(const Port *port, const Port *peer,
                                 uint32_t peer_qpn, uint32_t psn)
{
    return (struct ibv_qp_attr) {
        .port_num = port->number,
        .qkey = DATAGRAM_QKEY,
        .qp_access_flags = ALL_RIGHTS & ~IBV_ACCESS_LOCAL_WRITE,
        .ah_attr = { .dlid = peer->lid, .port_num = port->number },
        .dest_qp_num = peer_qpn,
        .path_mtu = port->mtu < peer->mtu ? port->mtu : peer->mtu,
        .rq_psn = psn,
        .sq_psn = psn,
        .max_rd_atomic = 2,
        .max_dest_rd_atomic = 2,
        .timeout = 18,          /* 1 s */
        .retry_cnt = 7,
        .min_rnr_timer = 12,    /* 0.64 ms */
        .rnr_retry = 6,
    };
}

void qp_start_with(const Device *dev, struct ibv_qp *qp,
                   struct ibv_qp_attr attr)
{
    for (int state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
        attr.qp_state = state;
        device_did(dev, "MODIFY_QP",
                   ibv_modify_qp(qp, &attr,
                                 IBV_QP_STATE | masks[qp->qp_type][state]));
    }
}

void qp_start(const Device *dev, struct ibv_qp *qp, const Port *port,
              const Port *peer, uint32_t peer_qpn, uint32_t psn)
{
    qp_start_with(dev, qp, qp_attributes(port, peer, peer_qpn, psn));
}

void qp_move(const Device *dev, struct ibv_qp *qp, enum ibv_qp_state state)
{
    struct ibv_qp_attr attr = { .qp_state = state };

    device_did(dev, "MODIFY_QP", ibv_modify_qp(qp, &attr, IBV_QP_STATE));
}

enum ibv_qp_state qp_state(const Device *dev, struct ibv_qp *qp)
{
    struct ibv_qp_init_attr init;
    struct ibv_qp_attr attr;

    device_did(dev, "QUERY_QP", ibv_query_qp(qp, &attr, IBV_QP_STATE, &init));
    return attr.qp_state;
}

void qp_send(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
    struct ibv_send_wr *bad;
    int error = ibv_post_send(qp, wr, &bad);

    if (error) {
        fail("QP %u refuses a send: %s", qp->qp_num, strerror(error));
    }
}

void qp_receive(struct ibv_qp *qp, uint64_t id, struct ibv_sge *sge, int count)
{
    struct ibv_recv_wr wr = { id, NULL, sge, count }, *bad;
    int error = qp->srq ? ibv_post_srq_recv(qp->srq, &wr, &bad)
                        : ibv_post_recv(qp, &wr, &bad);

    if (error) {
        fail("QP %u refuses a receive: %s", qp->qp_num, strerror(error));
    }
}

struct ibv_srq *srq_create(const Device *dev, unsigned depth, unsigned sges)
{
    struct ibv_srq_init_attr init = { .attr = { depth, sges } };

    return device_made(dev, "CREATE_SRQ", ibv_create_srq(dev->pd, &init));
}

void srq_set_limit(const Device *dev, struct ibv_srq *srq, unsigned limit)
{
    struct ibv_srq_attr attr = { .srq_limit = limit };

    device_did(dev, "MODIFY_SRQ", ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT));
}

unsigned srq_limit(const Device *dev, struct ibv_srq *srq)
{
    struct ibv_srq_attr attr;

    device_did(dev, "QUERY_SRQ", ibv_query_srq(srq, &attr));
    return attr.srq_limit;
}
