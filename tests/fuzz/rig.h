/*
 * eHCA fuzzers: a driver with some of every resource, and its ordinary steps
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FUZZ_RIG_H
#define FUZZ_RIG_H

#include "hca.h"
#include "machine.h"

#define RIG_QKEY    0x1234

/* An even QP is on port 1, and its peer is the next one, on port 2. */
enum {
    QP_UD = 0,
    QP_RC = 2,
    QP_UC = 4,
    QP_ON_SRQ = 6,
    QP_LONELY = 8,          /* RC with no peer, so that requests stay open */
    QP_SRQ = 10,
    QP_SPARE,
    RIG_QPS,
};

enum { MR_ODD, MR_PLAIN, MR_LOCAL, MR_READ_ONLY, MR_SPARE, RIG_MRS };

typedef struct Rig {
    Hca hca;
    HcaCq cqs[4];           /* the last is spare */
    HcaQp qps[RIG_QPS];
    HcaMr mrs[RIG_MRS];
    HcaMw window;
    /* If not 0, where the lonely QPs and the second UD QP send to */
    uint16_t far_lid;
} Rig;

extern Rig rig;

/* rig.c */
void rig_build(void);
/* Take QP @index from RESET to RTS. */
int rig_connect(unsigned index);
HcaAddress rig_peer(unsigned index);
/* The multicast group of IPoIB, to which the UD QPs are attached */
HcaAddress rig_group(void);

static inline unsigned rig_port(unsigned index)
{
    return 1 + index % 2;
}

/* start.c */
void starts_build(const Target *target);
/* Go from one start to another, or stay. */
void start_choose(unsigned choice);
/* Go back to the last that was chosen; ram_restore() must come first. */
void start_again(void);

/* traffic.c */
HcaQp *any_qp(Input *in);       /* QP1s too */
HcaCq *any_cq(Input *in);
HcaMr *any_mr(Input *in);
uint32_t any_rkey(Input *in, const HcaMr *mr);
uint32_t any_length(Input *in);
void step_send(Input *in);
void step_receive(Input *in);
void step_poll(Input *in);
void step_move(Input *in);
void step_join_partition(Input *in);
void step_flush(Input *in);
void step_events(Input *in);
void step_wait(Input *in);
/* One request of each kind on each QP */
void post_everything(void);

/* monitor.c */
IbDebug *any_node(Input *in);
void step_query_node(Input *in);
/* One of the words after "info ehca" or "info ipath", and a number */
void human_query(Input *in, const char *command, const char *const *words);
void step_query(Input *in);
void step_inject(Input *in);
void step_cable(Input *in);

/* fault.c: add a fault that is made up from a node's tables, or remove one */
void step_fault(Input *in);
char *any_fault(Input *in, const IbDebug *debug);

/* tools.c: switch on some of the timeline, reports and the log of occasions */
void tools_begin(Input *in);
void tools_end(void);

/* guest.c */
void step_call(Input *in);
void step_spoil(Input *in);
void step_modify(Input *in);
void step_scribble(Input *in);
void step_register(Input *in);
/* The library's calls that make and destroy resources */
void step_resource(Input *in);

#define TRAFFIC_AND(...) STEPS(step_send, step_send, step_receive, step_poll, \
                               step_move, step_wait, __VA_ARGS__)

#endif
