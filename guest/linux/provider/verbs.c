/*
 * eHCA provider: the operations that libibverbs calls
 *
 * One lock serves a whole context, since the failure that one CQ reports starts
 * a flush on another.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "objects.h"

/*
 * The provider looks for failed QPs every IDLE_POLLS empty polls, but at most
 * once in IDLE_MS.  It gives a yield hint every HINT_POLLS.
 */
#define IDLE_POLLS 256
#define IDLE_MS 100
#define HINT_POLLS 64

/* In an emulator, a return costs as much as dozens of other instructions. */
#define FAST_PATH __attribute__((flatten))

/* internal_modify_qp() cuts both numbers of outstanding reads to this. */
#define MAX_READS 2

/*
 * A mutex would cost two calls, and an acquiring exchange an isync, each of
 * which makes the emulator look for the next block of code.
 */
static EhcaContext *ehca_lock(struct ibv_context *ibv)
{
    while (__atomic_exchange_n(&to_context(ibv)->locked, 1, __ATOMIC_RELAXED)) {
        nanosleep(&(struct timespec) { .tv_nsec = 1000 }, NULL);
    }
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return to_context(ibv);
}

/* Returns @result, so that a locked call can be the argument. */
static int ehca_unlock(struct ibv_context *ibv, int result)
{
    __atomic_store_n(&to_context(ibv)->locked, 0, __ATOMIC_RELEASE);
    return result;
}

/* The end of a create: @object, or NULL with errno set to @error */
static void *ehca_created(void *object, int error)
{
    if (error) {
        free(object);
        errno = error;
        return NULL;
    }
    return object;
}

static int ehca_destroyed(void *object, int error)
{
    if (!error) {
        free(object);
    }
    return error;
}

/* The device */

/* Linux 3.6 and earlier refuse the extended query with EINVAL. */
static int ehca_query_device(struct ibv_context *context,
                             const struct ibv_query_device_ex_input *input,
                             struct ibv_device_attr_ex *attr, size_t size)
{
    struct ib_uverbs_ex_query_device_resp resp = { };
    size_t resp_size = sizeof(resp);
    int error;

    if (size < sizeof(attr->orig_attr)) {
        return EINVAL;
    }
    memset(attr, 0, size);
    error = ibv_cmd_query_device_any(context, input, attr,
                                     sizeof(attr->orig_attr), &resp,
                                     &resp_size);
    if (error) {
        return error;
    }
    snprintf(attr->orig_attr.fw_ver, sizeof(attr->orig_attr.fw_ver), "%llx",
             (unsigned long long)resp.base.fw_ver);
    /* Drivers up to 0025 report 0, and librdmacm would refuse to connect. */
    if (!attr->orig_attr.max_qp_rd_atom) {
        attr->orig_attr.max_qp_rd_atom = MAX_READS;
        attr->orig_attr.max_qp_init_rd_atom = MAX_READS;
    }
    if (size == sizeof(*attr)) {
        attr->phys_port_cnt_ex = attr->orig_attr.phys_port_cnt;
    }
    return 0;
}

static int ehca_query_port(struct ibv_context *context, uint8_t port,
                           struct ibv_port_attr *attr)
{
    struct ibv_query_port cmd;
    int error = ibv_cmd_query_port(context, port, attr, &cmd, sizeof(cmd));

    /* Old kernels report no link layer. */
    attr->link_layer = IBV_LINK_LAYER_INFINIBAND;
    return error;
}

static void ehca_async_event(struct ibv_context *context,
                             struct ibv_async_event *event)
{
    if (event->event_type == IBV_EVENT_QP_FATAL) {
        /* The event may be older than the QP's last reset. */
        ehca_lock(context);
        qp_check(&to_qp(event->element.qp)->qp);
        ehca_unlock(context, 0);
    }
}

/* Protection domains, regions and address handles */

static struct ibv_pd *ehca_alloc_pd(struct ibv_context *context)
{
    struct ibv_pd *pd = calloc(1, sizeof(*pd));
    struct ib_uverbs_alloc_pd_resp resp;
    struct ibv_alloc_pd cmd;

    return ehca_created(pd, !pd ? ENOMEM :
                        ibv_cmd_alloc_pd(context, pd, &cmd, sizeof(cmd), &resp,
                                         sizeof(resp)));
}

static int ehca_dealloc_pd(struct ibv_pd *pd)
{
    return ehca_destroyed(pd, ibv_cmd_dealloc_pd(pd));
}

static struct ibv_mr *ehca_reg_mr(struct ibv_pd *pd, void *start, size_t length,
                                  uint64_t iova, int access)
{
    struct verbs_mr *mr = calloc(1, sizeof(*mr));
    struct ib_uverbs_reg_mr_resp resp;
    struct ibv_reg_mr cmd;

    return ehca_created(mr, !mr ? ENOMEM :
                        ibv_cmd_reg_mr(pd, start, length, iova, access, mr,
                                       &cmd, sizeof(cmd), &resp, sizeof(resp)));
}

static int ehca_dereg_mr(struct verbs_mr *mr)
{
    return ehca_destroyed(mr, ibv_cmd_dereg_mr(mr));
}

static HcaGid ehca_gid(const union ibv_gid *gid)
{
    return (HcaGid) { hca_load(gid->raw, 8), hca_load(gid->raw + 8, 8) };
}

/* The inter-packet delay for @rate, as in ehca_calc_ipd(), or -1 */
static int ehca_ipd(const struct ibv_port_attr *port, enum ibv_rate rate)
{
    static const uint8_t lanes[] = { [1] = 1, [2] = 4, [4] = 8, [8] = 12 };
    int path = ibv_rate_to_mult(rate);
    int link = port->active_width < sizeof(lanes) ?
               lanes[port->active_width] * port->active_speed : 0;

    if (rate == IBV_RATE_MAX || path >= link) {
        return 0;
    }
    return path <= 0 ? -1 : (link + path / 2) / path - 1;
}

/* As ehca_create_ah() fills an address vector */
static int ehca_fill_address(struct ibv_context *context,
                             const struct ibv_ah_attr *attr, HcaAddress *to)
{
    struct ibv_port_attr port;
    union ibv_gid sgid = { };
    int error = ehca_query_port(context, attr->port_num, &port), ipd;

    if (error) {
        return error;
    }
    ipd = ehca_ipd(&port, attr->static_rate);
    if (ipd < 0 || (attr->is_global &&
                    ibv_query_gid(context, attr->port_num,
                                  attr->grh.sgid_index, &sgid))) {
        return EINVAL;
    }
    *to = (HcaAddress) {
        .lid = attr->dlid,
        .mtu = port.max_mtu,
        .sl = attr->sl,
        .path_bits = attr->src_path_bits,
        .ipd = ipd,
        .grh = attr->is_global,
        .sgid = ehca_gid(&sgid),
        .dgid = ehca_gid(&attr->grh.dgid),
        .traffic_class = attr->grh.traffic_class,
        .flow_label = attr->grh.flow_label,
        .hop_limit = attr->grh.hop_limit,
    };
    return 0;
}

static struct ibv_ah *ehca_create_ah(struct ibv_pd *pd,
                                     struct ibv_ah_attr *attr)
{
    Ah *ah = calloc(1, sizeof(*ah));

    return ehca_created(ah, !ah ? ENOMEM :
                        ehca_fill_address(pd->context, attr, &ah->address));
}

static int ehca_destroy_ah(struct ibv_ah *ah)
{
    return ehca_destroyed(ah, 0);
}

/* Completion queues */

static struct ibv_cq *ehca_create_cq(struct ibv_context *context, int entries,
                                     struct ibv_comp_channel *channel,
                                     int vector)
{
    EhcaCq *cq = calloc(1, sizeof(*cq));
    struct ibv_create_cq cmd;
    struct {
        struct ib_uverbs_create_cq_resp common;
        DriverResponse driver;
    } resp = { };
    int error = !cq ? ENOMEM :
                ibv_cmd_create_cq(context, entries, channel, vector, &cq->ibv,
                                  &cmd, sizeof(cmd), &resp.common,
                                  sizeof(resp));

    if (error) {
        return ehca_created(cq, error);
    }
    cq->mappings.fd = context->cmd_fd;
    error = map_cq(&cq->mappings, to_context(context)->abi, &resp.driver,
                   &cq->cq.hca) ?: cq->cq.hca.ring.slots ? 0 : EPROTO;
    if (error) {
        mappings_release(&cq->mappings);
        ibv_cmd_destroy_cq(&cq->ibv);
    } else {
        cq_init(&cq->cq, &ehca_lock(context)->queues);
        ehca_unlock(context, 0);
    }
    return ehca_created(cq, error);
}

/* No driver allows user space this command, so no new ring needs mapping. */
static int ehca_resize_cq(struct ibv_cq *cq, int entries)
{
    struct ib_uverbs_resize_cq_resp resp;
    struct ibv_resize_cq cmd;

    return ibv_cmd_resize_cq(cq, entries, &cmd, sizeof(cmd), &resp,
                             sizeof(resp));
}

/*
 * A destroy command waits until its object's events are acknowledged, so it
 * runs without the lock.
 */
static int ehca_destroy_cq(struct ibv_cq *ibv)
{
    EhcaCq *cq = to_cq(ibv);
    EhcaContext *context = ehca_lock(ibv->context);
    int error;

    if (cq->users) {
        return ehca_unlock(ibv->context, EBUSY);
    }
    if (!cq->unmapped) {
        cq_unlist(&cq->cq);
        cq->unmapped = true;
    }
    ehca_unlock(ibv->context, 0);

    mappings_suspend(&cq->mappings);
    error = ibv_cmd_destroy_cq(ibv);
    if (!error) {
        cq_release(&cq->cq);
        mappings_release(&cq->mappings);
    } else if (mappings_resume(&cq->mappings)) {
        ehca_lock(ibv->context);
        cq_init(&cq->cq, &context->queues);
        cq->unmapped = false;
        ehca_unlock(ibv->context, 0);
    }
    return ehca_destroyed(cq, error);
}

/*
 * The consumer may never read the event of a QP's failure, or poll the CQ that
 * has its error CQE.  It must get its flushed requests all the same.
 */
static void ehca_polled_in_vain(EhcaContext *context)
{
    struct pollfd events = { context->verbs.context.async_fd, POLLIN };
    struct timespec now;
    int64_t now_ms;

    if (++context->idle_polls % HINT_POLLS == 0) {
        /* At this "yield" hint, the emulator receives from its links. */
        asm volatile("or 27,27,27");
    }
    if (context->idle_polls % IDLE_POLLS) {
        return;
    }
    clock_gettime(CLOCK_MONOTONIC, &now);
    now_ms = now.tv_sec * 1000 + now.tv_nsec / 1000000;
    if (now_ms >= context->next_search_ms) {
        context->next_search_ms = now_ms + IDLE_MS;
        queues_find_failures(&context->queues, poll(&events, 1, 0) > 0);
    }
}

FAST_PATH
static int ehca_poll_cq(struct ibv_cq *ibv, int count, struct ibv_wc *wc)
{
    EhcaContext *context = ehca_lock(ibv->context);
    EhcaCq *cq = to_cq(ibv);
    int done = cq->unmapped ? -EINVAL : cq_poll(&cq->cq, count, wc);

    if (!done) {
        ehca_polled_in_vain(context);
    }
    return ehca_unlock(ibv->context, done);
}

static int ehca_req_notify_cq(struct ibv_cq *ibv, int solicited_only)
{
    EhcaCq *cq = to_cq(ibv);

    ehca_lock(ibv->context);
    if (cq->unmapped) {
        return ehca_unlock(ibv->context, EINVAL);
    }
    cq_arm(&cq->cq, solicited_only);
    return ehca_unlock(ibv->context, 0);
}

/* Queue pairs */

static int ehca_adopt_qp(EhcaQp *qp, const struct ibv_qp_init_attr *attr,
                         const DriverResponse *response)
{
    struct ibv_context *context = qp->verbs.qp.context;
    EhcaCq *send_cq = to_cq(attr->send_cq), *recv_cq = to_cq(attr->recv_cq);
    int error;

    qp->qp.hca.qpn = qp->verbs.qp.qp_num;
    qp->qp.hca.service = attr->qp_type == IBV_QPT_RC ? HCA_RC :
                         attr->qp_type == IBV_QPT_UC ? HCA_UC : HCA_UD;
    qp->qp.signal_all = attr->sq_sig_all;
    qp->mappings.fd = context->cmd_fd;
    error = map_qp(&qp->mappings, to_context(context)->abi, response,
                   &qp->qp.hca) ?: qp->qp.hca.sq.slots ? 0 : EPROTO;
    if (error) {
        return error;
    }
    ehca_lock(context);
    error = send_cq->unmapped || recv_cq->unmapped ? EINVAL :
            qp_init(&qp->qp, &send_cq->cq, &recv_cq->cq, &attr->cap);
    if (!error) {
        send_cq->users++;
        recv_cq->users++;
    }
    return ehca_unlock(context, error);
}

static struct ibv_qp *ehca_create_qp(struct ibv_pd *pd,
                                     struct ibv_qp_init_attr *attr)
{
    struct ibv_create_qp cmd;
    struct {
        struct ib_uverbs_create_qp_resp common;
        DriverResponse driver;
    } resp = { };
    EhcaQp *qp;
    int error;

    if (attr->qp_type != IBV_QPT_RC && attr->qp_type != IBV_QPT_UC &&
        attr->qp_type != IBV_QPT_UD) {
        return ehca_created(NULL, EOPNOTSUPP);
    }
    if (!attr->send_cq || !attr->recv_cq) {
        return ehca_created(NULL, EINVAL);
    }
    qp = calloc(1, sizeof(*qp));
    error = !qp ? ENOMEM :
            ibv_cmd_create_qp(pd, &qp->verbs.qp, attr, &cmd, sizeof(cmd),
                              &resp.common, sizeof(resp));
    if (error) {
        return ehca_created(qp, error);
    }
    error = ehca_adopt_qp(qp, attr, &resp.driver);
    if (error) {
        mappings_release(&qp->mappings);
        ibv_cmd_destroy_qp(&qp->verbs.qp);
    }
    return ehca_created(qp, error);
}

static int ehca_destroy_qp(struct ibv_qp *ibv)
{
    EhcaQp *qp = to_qp(ibv);
    int error;

    ehca_lock(ibv->context);
    qp->qp.unmapped = true;
    ehca_unlock(ibv->context, 0);

    mappings_suspend(&qp->mappings);
    error = ibv_cmd_destroy_qp(ibv);

    ehca_lock(ibv->context);
    if (error) {
        qp->qp.unmapped = !mappings_resume(&qp->mappings);
    } else {
        qp_release(&qp->qp);
        mappings_release(&qp->mappings);
        to_cq(ibv->send_cq)->users--;
        to_cq(ibv->recv_cq)->users--;
    }
    ehca_unlock(ibv->context, 0);
    return ehca_destroyed(qp, error);
}

static enum ibv_qp_state ehca_query_state(Qp *qp)
{
    struct ibv_qp_init_attr init;
    struct ibv_query_qp cmd;
    struct ibv_qp_attr attr;

    return ibv_cmd_query_qp(&container_of(qp, EhcaQp, qp)->verbs.qp, &attr,
                            IBV_QP_STATE, &init, &cmd, sizeof(cmd)) ?
           IBV_QPS_UNKNOWN : attr.qp_state;
}

static int ehca_query_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask,
                         struct ibv_qp_init_attr *init)
{
    struct ibv_query_qp cmd;
    int error;

    ehca_lock(ibv->context);
    error = ibv_cmd_query_qp(ibv, attr, mask, init, &cmd, sizeof(cmd));
    if (!error) {
        qp_is_in(&to_qp(ibv)->qp, attr->qp_state);
    }
    return ehca_unlock(ibv->context, error);
}

static int ehca_modify_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr,
                          int mask)
{
    struct ibv_modify_qp cmd = { };
    Qp *qp = &to_qp(ibv)->qp;
    int error;

    ehca_lock(ibv->context);
    if (qp->unmapped) {
        return ehca_unlock(ibv->context, EINVAL);
    }
    if (mask & IBV_QP_STATE) {
        qp_will_move(qp, attr->qp_state);
    }
    error = ibv_cmd_modify_qp(ibv, attr, mask, &cmd, sizeof(cmd));
    if (!error && mask & IBV_QP_STATE) {
        qp_has_moved(qp, attr->qp_state);
    }
    if (!error && mask & IBV_QP_QKEY) {
        qp->qkey = attr->qkey;
    }
    return ehca_unlock(ibv->context, error);
}

FAST_PATH
static int ehca_post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr,
                          struct ibv_send_wr **bad)
{
    ehca_lock(ibv->context);
    return ehca_unlock(ibv->context, qp_post_send(&to_qp(ibv)->qp, wr, bad));
}

FAST_PATH
static int ehca_post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr,
                          struct ibv_recv_wr **bad)
{
    ehca_lock(ibv->context);
    return ehca_unlock(ibv->context, qp_post_recv(&to_qp(ibv)->qp, wr, bad));
}

/* Shared receive queues */

static struct ibv_srq *ehca_create_srq(struct ibv_pd *pd,
                                       struct ibv_srq_init_attr *attr)
{
    EhcaContext *context = to_context(pd->context);
    EhcaSrq *srq = calloc(1, sizeof(*srq));
    struct ibv_create_srq cmd;
    struct {
        struct ib_uverbs_create_srq_resp common;
        DriverResponse driver;
    } resp = { };
    int error = !srq ? ENOMEM :
                ibv_cmd_create_srq(pd, &srq->ibv, attr, &cmd, sizeof(cmd),
                                   &resp.common, sizeof(resp));

    if (error) {
        return ehca_created(srq, error);
    }
    srq->mappings.fd = pd->context->cmd_fd;
    error = map_qp(&srq->mappings, context->abi, &resp.driver, &srq->srq.hca);
    if (!error) {
        ehca_lock(pd->context);
        error = srq_init(&srq->srq, &context->queues, &attr->attr);
        ehca_unlock(pd->context, 0);
    }
    if (error) {
        mappings_release(&srq->mappings);
        ibv_cmd_destroy_srq(&srq->ibv);
    }
    return ehca_created(srq, error);
}

static int ehca_destroy_srq(struct ibv_srq *ibv)
{
    EhcaSrq *srq = to_srq(ibv);
    int error;

    ehca_lock(ibv->context);
    srq->unmapped = true;
    ehca_unlock(ibv->context, 0);

    mappings_suspend(&srq->mappings);
    error = ibv_cmd_destroy_srq(ibv);

    ehca_lock(ibv->context);
    if (error) {
        srq->unmapped = !mappings_resume(&srq->mappings);
    } else {
        srq_release(&srq->srq);
        mappings_release(&srq->mappings);
    }
    ehca_unlock(ibv->context, 0);
    return ehca_destroyed(srq, error);
}

static int ehca_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr,
                           int mask)
{
    struct ibv_modify_srq cmd;

    return ibv_cmd_modify_srq(srq, attr, mask, &cmd, sizeof(cmd));
}

static int ehca_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
    struct ibv_query_srq cmd;

    return ibv_cmd_query_srq(srq, attr, &cmd, sizeof(cmd));
}

static int ehca_post_srq_recv(struct ibv_srq *ibv, struct ibv_recv_wr *wr,
                              struct ibv_recv_wr **bad)
{
    EhcaSrq *srq = to_srq(ibv);

    ehca_lock(ibv->context);
    if (srq->unmapped) {
        *bad = wr;
        return ehca_unlock(ibv->context, EINVAL);
    }
    return ehca_unlock(ibv->context, srq_post_recv(&srq->srq, wr, bad));
}

/* Contexts */

static void ehca_free_context(struct ibv_context *ibv)
{
    EhcaContext *context = to_context(ibv);

    queues_release(&context->queues);
    verbs_uninit_context(&context->verbs);
    free(context);
}

static const struct verbs_context_ops ehca_context_ops = {
    .alloc_pd = ehca_alloc_pd,
    .async_event = ehca_async_event,
    .attach_mcast = ibv_cmd_attach_mcast,
    .create_ah = ehca_create_ah,
    .create_cq = ehca_create_cq,
    .create_qp = ehca_create_qp,
    .create_srq = ehca_create_srq,
    .dealloc_pd = ehca_dealloc_pd,
    .dereg_mr = ehca_dereg_mr,
    .destroy_ah = ehca_destroy_ah,
    .destroy_cq = ehca_destroy_cq,
    .destroy_qp = ehca_destroy_qp,
    .destroy_srq = ehca_destroy_srq,
    .detach_mcast = ibv_cmd_detach_mcast,
    .free_context = ehca_free_context,
    .modify_qp = ehca_modify_qp,
    .modify_srq = ehca_modify_srq,
    .poll_cq = ehca_poll_cq,
    .post_recv = ehca_post_recv,
    .post_send = ehca_post_send,
    .post_srq_recv = ehca_post_srq_recv,
    .query_device_ex = ehca_query_device,
    .query_port = ehca_query_port,
    .query_qp = ehca_query_qp,
    .query_srq = ehca_query_srq,
    .reg_mr = ehca_reg_mr,
    .req_notify_cq = ehca_req_notify_cq,
    .resize_cq = ehca_resize_cq,
};

static struct verbs_context *ehca_alloc_context(struct ibv_device *device,
                                                int fd, void *private_data)
{
    EhcaContext *context = verbs_init_and_alloc_context(
        device, fd, context, verbs, RDMA_DRIVER_UNKNOWN);
    struct ib_uverbs_get_context_resp resp;
    struct ibv_get_context cmd;
    int error;

    if (!context) {
        return NULL;
    }
    context->abi = verbs_get_device(device)->sysfs->abi_ver;
    context->queues.query_state = ehca_query_state;
    verbs_set_ops(&context->verbs, &ehca_context_ops);
    error = ibv_cmd_get_context(&context->verbs, &cmd, sizeof(cmd), &resp,
                                sizeof(resp));
    if (error) {
        verbs_uninit_context(&context->verbs);
    }
    return ehca_created(context, error);
}

static struct verbs_device *ehca_alloc_device(struct verbs_sysfs_dev *sysfs)
{
    return calloc(1, sizeof(struct verbs_device));
}

static void ehca_uninit_device(struct verbs_device *device)
{
    free(device);
}

/* The driver has no number for netlink, and old kernels give it no modalias. */
static const struct verbs_match_ent ehca_matches[] = {
    VERBS_NAME_MATCH("ehca", NULL),
    { },
};

const struct verbs_device_ops ehca_device_ops = {
    .name = "ehca",
    .match_min_abi_version = MAPPING_FIRST_ABI,
    .match_max_abi_version = MAPPING_LAST_ABI,
    .match_table = ehca_matches,
    .alloc_device = ehca_alloc_device,
    .uninit_device = ehca_uninit_device,
    .alloc_context = ehca_alloc_context,
};
PROVIDER_DRIVER(ehca, ehca_device_ops);
