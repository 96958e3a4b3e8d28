/*
 * One form of the verbs for the kernels from RHEL 5.0 to Linux 4.4
 *
 * Kbuild defines the HAVE_ macros.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef EHCA_TEST_COMPAT_H
#define EHCA_TEST_COMPAT_H

#include <linux/completion.h>
#include <linux/delay.h>
#include <linux/dma-mapping.h>
#include <linux/err.h>
#include <linux/kthread.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/scatterlist.h>
#include <linux/sched.h>
#include <linux/slab.h>
#include <linux/timer.h>
#include <linux/version.h>
#include <asm/time.h>
#include <rdma/ib_verbs.h>

#define SINCE(major, minor) \
    (LINUX_VERSION_CODE >= KERNEL_VERSION(major, minor, 0))

#ifdef HAVE_invalidate_rkey
#define IMMEDIATE(wr_or_wc) ((wr_or_wc)->ex.imm_data)
#else
#define IMMEDIATE(wr_or_wc) ((wr_or_wc)->imm_data)
#endif

#ifndef HAVE_ib_dma_map_single
#define ib_dma_map_single(device, data, size, direction) \
    dma_map_single((device)->dma_device, data, size, direction)
#define ib_dma_unmap_single(device, address, size, direction) \
    dma_unmap_single((device)->dma_device, address, size, direction)
#endif

#ifdef HAVE_ib_mw_type
#define alloc_window(pd) ib_alloc_mw(pd, IB_MW_TYPE_1)
#else
#define alloc_window(pd) ib_alloc_mw(pd)
#endif

/* A send request of any kind */
typedef union SendWr {
    struct ib_send_wr wr;
#ifdef HAVE_ib_rdma_wr
    struct ib_rdma_wr rdma;
    struct ib_ud_wr ud;
#endif
} SendWr;

#ifdef HAVE_ib_rdma_wr
#define RDMA_PART(send) ((send)->rdma)
#define UD_PART(send) ((send)->ud)
#else
#define RDMA_PART(send) ((send)->wr.wr.rdma)
#define UD_PART(send) ((send)->wr.wr.ud)
#endif

static inline struct ib_cq *create_cq(struct ib_device *device, int entries,
                                      ib_comp_handler on_completion,
                                      void (*on_event)(struct ib_event *,
                                                       void *),
                                      void *context)
{
#if defined(HAVE_ib_cq_init_attr)
    struct ib_cq_init_attr attr = { .cqe = entries };

    return ib_create_cq(device, on_completion, on_event, context, &attr);
#elif defined(HAVE_comp_vector)
    return ib_create_cq(device, on_completion, on_event, context, entries, 0);
#else
    return ib_create_cq(device, on_completion, on_event, context, entries);
#endif
}

/*
 * Linux 4.3 dropped ib_reg_phys_mr and ib_rereg_phys_mr, but the driver still
 * has the methods.  These keep the fields that ib_dereg_mr reads.
 */
static inline struct ib_mr *reg_phys_mr(struct ib_pd *pd,
                                        struct ib_phys_buf *buffers, int count,
                                        int rights, u64 start)
{
    /* The driver takes the pointer for the address, and never follows it. */
    struct ib_mr *mr = pd->device->reg_phys_mr(pd, buffers, count, rights,
                                               (u64 *)start);

    if (!IS_ERR(mr)) {
        mr->device = pd->device;
        mr->pd = pd;
        atomic_inc(&pd->usecnt);
    }
    return mr;
}

static inline int rereg_phys_mr(struct ib_mr *mr, int mask, struct ib_pd *pd,
                                struct ib_phys_buf *buffers, int count,
                                int rights, u64 start)
{
    struct ib_pd *before = mr->pd;
    int error = mr->device->rereg_phys_mr(mr, mask, pd, buffers, count, rights,
                                          (u64 *)start);

    atomic_dec(&before->usecnt);
    atomic_inc(&mr->pd->usecnt);
    return error;
}

#endif
