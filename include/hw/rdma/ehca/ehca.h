/*
 * IBM eHCA InfiniBand adapter
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_EHCA_H
#define HW_RDMA_EHCA_EHCA_H

#include "exec/memory.h"
#include "hw/qdev-core.h"
#include "hw/rdma/ehca/check.h"
#include "hw/rdma/ehca/fault.h"
#include "hw/rdma/ehca/resource.h"
#include "hw/rdma/fabric/attach.h"
#include "qapi/qapi-types-ehca.h"
#include "qemu/units.h"

#define TYPE_EHCA "ehca"
OBJECT_DECLARE_SIMPLE_TYPE(EhcaState, EHCA)

#define EHCA_MAX_ADAPTERS   16
#define EHCA_DEFAULT_MEMORY (512 * MiB)
#define EHCA_VENDOR_ID      0x000255    /* an OUI of IBM's */

typedef struct EhcaGeneration {
    uint32_t hw_version;
    uint16_t device_id;
    IbMtu mtu;
    uint8_t width;
    uint8_t speed;
    uint8_t max_page_code;
    bool srq;
    bool small_queues;
    bool parallel_hcalls;
} EhcaGeneration;

typedef struct EhcaPort {
    EhcaState *adapter;
    bool link_at_start;
    bool cable;
    bool shut_down;
    uint32_t special[2];    /* the numbers of AQP0 and AQP1, or 0 */
    QEMUTimer activation;   /* pending from H_DEFINE_AQP1 on */
    bool announced;         /* the guest was last told that it is active */
    bool activated;         /* it has been told so since H_DEFINE_AQP1 */
} EhcaPort;

struct EhcaState {
    DeviceState parent_obj;

    EhcaModel model;
    uint64_t guid;
    uint8_t port_count;
    uint32_t max_pages;
    uint64_t max_memory;
    bool always_solicit;
    bool always_fence;
    EhcaTiming timing;
    char *record;
    IbAttachment attachment;

    unsigned index;
    const EhcaGeneration *generation;
    MemoryRegion registers;
    Notifier fdt_notifier;

    IbHca hca;
    EhcaPort ports[EHCA_MAX_PORTS];
    EhcaTable tables[EHCA_KINDS];
    uint32_t pages;         /* registered, in all */
    uint64_t reserved;      /* bytes of host memory, in all */
    uint32_t serial;        /* makes each handle and key a new one */
    bool failed;            /* by a fault, until the next reset */
    EhcaFaults faults;
    EhcaChecker checker;
};

/* device.c */
EhcaState *ehca_adapter(unsigned index);    /* NULL past the last */
/* Its ID or else its QOM path; the caller frees it. */
char *ehca_adapter_name(EhcaState *s);
uint64_t ehca_adapter_handle(const EhcaState *s);
/* It writes no guest memory and leaves the subnet alone. */
void ehca_reset(EhcaState *s);

/* dma.c: each of these fails unless all the bytes are in RAM */
bool ehca_dma_valid(uint64_t address, uint64_t length);
bool ehca_dma_read(uint64_t address, void *data, size_t length);
bool ehca_dma_write(uint64_t address, const void *data, size_t length);
bool ehca_dma_store(uint64_t address, uint64_t value);  /* in one store */
void *ehca_dma_borrow(uint64_t address, size_t length);
/* A hint to the host's cache: a full packet will soon be moved here. */
void ehca_dma_prefetch(uint64_t address);
/* At a virtual address of @cs; on failure, a first part may have been read. */
bool ehca_dma_peek(CPUState *cs, uint64_t va, void *data, size_t length);

/* table.c */
const char *ehca_kind_name(EhcaKind kind);
uint32_t ehca_kind_capacity(EhcaKind kind);
size_t ehca_kind_size(EhcaKind kind);
void ehca_tables_init(EhcaState *s);
void ehca_tables_empty(EhcaState *s);
void ehca_tables_destroy(EhcaState *s);
bool ehca_table_full(const EhcaState *s, EhcaKind kind);
/* A zeroed resource in a table that is not full */
void *ehca_resource_new(EhcaState *s, EhcaKind kind);
/* The same for a load; NULL if the handle cannot be a free slot's */
void *ehca_resource_restore(EhcaState *s, EhcaKind kind, uint64_t handle);
/* Release what it holds, and free it.  Nothing may refer to it. */
void ehca_resource_free(EhcaState *s, EhcaResource *res);
EhcaResource *ehca_find_handle(const EhcaState *s, uint64_t handle);
void *ehca_find_from(const EhcaState *s, EhcaKind kind, uint32_t number);
void *ehca_find_next(const EhcaState *s, EhcaKind kind, const void *after);
/* Count and uncount a reference; ehca_use() is false if there is none such. */
bool ehca_use(EhcaState *s, EhcaKind kind, uint32_t number);
void ehca_unuse(EhcaState *s, EhcaKind kind, uint32_t number);

/* Below 8 are QP0, QP1 and the agents' QPs. */
static inline uint32_t ehca_first_number(EhcaKind kind)
{
    return kind == EHCA_QP ? 8 : 1;
}

static inline void *ehca_find(const EhcaState *s, EhcaKind kind,
                              uint64_t number)
{
    uint64_t slot = number - ehca_first_number(kind);

    return slot < s->tables[kind].size ? s->tables[kind].slots[slot] : NULL;
}

#define EHCA_FOREACH(var, s, kind)                  \
    for (var = ehca_find_next(s, kind, NULL); var;  \
         var = ehca_find_next(s, kind, var))

/* At most @count, which it counts down, from number @first on */
#define EHCA_FOR_SOME(var, s, kind, first, count)               \
    for (var = ehca_find_from(s, kind, first); var && count--;  \
         var = ehca_find_next(s, kind, var))

/* quota.c: false if max-memory has no room; @res is then to be freed. */
bool ehca_reserve(EhcaState *s, EhcaResource *res);
bool ehca_reserve_all(EhcaState *s);    /* after a load */

/* pages.c */
static inline bool ehca_pages_complete(const EhcaPages *pages)
{
    return pages->count == pages->needed;
}

/* @past_head is at most the number of slots. */
static inline uint32_t ehca_ring_slot(const EhcaRing *ring, uint32_t past_head)
{
    uint32_t slot = ring->head + past_head;

    return slot < ring->slots ? slot : slot - ring->slots;
}

/* The ring has all its pages. */
static inline uint64_t ehca_ring_address(const EhcaRing *ring,
                                         uint32_t past_head)
{
    uint32_t offset = ehca_ring_slot(ring, past_head) * ring->entry_size;

    return ring->pages.address[offset / EHCA_PAGE_SIZE] +
           offset % EHCA_PAGE_SIZE;
}

/* False if the quota has no room; @count is at most what is still needed. */
bool ehca_pages_add(EhcaState *s, EhcaPages *pages, const uint64_t *address,
                    uint32_t count);
void ehca_pages_release(EhcaState *s, EhcaPages *pages);
void ehca_ring_release(EhcaState *s, EhcaRing *ring);
uint32_t ehca_ring_bytes(const EhcaRing *ring);
/* @bytes is a small queue's size, or is rounded up to whole pages. */
void ehca_ring_init(EhcaRing *ring, uint32_t entry_size, uint32_t bytes,
                    bool small);
void ehca_ring_advance(EhcaRing *ring, uint32_t count);

/* eq.c */
typedef enum EhcaSubject {
    EHCA_SUBJECT_ADAPTER,
    EHCA_SUBJECT_PORT,
    EHCA_SUBJECT_CQ,
    EHCA_SUBJECT_QP,
} EhcaSubject;

/* NULL if the machine has no interrupt source left */
EhcaEq *ehca_eq_new(EhcaState *s, bool notification, uint32_t entries);
void ehca_eq_release(EhcaState *s, EhcaResource *res);
/* EHCA_EVENT__MAX if the entry holds none */
EhcaEvent ehca_event_of(uint64_t eqe);
EhcaSubject ehca_event_subject(EhcaEvent event);
void ehca_cq_event(EhcaState *s, const EhcaCq *cq, EhcaEvent event);
void ehca_qp_event(EhcaState *s, const EhcaQp *qp, EhcaEvent event);
/* Of the adapter (port 0) or a port; false if the guest has no queue for it */
bool ehca_adapter_event(EhcaState *s, uint8_t port, EhcaEvent event);

/* cq.c */
EhcaCq *ehca_cq_new(EhcaState *s, EhcaEq *eq, uint32_t token, uint32_t entries);
void ehca_cq_release(EhcaState *s, EhcaResource *res);
/* False if the CQ cannot take it */
bool ehca_cq_post(EhcaState *s, EhcaCq *cq, EhcaCqe *cqe);
void ehca_cq_notify(EhcaState *s, EhcaCq *cq, bool solicited);
/* Raise an event without its cause; an error also fails the CQ. */
void ehca_cq_inject(EhcaState *s, EhcaCq *cq, EhcaEvent event);
void ehca_cq_credit(EhcaState *s, EhcaCq *cq, uint32_t count);
void ehca_cq_clear_pending(EhcaState *s, EhcaCq *cq);

/* qp.c */
static inline EhcaQp *ehca_qp(IbQp *ib)
{
    return container_of(ib, EhcaQp, ib);
}

static inline EhcaState *ehca_of(IbHca *hca)
{
    return container_of(hca, EhcaState, hca);
}

static inline bool ehca_qp_is_srq(const EhcaQp *qp)
{
    return !qp->sq.ring.slots;
}

static inline bool ehca_qp_complete(const EhcaQp *qp)
{
    return ehca_pages_complete(&qp->sq.ring.pages) &&
           ehca_pages_complete(&qp->rq.ring.pages);
}

/* The slots that the guest is told of: an SRQ has as many again in reserve */
uint32_t ehca_wq_depth(const EhcaQp *qp, const EhcaWq *wq);
uint32_t ehca_wq_sges(const EhcaWq *wq);
/* The QP itself, or the SRQ that it is attached to */
EhcaQp *ehca_receive_queue(EhcaQp *qp);
/* Of @plan, only what the guest chooses at allocation is set. */
EhcaQp *ehca_qp_new(EhcaState *s, IbService service, const EhcaQp *plan);
/* Count its references, or return false if one leads nowhere. */
bool ehca_qp_link(EhcaState *s, EhcaQp *qp);
void ehca_qp_release(EhcaState *s, EhcaResource *res);
void ehca_qp_modify(EhcaQp *qp, const IbQpAttr *attr);
void ehca_qp_doorbell(EhcaState *s, EhcaQp *qp, EhcaWq *wq, uint16_t count);
/* Raise an event without its cause; an error also fails the QP. */
void ehca_qp_inject(EhcaState *s, EhcaQp *qp, EhcaEvent event);
extern const IbHcaOps ehca_hca_ops;

/* wqe.c */
const char *ehca_optype_name(uint8_t optype);
const char *ehca_status_name(uint32_t status);
/* A copy of a WQE.  If it is malformed, *@flaw says how. */
IbWorkRequest *ehca_read_wqe(const EhcaQp *qp, const EhcaWq *wq,
                             uint32_t past_head, const char **flaw);
IbWorkRequest *ehca_take_send(IbQp *ib);
IbWorkRequest *ehca_take_receive(IbQp *ib);
void ehca_complete(IbQp *ib, const IbCompletion *done);

/* mr.c */
static inline EhcaPageList *ehca_mr_page_list(const EhcaState *s,
                                              const EhcaMr *mr)
{
    return ehca_find(s, EHCA_PAGE_LIST, mr->map);
}

uint64_t ehca_pages_spanned(uint64_t start, uint64_t length, uint8_t page_code);
/* It shares the pages of @parent, if that is given. */
EhcaMr *ehca_mr_new(EhcaState *s, const EhcaMr *parent, uint64_t start,
                    uint64_t length, uint32_t access, uint32_t pd);
/* New keys, and no pages yet.  @mr shares its pages with no other. */
void ehca_mr_renew(EhcaState *s, EhcaMr *mr, uint64_t start, uint64_t length,
                   uint32_t access, uint32_t pd);
EhcaMw *ehca_mw_new(EhcaState *s, uint32_t pd);
void ehca_mr_release(EhcaState *s, EhcaResource *res);
void ehca_mw_release(EhcaState *s, EhcaResource *res);
void ehca_page_list_release(EhcaState *s, EhcaResource *res);

/* keys.c */
typedef enum EhcaKeyRole {
    EHCA_KEY_LOCAL = 1,
    EHCA_KEY_REMOTE,
    EHCA_KEY_WINDOW,
} EhcaKeyRole;

uint32_t ehca_key_new(EhcaState *s, const EhcaResource *res, EhcaKeyRole role);
bool ehca_mr_contains(const EhcaMr *mr, uint64_t va, uint64_t length);
bool ehca_key_bind(IbQp *ib, const IbWorkRequest *req);
bool ehca_key_check(IbQp *ib, const IbSge *sge, IbAccess access);
bool ehca_key_map(IbQp *ib, const IbSge *sge, IbAccess access,
                  struct iovec *piece);
bool ehca_key_write(IbQp *ib, const IbSge *sge, IbAccess access,
                    const void *data);

/* port.c; @number counts from 1 and is valid */
void ehca_ports_init(EhcaState *s);
void ehca_ports_reset(EhcaState *s);
IbPortState ehca_port_state(EhcaState *s, uint8_t number);
void ehca_port_set_cable(EhcaState *s, uint8_t number, bool in);
void ehca_port_shut_down(EhcaState *s, uint8_t number);
void ehca_port_set_capabilities(EhcaState *s, uint8_t number, uint32_t mask);
void ehca_port_define(EhcaState *s, uint8_t number, unsigned special,
                      EhcaQp *qp);
/* 0 or 1 if @qp is a port's AQP0 or AQP1, else -1 */
int ehca_qp_special(const EhcaState *s, const EhcaQp *qp);
void ehca_ports_forget_qp(EhcaState *s, const EhcaQp *qp);
void ehca_ports_hold_activation(EhcaState *s);
void ehca_port_changed(IbHca *hca, IbPort *port, unsigned changes);

/* registers.c */
void ehca_registers_init(EhcaState *s);
uint64_t ehca_register_page(const EhcaState *s, const EhcaResource *res);

/* spapr.c: the platform */
bool ehca_platform_check(Error **errp);
void ehca_platform_add(EhcaState *s);
bool ehca_irq_alloc(uint32_t *irq);
bool ehca_irq_is_allocated(uint32_t irq);
void ehca_irq_free(uint32_t irq);
void ehca_irq_pulse(uint32_t irq);
/* Of the CPU that is in the adapter now; empty if none is */
void ehca_guest_stack(EhcaState *s, EhcaStack *stack);

/* yield.c: call it after a guest has made the loop run */
void ehca_throttle_vcpu(void);

/* linux-modules.c */
void ehca_watch_modules(EhcaState *s, CPUState *cs);

/* qmp.c: the adapter that a command names, or the only one */
EhcaState *ehca_qmp_adapter(const char *name, Error **errp);

/* qmp-inspect.c: NULL if there is no such ring or connection */
EhcaRingInfo *ehca_describe_ring(const EhcaRing *ring);
EhcaConnectionInfo *ehca_describe_connection(const EhcaQp *qp);

/* recorder.c: each operation on an adapter lies between a begin and an end */
extern bool ehca_recording;
bool ehca_recorder_open(const char *path, Error **errp);
void ehca_recorder_begin(void);
/* With the operation as a qtest command, and its answer if it has one */
void ehca_recorder_end(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* It takes @arguments over. */
void ehca_recorder_end_qmp(EhcaState *s, const char *command, QDict *arguments);
void ehca_recorder_dma(uint64_t address, const void *bytes, size_t length,
                       bool is_write);
void ehca_recorder_reset(void);

/* table-vmstate.c: for a field that is the whole EhcaState */
extern const VMStateInfo vmstate_info_ehca_tables;

/* load-check.c: NULL, or the name of something that cannot be right */
const char *ehca_check_load(EhcaState *s);

/* vmstate.c */
extern const VMStateDescription vmstate_ehca;

#endif
