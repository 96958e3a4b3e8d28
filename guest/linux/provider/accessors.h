/*
 * eHCA provider: how guest/lib reaches the rings and registers of a process
 *
 * The Makefile includes this in guest/lib too, so that the calls are inlined.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef PROVIDER_ACCESSORS_H
#define PROVIDER_ACCESSORS_H

#include <string.h>

#include "hca-io.h"

#define HCA_ONLY_IO process_io

static inline void process_read(HcaIo *io, uint64_t addr, void *buf, size_t len)
{
    memcpy(buf, (void *)addr, len);
    /* Order later reads after this one, which may be of a toggle bit. */
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
}

static inline void process_write(HcaIo *io, uint64_t addr, const void *buf,
                                 size_t len)
{
    memcpy((void *)addr, buf, len);
}

static inline void process_reg_write(HcaIo *io, uint64_t addr, uint64_t value)
{
    /* Write the WQE before its doorbell, and the register in one store. */
    __sync_synchronize();
    __atomic_store_n((uint64_t *)addr, value, __ATOMIC_RELAXED);
}

static const HcaIo process_io = {
    .read = process_read,
    .write = process_write,
    .reg_write = process_reg_write,
};

#endif
