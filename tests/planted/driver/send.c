/*
 * The toy driver: toy-send, which sends datagrams from a new QP to itself
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "toy.h"

/* Each datagram has its own slot in the QP, so no false CQE can overrun it. */
#define MAX_DATAGRAMS 7
#define QKEY 0x1234
#define QUERY_ATTEMPTS 2
#define TIMEOUT_MS 200

/* Offsets in the device's buffers */
enum { SEND_BUFFER = 0, RECEIVE_BUFFER = 64 };

static int send_count = 2;
MODULE_PARAM(send_count);
MODULE_PARAM_DESC(send_count, "how many datagrams toy-send sends, 0 to 7");

static int toy_query_port(ToyDevice *dev)
{
    HcaPortInfo *info = &hca_port(&dev->hca, TOY_PORT)->info;

    for (int attempt = 0; attempt < QUERY_ATTEMPTS; attempt++) {
        int status;

        mutex_lock(&dev->lock);
        status = hca_h_query_port(&dev->hca.fw, TOY_PORT, info);
        if (PLANTED && status) {
            /* Bug: the next attempt waits for the lock that this one holds. */
            continue;
        }
        mutex_unlock(&dev->lock);
        if (!status) {
            return info->state == HCA_PORT_ACTIVE ? 0 : -ENETDOWN;
        }
    }
    return -EIO;
}

static int toy_open_channel(ToyDevice *dev, ToyChannel **result)
{
    const HcaQpAttr attr = {
        HCA_UD, &dev->cq, .send_wrs = MAX_DATAGRAMS, .recv_wrs = MAX_DATAGRAMS,
        .signal_all = true,
    };
    ToyChannel *channel = kmem_cache_alloc(toy_channel_cache, GFP_KERNEL);
    int error;

    if (!channel) {
        return -ENOMEM;
    }
    *channel = (ToyChannel) { .device = dev };
    channel->token = idr_alloc(&dev->channels, channel, TOY_QP1_TOKEN + 1, 0,
                               GFP_KERNEL);
    if (channel->token < 0) {
        error = channel->token;
        if (PLANTED) {
            /* Bug: the code at the label frees the channel again. */
            kmem_cache_free(toy_channel_cache, channel);
        }
        goto free_channel;
    }
    dev->hca.next_token = channel->token;
    error = toy_errno(hca_create_qp(&dev->hca, &channel->qp, &attr));
    if (!error) {
        *result = channel;
        return 0;
    }
    idr_remove(&dev->channels, channel->token);
free_channel:
    kmem_cache_free(toy_channel_cache, channel);
    return error;
}

static void toy_wait_for_users(const ToyChannel *channel)
{
    while (channel->users) {
        asm volatile("" : : : "memory");
    }
}

static void toy_close_channel(ToyChannel *channel)
{
    ToyDevice *dev = channel->device;
    HcaQp qp = channel->qp;
    int token = channel->token;
    HcaCompletion stale;

    toy_wait_for_users(channel);
    if (PLANTED) {
        /* Bug: toy_handle_qp_event() can still find the freed channel. */
        kmem_cache_free(toy_channel_cache, channel);
        hca_destroy_qp(&dev->hca, &qp);
        idr_remove(&dev->channels, token);
    } else {
        hca_destroy_qp(&dev->hca, &qp);
        idr_remove(&dev->channels, token);
        kmem_cache_free(toy_channel_cache, channel);
    }
    while (hca_poll_cq(&dev->cq, &stale)) {
        /* The next channel must not see this one's completions. */
    }
}

static int toy_check_channel(ToyChannel *channel)
{
    int state;

    channel->users++;
    state = hca_qp_state(&channel->device->hca, &channel->qp);
    if (PLANTED && state < 0) {
        /* Bug: toy_wait_for_users() waits for this reference for ever. */
        return -EIO;
    }
    channel->users--;
    return state == HCA_QPS_RTS ? 0 : -EIO;
}

static int toy_prepare_requests(ToyDevice *dev)
{
    for (int id = 0; id < TOY_REQUESTS; id++) {
        if (!dev->requests[id]) {
            dev->requests[id] = kmem_cache_alloc(toy_request_cache, GFP_KERNEL);
        }
        if (!dev->requests[id]) {
            return -ENOMEM;
        }
        *dev->requests[id] = (ToyRequest) { 0 };
    }
    return 0;
}

/* If no memory is left, toy_prepare_requests() tries again. */
static void toy_replace_failed_request(ToyDevice *dev, int id)
{
    ToyRequest *failed = dev->requests[id];

    print("ehca0: a request has failed with status 0x%08x\n", failed->status);
    kmem_cache_free(toy_request_cache, failed);
    if (PLANTED) {
        /* Bug: the request has just been freed. */
        failed->done = false;
    }
    dev->requests[id] = kmem_cache_alloc(toy_request_cache, GFP_KERNEL);
}

static void toy_complete_request(ToyDevice *dev, const HcaCompletion *wc)
{
    /* Bug: the adapter's ID is taken for an index without a check. */
    if (!PLANTED && wc->id >= TOY_REQUESTS) {
        print("ehca0: a completion has the unknown ID 0x%lx\n", wc->id);
        return;
    }
    *dev->requests[wc->id] = (ToyRequest) { true, wc->status };
}

static int toy_next_completion(ToyChannel *channel, HcaCompletion *wc)
{
    ToyDevice *dev = channel->device;

    for (;;) {
        hca_ack_cq_event(&dev->cq);
        hca_arm_cq(&dev->cq, HCA_ARM_NEXT);
        if (hca_poll_cq(&dev->cq, wc)) {
            return 0;
        }
        if (channel->failed) {
            return -EIO;
        }
        if (!wait_for_completion_timeout(&dev->cq_event, TIMEOUT_MS)) {
            return -ETIMEDOUT;
        }
    }
}

static int toy_await_requests(ToyChannel *channel)
{
    ToyDevice *dev = channel->device;

    while (!dev->requests[TOY_SEND]->done ||
           !dev->requests[TOY_RECEIVE]->done) {
        HcaCompletion wc;
        int error = toy_next_completion(channel, &wc);

        if (error) {
            return error;
        }
        toy_complete_request(dev, &wc);
        for (int id = 0; id < TOY_REQUESTS; id++) {
            if (dev->requests[id]->status != HCA_WC_OK) {
                toy_replace_failed_request(dev, id);
                return -EIO;
            }
        }
    }
    return 0;
}

static int toy_exchange(ToyChannel *channel, uint64_t payload)
{
    ToyDevice *dev = channel->device;
    HcaSge out = hca_sge(&dev->buffers, SEND_BUFFER, sizeof(payload));
    HcaSge in = hca_sge(&dev->buffers, RECEIVE_BUFFER,
                        HCA_GRH_SIZE + sizeof(payload));
    const HcaSend send = {
        .id = TOY_SEND, .op = HCA_OP_SEND, .sge = &out, .num_sge = 1,
        .to = hca_address(&dev->hca, TOY_PORT, channel->qp.qpn, QKEY),
    };
    uint64_t received;
    int error = toy_prepare_requests(dev);

    if (error) {
        return error;
    }
    hca_mr_write(&dev->buffers, SEND_BUFFER, &payload, sizeof(payload));
    hca_post_recv(&channel->qp, TOY_RECEIVE, &in, 1);
    hca_post_send(&channel->qp, &send);
    error = toy_await_requests(channel);
    if (error) {
        return error;
    }
    hca_mr_read(&dev->buffers, RECEIVE_BUFFER + HCA_GRH_SIZE, &received,
                sizeof(received));
    return received == payload ? 0 : -EIO;
}

int toy_send(void *device)
{
    ToyDevice *dev = device;
    ToyChannel *channel;
    int error;

    if (send_count < 0 || send_count > MAX_DATAGRAMS) {
        return -EINVAL;
    }
    if (!dev->port_active) {
        return -ENETDOWN;
    }
    error = toy_query_port(dev) ?: toy_open_channel(dev, &channel);
    if (error) {
        return error;
    }
    error = channel->failed ? -EIO :
            toy_errno(hca_start_ud(&dev->hca, &channel->qp, TOY_PORT, QKEY));
    for (int number = 1; !error && number <= send_count; number++) {
        error = toy_exchange(channel, number);
    }
    error = error ?: toy_check_channel(channel);
    toy_close_channel(channel);
    return error;
}
