/*
 * One sweep of the subnet manager: its map of the subnet, and its requests
 *
 * A sweep is a series of phases.  A phase queues requests, whose handlers may
 * queue more, and ends when none is left.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_SM_SWEEP_H
#define HW_RDMA_FABRIC_SM_SWEEP_H

#include "hw/rdma/fabric/sm.h"
#include "hw/rdma/ib/agent/agent.h"

/* After a failure the next sweep waits 1 s, then 2 s, and at most 64 s. */
#define SM_MAX_FAILURES         7

/*
 * A request is sent this often, 100 ms apart.  A slow sweep goes on, and
 * doubles the time with each further send: 25.8 s in all.
 */
#define SM_SENDS                4
#define SM_SLOW_SENDS           11
/* A client waits for a survey, which goes on for 3.4 s. */
#define SM_SURVEY_SENDS         8

typedef struct SmNode SmNode;
typedef struct SmPort SmPort;
typedef struct SmSurvey SmSurvey;

struct SmPort {
    SmNode *node;
    uint8_t number;
    SmPort *remote;
    SmPort *via;            /* the egress port of the last hop; NULL if local */
    bool silent;            /* the node behind this port has timed out */
    bool has_info;
    uint8_t info[IB_SMP_DATA_SIZE];
    uint64_t guid;          /* 0 unless it is an end port that was found */
    uint16_t lid;
};

struct SmNode {
    uint64_t guid;
    bool is_switch;
    uint8_t port_count;
    uint16_t partition_cap;
    bool has_switch_info;
    uint8_t switch_info[IB_SMP_DATA_SIZE];
    uint8_t linear[IB_SM_LIDS];
    SmPort ports[];         /* from port 0, whether there is one or not */
};

typedef struct SmRequest SmRequest;

/* Receives the attribute of a response that reported no error. */
typedef void SmHandler(IbSweep *sweep, const SmRequest *req,
                       const uint8_t *data);

struct SmRequest {
    SmPort *via;
    SmPort *port;           /* the request's target, for the handler */
    uint8_t method;
    uint16_t attribute;
    uint32_t modifier;
    uint8_t data[IB_SMP_DATA_SIZE];
    SmHandler *handler;
    bool zero_if_refused;   /* the handler then gets an attribute of zeros */
    unsigned record;        /* of a survey, for the handler */

    uint32_t tid;
    unsigned sends;
    int64_t deadline;
};

typedef void SmPhase(IbSweep *sweep);

struct IbSweep {
    IbSm *sm;
    SmPhase *const *phase;  /* the remaining phases; NULL to end early */
    GQueue unsent;
    GQueue unanswered;
    unsigned max_sends;
    bool incomplete;
    bool refused;           /* a node has answered, but not done as asked */
    bool probes_new_links;

    SmPort *other_master;   /* a master that is worse than this manager */
    bool must_poll;         /* the better manager is no neighbour */

    uint32_t blocks;        /* the multicast table blocks being written */
    unsigned joins;         /* the delayed responses that wait for them */
    bool routed;            /* no write of those blocks has failed */

    SmSurvey *survey;       /* the query that is being answered, or NULL */

    GPtrArray *nodes;       /* in the order of their discovery */
    GPtrArray *ports;       /* those whose PortInfo was read, likewise */
    SmPort *local;
    SmPort *by_lid[IB_SM_LIDS];
    uint16_t top_lid;
};

/* sm.c */
void sm_schedule_sweep(IbSm *sm);
void sm_schedule_slow_sweep(IbSm *sm);
void sm_stop(IbSm *sm);
/* Whether the administrator waits for routes or a survey */
bool sm_has_sa_work(const IbSm *sm);

/* request.c */
/*
 * Queue a Get for the node of @port, or a Set if @data is not NULL.  @handler
 * may be NULL.
 */
SmRequest *sm_request(IbSweep *sweep, SmPort *port, uint16_t attribute,
                      uint32_t modifier, const uint8_t *data,
                      SmHandler *handler);

void sm_cancel_requests(IbSweep *sweep);

/* Returns false if no request is left, or too many are unanswered. */
bool sm_send_next(IbSweep *sweep);
void sm_receive_response(IbSm *sm, const uint8_t *smp);
void sm_shorten_timeouts(IbSweep *sweep);
/* sm_expire_probes() ends those that no request has needed since this call. */
void sm_age_probes(IbSm *sm);
void sm_expire_probes(IbSm *sm);
void sm_stop_probes(IbSm *sm);
QEMUTimerCB sm_response_timeout, sm_probe_timeout;

/* discover.c */
/* Whether @guid is new to @recent, which then has it */
bool sm_recent_add(IbSmRecent *recent, uint64_t guid);

/* survey.c */
void sm_free_survey(SmSurvey *survey);

/* elect.c */
IbMadStatus sm_serve_info(const IbSmpRequest *req);
/* If @port has IsSM, read its SMInfo and compare priorities. */
void sm_query_manager(IbSweep *sweep, SmPort *port);

static inline unsigned sm_port_state(const SmPort *port)
{
    return port->has_info ? ib_get(port->info, IB_PI_STATE) : IB_PORT_DOWN;
}

/* Whether @port is active but its peer is silent, as a paused process is */
static inline bool sm_port_peer_is_paused(const SmPort *port)
{
    return port->silent && sm_port_state(port) == IB_PORT_ACTIVE;
}

SmPhase sm_discover, sm_discover_new, sm_check_links, sm_look_for_changes;
SmPhase sm_elect;
SmPhase sm_assign_lids, sm_set_pkeys, sm_arm_ports, sm_publish_ports;
SmPhase sm_activate_switches, sm_activate_adapters, sm_reregister;
SmPhase sm_announce_ports;
SmPhase sm_route;
SmPhase sm_route_all_groups, sm_route_changed_groups, sm_answer_joins;
SmPhase sm_begin_survey, sm_end_survey;

#endif
