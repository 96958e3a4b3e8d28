/*
 * The state of an adapter
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_STATE_H
#define HW_RDMA_EHCA_STATE_H

#include "exec/memory.h"
#include "hw/qdev-core.h"
#include "hw/rdma/ehca/hooks.h"
#include "hw/rdma/fabric/attach.h"
#include "qapi/qapi-types-ehca.h"

#define TYPE_EHCA "ehca"
DECLARE_INSTANCE_CHECKER(EhcaState, EHCA, TYPE_EHCA)

#define EHCA_MAX_ADAPTERS   16
#define EHCA_DEFAULT_MEMORY (512 * MiB)

typedef struct EhcaTable {
    EhcaResource **slots;
    uint32_t size;
    uint32_t count;
    /* slots are used round-robin, so that a stale number is noticed */
    uint32_t next;
} EhcaTable;

typedef struct EhcaPort {
    EhcaState *adapter;
    bool link_at_start;
    bool cable;
    bool shut_down;
    uint32_t special[2];    /* the numbers of AQP0 and AQP1, or 0 */
    /* delays the port-active event after H_DEFINE_AQP1 */
    QEMUTimer activation;
    bool announced;         /* the last port event said "active" */
    bool activated;         /* some event since H_DEFINE_AQP1 said so */
} EhcaPort;

/* The properties that saved state has only if they are not the defaults */
typedef struct EhcaSavedModes {
    bool latched;
    uint8_t width;
    uint8_t speed;
} EhcaSavedModes;

struct EhcaState {
    DeviceState parent_obj;

    EhcaModel model;
    uint64_t guid;
    uint8_t port_count;
    uint8_t compat;         /* the node's, except from a load to a reset */
    uint32_t max_pages;
    uint64_t max_memory;
    bool always_solicit;
    bool always_fence;
    EhcaTiming timing;
    EhcaEventMode events;
    char *width_name;
    char *speed_name;
    EhcaCheckMode check;
    char *record;
    uint64_t linux_modules;
    char *linux_symbols;
    IbAttachment attachment;

    unsigned index;
    uint64_t handle;
    EhcaGeneration generation;
    uint8_t width;          /* this and the next as in PortInfo */
    uint8_t speed;
    EhcaSavedModes saved;
    MemoryRegion registers;
    Notifier fdt_notifier;

    IbHca hca;
    EhcaPort ports[EHCA_MAX_PORTS];
    EhcaTable tables[EHCA_KINDS];
    uint32_t pages;         /* registered, in all */
    uint64_t reserved;      /* bytes of host memory, in all */
    uint32_t serial;        /* makes each handle and key a new one */
    bool failed;            /* by a fault, until the next reset */
    EhcaDebug *debug;
};

static inline EhcaState *ehca_of(const IbHca *hca)
{
    return container_of(hca, EhcaState, hca);
}

static inline EhcaQp *ehca_qp(IbQp *ib)
{
    return container_of(ib, EhcaQp, ib);
}

/* Give @s its index and handle; false if the machine has too many adapters. */
bool ehca_adapter_assign_index(EhcaState *s);
void ehca_adapter_add(EhcaState *s);

#endif
