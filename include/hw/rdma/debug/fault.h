/*
 * The fault engine: what a node is told to do wrong, and when
 *
 * A fault is written as PARAMETER=VALUE pairs.  One parameter names its kind.
 * Most kinds change something that happens anyway: their device describes each
 * occurrence as a context, and asks ib_fault_match() for the fault that fires.
 * The others are actions, which the engine takes at their time.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_DEBUG_FAULT_H
#define HW_RDMA_DEBUG_FAULT_H

#include "hw/rdma/debug/site.h"
#include "hw/rdma/ib/core/port.h"

#define IB_MAX_FAULTS       64
#define IB_FAULT_MAX_SPEC   255
#define IB_FAULT_MAX_VALUES 16

/* The value of "any", in a trigger or in the variant of a kind */
#define IB_FAULT_ANY        (-1)

typedef struct IbFault IbFault;

typedef struct IbName {
    int64_t value;
    const char *name;       /* NULL ends a list */
} IbName;

#define IB_NAMES(...) (const IbName[]) { __VA_ARGS__, { } }

typedef enum IbFaultSyntax {
    IB_FAULT_WORD,
    IB_FAULT_NUMBER,
    IB_FAULT_TIME,          /* in nanoseconds */
    IB_FAULT_FRACTION,      /* scaled by 2^32 */
    IB_FAULT_SITE,          /* in IbFault.at */
} IbFaultSyntax;

/* A parameter is known by its address, so several can have one name. */
typedef struct IbFaultParam {
    const char *name;
    IbFaultSyntax syntax;
    /* A fault with this parameter matches only contexts with its value. */
    bool selects;
    uint64_t min, max;

    const IbName *words;
    /* Optional: append the IbNames that are known only at run time. */
    void (*add_words)(GArray *words);
    /*
     * Optional: parse a value that is not one of the words.  Returns false
     * without setting @errp to have @text looked up among the words.
     */
    bool (*parse)(const char *text, int64_t *value, Error **errp);
    /* Optional, if the parameter names a kind: map a value to a variant. */
    int64_t (*variant)(int64_t value);
} IbFaultParam;

#define IB_FAULT_PARAMS(...) (const IbFaultParam *const[]) { __VA_ARGS__, NULL }

/* The parameters of a fault, or the context of an occurrence */
typedef struct IbFaultValues {
    unsigned count;
    const IbFaultParam *params[IB_FAULT_MAX_VALUES];
    int64_t values[IB_FAULT_MAX_VALUES];
    const IbSite *site;     /* of an occurrence, if it has one */
} IbFaultValues;

bool ib_fault_has(const IbFaultValues *values, const IbFaultParam *param);
int64_t ib_fault_get(const IbFaultValues *values, const IbFaultParam *param,
                     int64_t otherwise);
void ib_fault_put(IbFaultValues *values, const IbFaultParam *param,
                  int64_t value);

/* A table of kinds ends with an empty one.  The functions are optional. */
typedef struct IbFaultKind {
    const IbFaultParam *param;
    int64_t variant;        /* as a rule the parameter's value */
    /*
     * Its parameters, besides nth, count, probability and an action's triggers
     */
    const IbFaultParam *const *takes;
    bool any_port;          /* the fault's port need not exist */

    /* Returns why the fault's parameters do not go together, or NULL. */
    const char *(*conflict)(const IbFault *fault);
    /* Sets up what a fault of this kind needs, or refuses the fault */
    bool (*prepare)(Error **errp);
    /* Narrows the occurrences further than the selecting parameters do */
    bool (*applies)(const IbFault *fault, const IbFaultValues *context);
    /*
     * If set, the kind is an action.  Returns false if there is nothing to act
     * on yet.
     */
    bool (*act)(IbFault *fault, const IbFaultValues *context);
    /* Called after ib_fault_end_after(), or at the fault's removal */
    void (*end)(IbFault *fault);
    /* The node's packet_fault hook, while it has a fault of this kind */
    IbPacketFault (*at_egress)(IbPort *port, const IbPacket *pkt,
                               int64_t *delay);
} IbFaultKind;

struct IbFault {
    IbDebug *debug;
    uint32_t id;
    char spec[IB_FAULT_MAX_SPEC + 1];
    const IbFaultKind *kind;
    int64_t what;           /* the value of the parameter that names the kind */
    IbFaultValues params;
    IbSitePattern *at;      /* or NULL */

    uint64_t matches;
    uint64_t hits;
    QEMUTimer trigger;
    QEMUTimer end;
    uint8_t flapped_port;
};

typedef struct IbFaults {
    uint32_t last_id;
    uint32_t count;
    IbFault *list[IB_MAX_FAULTS];
} IbFaults;

/* Parameters that the kinds of any device may take */
extern const IbFaultParam ib_fault_at, ib_fault_delay, ib_fault_port,
                          ib_fault_qp;

/* The parameters and the applies() of every kind of packet fault */
extern const IbFaultParam ib_fault_opcode, ib_fault_traffic;
bool ib_packet_fault_applies(const IbFault *fault,
                             const IbFaultValues *context);
void ib_fault_describe_packet(IbFaultValues *context, const IbPacket *pkt);

/* Packet and link faults, which every node has */
extern const IbFaultKind ib_link_fault_kinds[];
/* allocations.c: for the nodes that have a driver in a Linux guest */
extern const IbFaultKind ib_alloc_fault_kinds[];
/* The user takes over a cable, so a flap of it must not plug it in later. */
void ib_faults_cancel_flap(IbDebug *debug, uint8_t port);

IbFault *ib_fault_add(IbDebug *debug, const char *spec, Error **errp);
/*
 * Add a fault as if it had been there since the machine's start.  That fails if
 * it would have fired by now, or if the log of occasions is off or full.
 */
IbFault *ib_fault_backdate(IbDebug *debug, const char *spec, Error **errp);
/* Faults separated by ';'.  On failure the node has no faults. */
bool ib_faults_add_all(IbDebug *debug, const char *specs, Error **errp);
/* NULL if the node has no such fault */
IbFault *ib_fault_find(const IbDebug *debug, uint32_t id);
/* A flap or a delay that is under way ends now. */
void ib_fault_remove(IbFault *fault);
void ib_faults_discard(IbDebug *debug);
/* For loading a snapshot: add a fault that has no ID yet and is not armed. */
IbFault *ib_fault_create(IbDebug *debug, const char *spec, Error **errp);

/*
 * Count an occurrence against the faults whose kind @param names, and return
 * the first that fires on it, or NULL.
 */
IbFault *ib_fault_match(IbDebug *debug, const IbFaultParam *param,
                        const IbFaultValues *context);
/* Take the actions that wait for the trigger that @context has. */
void ib_faults_trigger(IbDebug *debug, const IbFaultValues *context);

/* Whether a fault or the log of occasions needs the occurrences' sites */
bool ib_faults_want_sites(const IbDebug *debug);

/*
 * The calls of ib_fault_match(), or with the trigger of ib_faults_trigger(),
 * that have had one context
 */
typedef struct IbOccasion {
    const IbFaultParam *param;
    IbFaultValues context;  /* without its site */
    IbSite site;
    GArray *times;          /* of int64_t */
} IbOccasion;

typedef struct IbOccasions IbOccasions;

/* occasions.c */
void ib_occasions_start(IbDebug *debug);
void ib_occasions_free(IbOccasions *log);
/* Each IbOccasion, the oldest first; fails if the log is off or full. */
const GPtrArray *ib_occasions_list(const IbDebug *debug, Error **errp);
void ib_occasions_add(IbDebug *debug, const IbFaultParam *param,
                      const IbFaultValues *context);
/* The context, in the syntax of a fault; the caller frees it. */
char *ib_occasion_text(const IbOccasion *occasion);

/* For a kind's act(): call its end() after the fault's delay. */
void ib_fault_end_after(IbFault *fault, int64_t default_delay);
/* The port that an action names, else that of its context, else port 1 */
uint8_t ib_fault_port_of(const IbFault *fault, const IbFaultValues *context);
void ib_fault_add_word(GArray *words, int64_t value, const char *name);
void ib_fault_add_words(GArray *words, const IbName *names);
/* Parse a decimal or 0x number; a leading 0 does not make it octal. */
bool ib_fault_read_number(const char *text, uint64_t *value);

/*
 * @text for a message, with <U+00A0> in place of an invisible character and
 * <0xFF> in place of a byte that is not UTF-8.  The caller frees it.
 */
char *ib_fault_make_visible(const char *text);

#endif
