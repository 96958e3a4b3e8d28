/*
 * The toy driver: the module, and the setup and removal of its device
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "toy.h"

#define EQ_ENTRIES 64
#define CQ_ENTRIES 48
#define SMALL_CQ_ENTRIES 24
#define GUID_DIGITS 16

KmemCache *toy_channel_cache, *toy_request_cache;

static int debug_level;
MODULE_PARAM(debug_level);
MODULE_PARAM_DESC(debug_level, "1: log probe and removal, 2: also the GUID");

static int toy_create_counters(ToyDevice *dev)
{
    dev->counters = __kmalloc(sizeof(*dev->counters), GFP_KERNEL);
    /* Bug: the allocation is not checked. */
    if (!PLANTED && !dev->counters) {
        return -ENOMEM;
    }
    *dev->counters = (ToyCounters) { 0 };
    return 0;
}

static void toy_log_guid(const ToyDevice *dev)
{
    /* Bug: there is no room for the NUL. */
    char *text = __kmalloc(PLANTED ? GUID_DIGITS : GUID_DIGITS + 1, GFP_KERNEL);

    if (!text) {
        return;
    }
    for (int i = 0; i < GUID_DIGITS; i++) {
        text[i] = "0123456789abcdef"[hca_bits_get(dev->hca.info.guid, 4 * i,
                                                  4 * i + 3)];
    }
    text[GUID_DIGITS] = 0;
    print("ehca0: GUID %s\n", text);
    kfree(text);
}

static int toy_create_eqs(ToyDevice *dev)
{
    Hca *hca = &dev->hca;
    int error = toy_errno(hca_create_eq(hca, &hca->eq, false, EQ_ENTRIES) ?:
                          hca_create_eq(hca, &hca->neq, true, EQ_ENTRIES));

    if (!error) {
        error = request_irq(hca->eq.irq, toy_eq_interrupt, dev);
        dev->has_eq_irq = !error;
    }
    if (!error) {
        error = request_irq(hca->neq.irq, toy_neq_interrupt, dev);
        dev->has_neq_irq = !error;
    }
    return error;
}

static int toy_fall_back_to_small_cq(ToyDevice *dev)
{
    int status = hca_create_cq(&dev->hca, &dev->cq, SMALL_CQ_ENTRIES);

    if (PLANTED && status) {
        /* Bug: the caller has already dropped the lock. */
        mutex_unlock(&dev->lock);
    }
    return toy_errno(status);
}

static int toy_create_cq(ToyDevice *dev)
{
    int status;

    mutex_lock(&dev->lock);
    status = hca_create_cq(&dev->hca, &dev->cq, CQ_ENTRIES);
    mutex_unlock(&dev->lock);
    return status ? toy_fall_back_to_small_cq(dev) : 0;
}

static int toy_create_qp1(ToyDevice *dev)
{
    const HcaQpAttr attr = { HCA_UD, &dev->cq, .send_wrs = 1, .recv_wrs = 1 };

    dev->hca.next_token = TOY_QP1_TOKEN;
    return toy_errno(hca_create_qp(&dev->hca, &dev->qp1, &attr));
}

static int toy_create_buffers(ToyDevice *dev)
{
    const HcaMrAttr attr = { PAGE_SIZE, HCA_LOCAL_WRITE };

    return toy_errno(hca_create_mr(&dev->hca, &dev->buffers, &attr));
}

/* After H_DEFINE_AQP1 the adapter activates the port, with an NEQ event. */
static int toy_define_port(ToyDevice *dev)
{
    uint32_t pma_qpn;
    int status;

    if (dev->qp1_failed) {
        return -EIO;
    }
    status = hca_h_define_aqp1(&dev->hca.fw, dev->qp1.handle, TOY_PORT,
                               &pma_qpn);
    /* Bug: H_CONSTRAINED is a failure too, although it is positive. */
    if (PLANTED ? status < 0 || status == H_BUSY : status != H_SUCCESS) {
        return -EIO;
    }
    BUG_ON(status != H_SUCCESS);
    return 0;
}

/* toy_probe() also calls this, to undo a probe that has failed halfway. */
static void toy_remove(void *device)
{
    ToyDevice *dev = device;

    if (dev->buffers.region.handle) {
        hca_destroy_mr(&dev->hca, &dev->buffers);
    }
    if (dev->qp1.handle) {
        hca_destroy_qp(&dev->hca, &dev->qp1);
    }
    if (dev->cq.handle) {
        hca_destroy_cq(&dev->hca, &dev->cq);
    }
    if (dev->has_neq_irq) {
        free_irq(dev->hca.neq.irq);
    }
    if (dev->has_eq_irq) {
        free_irq(dev->hca.eq.irq);
    }
    hca_close(&dev->hca);

    for (int id = 0; id < TOY_REQUESTS; id++) {
        if (dev->requests[id]) {
            kmem_cache_free(toy_request_cache, dev->requests[id]);
        }
    }
    if (debug_level > 0 && dev->counters) {
        print("ehca0: removed, after %u QP events and %u port events\n",
              dev->counters->qp_events, dev->counters->port_events);
    }
    kfree(dev->counters);
    kfree(dev);
}

static int toy_probe(uint64_t handle, void **device)
{
    ToyDevice *dev = __kmalloc(sizeof(*dev), GFP_KERNEL | GFP_ZERO);
    int error;

    if (!dev) {
        return -ENOMEM;
    }
    dev->irq_fw = (HcaFirmware) { &toy_irq_io, handle };
    error = toy_errno(hca_init(&dev->hca, &toy_io, handle)) ?:
            toy_create_counters(dev) ?:
            toy_create_eqs(dev) ?:
            toy_create_cq(dev) ?:
            toy_create_qp1(dev) ?:
            toy_create_buffers(dev) ?:
            toy_define_port(dev);
    if (error) {
        toy_remove(dev);
        return error;
    }
    if (debug_level > 0) {
        print("ehca0: probed\n");
    }
    if (debug_level > 1) {
        toy_log_guid(dev);
    }
    *device = dev;
    return 0;
}

static bool toy_port_is_active(void *device)
{
    const ToyDevice *dev = device;

    return dev->port_active;
}

static const Workload toy_workloads[] = {
    { "toy-send", toy_send },
    { "toy-register", toy_register },
    { NULL },
};

static const Driver toy_driver = {
    toy_probe, toy_remove, toy_port_is_active, toy_workloads,
};

static void toy_destroy_caches(void)
{
    kmem_cache_destroy(toy_request_cache);
    kmem_cache_destroy(toy_channel_cache);
}

static int toy_init(void)
{
    toy_channel_cache = kmem_cache_create("toy_channel", sizeof(ToyChannel));
    toy_request_cache = kmem_cache_create("toy_request", sizeof(ToyRequest));
    if (!toy_channel_cache || !toy_request_cache) {
        toy_destroy_caches();
        return -ENOMEM;
    }
    ibmebus_register_driver(&toy_driver);
    return 0;
}

static void toy_exit(void)
{
    ibmebus_unregister_driver();
    toy_destroy_caches();
}

Module THIS_MODULE = {
    .name = "ib_ehca",
    .init = toy_init,
    .exit = toy_exit,
};

MODULE_INFO(vermagic, "vermagic=" KERNEL_RELEASE);
MODULE_INFO(intree, "intree=Y");
