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
void step_wait(Input *in);
/* One request of each kind on each QP */
void post_everything(void);

/* monitor.c */
void step_query(Input *in);
void step_inject(Input *in);
void step_cable(Input *in);

/* guest.c: the library's calls that make and destroy resources */
void step_resource(Input *in);

#define TRAFFIC_AND(...) STEPS(step_send, step_send, step_receive, step_poll, \
                               step_move, step_wait, __VA_ARGS__)

#endif
