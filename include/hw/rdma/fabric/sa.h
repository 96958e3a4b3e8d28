/*
 * The subnet administrator: records, groups, services and events
 *
 * The subnet manager tells the SA which ports exist, routes its groups, and
 * reads the records of nodes for it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_SA_H
#define HW_RDMA_FABRIC_SA_H

#include "hw/rdma/fabric/switch.h"
#include "hw/rdma/ib/agent/gsi.h"
#include "hw/rdma/ib/core/loop.h"
#include "hw/rdma/ib/agent/sa-mad.h"

/* The manager hands out the LIDs from 1 to one less than this. */
#define IB_SM_LIDS      1024

/* Group n has the nth multicast LID. */
#define IB_SA_GROUPS    (IB_SWITCH_FLOOD_LID - IB_LID_MULTICAST)
#define IB_SA_MEMBERS   8192
#define IB_SA_DELAYED   128
#define IB_SA_TABLES    8
#define IB_SA_SURVEYS   32
#define IB_SA_SERVICES  512
#define IB_SA_SUBSCRIPTIONS 256
#define IB_SA_REPORTS   512

/* The MTU and rate of a link, in the SA's codes */
typedef struct IbSaLink {
    uint8_t mtu;
    uint8_t rate;
} IbSaLink;

typedef struct IbSaPort {
    uint64_t guid;          /* 0 if the LID is not in the subnet */
    IbSaLink link;
    bool must_reregister;   /* the port still needs ClientReregister */
    bool unannounced;       /* trap 64 is due once the port is active */
    uint8_t missing_pkeys;  /* the last partitions, for which it has no room */
} IbSaPort;

typedef struct IbSaGroup {
    uint8_t record[IB_MC_SIZE];     /* all 0 if the MLID is free */
} IbSaGroup;

typedef struct IbSaMember {
    uint16_t group;
    uint16_t lid;
    uint8_t state;
    bool proxy;             /* another port made the first join */
} IbSaMember;

typedef struct IbSaService {
    uint8_t record[IB_SR_SIZE];
    uint16_t lid;           /* of the port that has set it */
    int64_t expiry;
} IbSaService;

typedef struct IbSaAddress {
    uint16_t lid;
    uint16_t pkey;
    uint32_t qp;
    uint8_t sl;
} IbSaAddress;

typedef struct IbSaSubscription {
    uint8_t record[IB_IR_SIZE];
    IbSaAddress to;
    bool trusted;
} IbSaSubscription;

/* A Report that has had no ReportResp */
typedef struct IbSaReport {
    uint8_t notice[IB_NOTICE_SIZE];
    IbSaAddress to;
    uint32_t tid;
    uint8_t sends;
    int64_t due;
} IbSaReport;

/* A GetTable response that is being sent in several RMPP segments */
typedef struct IbSaTable {
    uint32_t size;          /* 0 if the slot is free */
    uint8_t *records;
    IbGmp gmp;
    uint32_t acked, sent, window;
    uint8_t timeouts;
    int64_t deadline;
} IbSaTable;

/* Every port is a full member of each partition.  The default one is first. */
typedef struct IbPartitions {
    unsigned count;
    uint16_t pkeys[IB_PORT_PKEYS];
} IbPartitions;

#define IB_DEFAULT_PARTITION ((IbPartitions) { 1, { IB_PKEY_DEFAULT } })

typedef struct IbSa {
    IbPort *port;
    IbWork table_work;
    QEMUTimer *table_timer;
    IbWork report_work;
    QEMUTimer *report_timer;

    /* Group n is the IPoIB broadcast group of partition n. */
    IbPartitions partitions;

    IbSaPort ports[IB_SM_LIDS];
    IbSaLink trunk;         /* the least of the links between switches */

    uint32_t group_top;     /* all groups have a lower index */
    IbSaGroup groups[IB_SA_GROUPS];
    uint32_t member_count;
    IbSaMember members[IB_SA_MEMBERS];
    /* The blocks of the multicast table whose members have changed */
    uint32_t unrouted;

    uint32_t service_count;
    IbSaService services[IB_SA_SERVICES];
    uint32_t subscription_count;
    IbSaSubscription subscriptions[IB_SA_SUBSCRIPTIONS];
    uint32_t report_tid;
    uint32_t report_count;
    IbSaReport reports[IB_SA_REPORTS];

    /* Requests for records that the manager must read, oldest first */
    uint32_t survey_count;
    IbGmp surveys[IB_SA_SURVEYS];

    /* Responses to joins that wait for their routes, oldest first */
    uint32_t delayed_count;
    IbGmp delayed[IB_SA_DELAYED];

    IbSaTable tables[IB_SA_TABLES];
} IbSa;

void ib_sa_init(IbSa *sa, IbPort *port);
void ib_sa_destroy(IbSa *sa);

/* Read the P_Keys that follow the default one, as "0x8001:0x8002" or "". */
bool ib_partitions_parse(IbPartitions *partitions, const char *text,
                         Error **errp);

/* Call this before the manager's first sweep. */
void ib_sa_set_partitions(IbSa *sa, const IbPartitions *partitions);

/* Forget all ports, and all groups but IPoIB's broadcast groups. */
void ib_sa_reset(IbSa *sa);

/*
 * Serve a request.  The manager must then check sa->unrouted for routes to
 * write, sa->delayed for responses to send, and sa->surveys.
 */
void ib_sa_receive(IbSa *sa, IbGmp *gmp);

/* Forget a port, with its joins, services and subscriptions. */
void ib_sa_remove_port(IbSa *sa, uint16_t lid);

/* Tell the subscribers of a port that is active, unless they know it. */
void ib_sa_announce_port(IbSa *sa, uint16_t lid);

/* Report the Notice of a trap from @lid to the subscribers. */
void ib_sa_forward_trap(IbSa *sa, const uint8_t *data, uint16_t lid);

/* Lower @link to the limits in @port_info.  A 0 in @link means no limit. */
void ib_sa_limit_link(IbSaLink *link, const uint8_t *port_info);

extern const VMStateDescription vmstate_ib_sa;

#endif
