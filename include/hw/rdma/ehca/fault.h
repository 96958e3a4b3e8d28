/*
 * Faults: what an adapter is told to do wrong, and when
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_EHCA_FAULT_H
#define HW_RDMA_EHCA_FAULT_H

#include "hw/rdma/ehca/resource.h"
#include "migration/vmstate.h"

#define EHCA_MAX_FAULTS     64
#define EHCA_MAX_SPEC       255

typedef struct EhcaState EhcaState;

typedef enum EhcaKey {
    /* A fault has exactly one of these, which is its kind. */
    FAULT_HCALL,
    FAULT_EVENT,
    FAULT_IRQ,
    FAULT_CQE,
    FAULT_PACKET,
    FAULT_LINK,
    FAULT_ADAPTER,
    /* What it does */
    FAULT_STATUS,
    FAULT_EFFECT,
    FAULT_SET,
    FAULT_VALUE,
    FAULT_DELAY,
    /* When an action is taken */
    FAULT_ON,
    FAULT_AFTER,
    FAULT_EVERY,
    /* What it applies to */
    FAULT_TYPE,
    FAULT_QP,
    FAULT_CQ,
    FAULT_EQ,
    FAULT_MR,
    FAULT_PORT,
    FAULT_QUEUE,
    FAULT_OPCODE,
    /* Which of those occurrences */
    FAULT_NTH,
    FAULT_COUNT,
    FAULT_PROBABILITY,
    FAULT_KEYS,
} EhcaKey;

/* The values of the keys that take a word.  FAULT_PACKET has IbPacketFault. */
enum { IRQ_LOST, IRQ_LATE, IRQ_SPURIOUS };
enum { CQE_ERROR, CQE_DUPLICATE, CQE_ALTER };
enum { LINK_DOWN, LINK_FLAP };
enum { QUEUE_SEND, QUEUE_RECEIVE };
#define FAULT_ANY_HCALL     (-1)
#define FAULT_TYPE_NEQ      EHCA_KINDS      /* the other types are kinds */
/* FAULT_SET of an hcall: a register's number, or this plus a block's offset */
#define FAULT_SET_BLOCK     0x10000
/* FAULT_SET of a CQE: the field's size times this, plus its offset */
#define FAULT_SET_SIZE      0x100
#define FAULT_CERTAIN       (1LL << 32)     /* a probability of 1 */

/* A specification, or the facts of an occurrence to hold it against */
typedef struct EhcaTerms {
    uint32_t given;
    int64_t value[FAULT_KEYS];
} EhcaTerms;

static inline bool ehca_has(const EhcaTerms *terms, EhcaKey key)
{
    return terms->given & BIT(key);
}

static inline int64_t ehca_get(const EhcaTerms *terms, EhcaKey key,
                               int64_t otherwise)
{
    return ehca_has(terms, key) ? terms->value[key] : otherwise;
}

static inline void ehca_put(EhcaTerms *terms, EhcaKey key, int64_t value)
{
    terms->given |= BIT(key);
    terms->value[key] = value;
}

typedef struct EhcaFault {
    EhcaState *adapter;
    uint32_t id;
    char spec[EHCA_MAX_SPEC + 1];
    EhcaKey kind;
    EhcaTerms terms;
    uint64_t matches;
    uint64_t hits;
    QEMUTimer trigger;
    QEMUTimer end;          /* of a flap, or of an interrupt's delay */
    uint8_t flapped_port;
} EhcaFault;

typedef struct EhcaFaults {
    char *at_start;         /* the property */
    uint32_t last_id;
    uint32_t count;
    EhcaFault *list[EHCA_MAX_FAULTS];
    Notifier exit;
} EhcaFaults;

typedef struct EhcaName {
    int64_t value;
    const char *name;       /* NULL ends a list */
} EhcaName;

/* fault-keys.c.  The platform names its calls and their statuses. */
void ehca_fault_vocabulary(const EhcaName *hcalls, const EhcaName *statuses);
/* Whether it does something of itself, and does not change something else */
bool ehca_fault_is_action(EhcaKey kind, const EhcaTerms *terms);

/* fault-spec.c */
bool ehca_fault_parse(const char *spec, EhcaKey *kind, EhcaTerms *terms,
                      Error **errp);

/* fault.c */
bool ehca_faults_init(EhcaState *s, Error **errp);
EhcaFault *ehca_fault_add(EhcaState *s, const char *spec, Error **errp);
void ehca_fault_remove(EhcaState *s, unsigned index);
void ehca_faults_discard(EhcaState *s);
void ehca_faults_watch_exit(EhcaState *s);
void ehca_describe_resource(EhcaTerms *facts, const EhcaResource *res);
/* The first fault of @kind that this occurrence sets off, or NULL */
EhcaFault *ehca_fault_strike(EhcaState *s, EhcaKey kind,
                             const EhcaTerms *facts);
/* Take the actions that wait for the hcall in @facts. */
void ehca_faults_before_hcall(EhcaState *s, const EhcaTerms *facts);
extern const VMStateInfo vmstate_info_ehca_faults;

/* fault-effects.c.  An action is false if there is nothing to act on yet. */
bool ehca_fault_act(EhcaFault *fault, const EhcaTerms *facts);
void ehca_fault_end(void *opaque);
bool ehca_fault_holds_irq(EhcaState *s, EhcaEq *eq);
void ehca_fault_request(EhcaQp *qp, IbWorkRequest *req);
/* How many times the entry is to be written */
unsigned ehca_fault_cqe(EhcaQp *qp, IbWrOpcode opcode, EhcaCqe *cqe);
IbPacketFault ehca_fault_packet(IbPort *port, const IbPacket *pkt,
                                int64_t *delay);

#endif
