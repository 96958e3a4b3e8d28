/*
 * The subnet administrator's MADs, and what its files call in each other
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_SM_SA_INTERNAL_H
#define HW_RDMA_FABRIC_SM_SA_INTERNAL_H

#include "hw/rdma/fabric/sa.h"
#include "hw/rdma/ib/agent/sa-mad.h"

/* 4.096 us * 2^18, since a peer process may be held up for a second */
#define SA_PACKET_LIFE  18

/* In ClassPortInfo's CapabilityMask */
#define SA_CAP_UD_MULTICAST      (1 << 9)
#define SA_CAP_MULTIPATH         (1 << 10)
#define SA_CAP_CAPABILITY_MATCH  (1 << 13)

/* The SM_Key of a trusted client; OpenSM's default, which its tools send */
#define SA_KEY                   1

#define SA_TABLE_MAX_SIZE        (1 << 20)
#define SA_TABLE_MAX_TIMEOUTS    4
#define SA_REPORT_MAX_SENDS      4

#define SA_JOIN_STATES (IB_JOIN_ANY_FULL | IB_JOIN_NON_MEMBER | \
                        IB_JOIN_SEND_ONLY)
#define SA_BROADCAST_MTU         IB_MTU_2048
#define SA_BROADCAST_RATE        IB_RATE_10

/* Components of an MCMemberRecord */
#define SA_TO_JOIN   (IB_MC_HAS_MGID | IB_MC_HAS_PORT_GID | \
                      IB_MC_HAS_JOIN_STATE)
#define SA_TO_CREATE (IB_MC_HAS_QKEY | IB_MC_HAS_PKEY | IB_MC_HAS_SL | \
                      IB_MC_HAS_FLOW_LABEL | IB_MC_HAS_TRAFFIC_CLASS)

/* Bytes 2 and 3 of an MGID that the SA has made */
#define SA_MGID_SIGNATURE        0xa01b
#define SA_SCOPE_LINK_LOCAL      2

typedef struct SaQuery {
    IbSa *sa;
    const IbGmp *gmp;
    uint16_t lid;           /* the client's LID */
    uint64_t mask;
    bool is_table;          /* the method is GetTable or GetMulti */
    bool trusted;           /* the client may see keys and others' joins */
    uint8_t in[IB_SA_DATA_SIZE];
    unsigned size;          /* of a record; 0 if the attribute is unknown */
    GByteArray *out;        /* the records of the response */
    bool delay_response;    /* the response must wait for new routes */
} SaQuery;

/* Returns the status of the MAD, or SA_NO_RESPONSE. */
typedef unsigned SaHandler(SaQuery *query);

#define SA_NO_RESPONSE  0x10000

/*
 * The widths in bits of a record's components, in the order of both the record
 * and its mask.  A component whose width is negative is never compared.
 */
typedef const int16_t *SaLayout;
#define SA_LAYOUT(...)  ((const int16_t[]) { __VA_ARGS__, 0 })

/* A field of a record, and its bit in the component mask */
typedef struct SaComponent {
    uint64_t bit;
    IbField field;
} SaComponent;

/* An MTU, rate or lifetime: 2 bits of selector and then 6 of value */
typedef struct SaLimit {
    uint64_t selector_bit;  /* the value's mask bit is the next higher */
    IbField field;
    bool is_rate;
    uint8_t least, greatest;    /* the valid codes */
} SaLimit;

typedef struct SaLimits {
    SaLimit mtu, rate, lifetime;
} SaLimits;

/* The limits of the record whose names start with @R */
#define SA_LIMITS(R) {                                                         \
    { R##_HAS_MTU_SELECTOR, R##_MTU, false, IB_MTU_256, IB_MTU_4096 },         \
    { R##_HAS_RATE_SELECTOR, R##_RATE, true, IB_RATE_2_5, IB_RATE_600 },       \
    { R##_HAS_LIFETIME_SELECTOR, R##_LIFETIME, false, 0, IB_SA_VALUE(0xff) },  \
}

/* sa.c */
/* The caller frees query->out. */
void sa_query_init(SaQuery *query, IbSa *sa, const IbGmp *gmp);
void sa_respond(SaQuery *query, unsigned status);
bool sa_same_transaction(const IbGmp *a, const IbGmp *b);
bool sa_has_port(const IbSa *sa, unsigned lid);
/* The LID of the port that has @guid or @gid, or 0 */
uint16_t sa_find_guid(const IbSa *sa, uint64_t guid);
uint16_t sa_find_gid(const IbSa *sa, const uint8_t *gid);
void sa_write_gid(const IbSa *sa, uint16_t lid, uint8_t *gid);

/* sa-match.c */
/* Whether two records are equal in the components of @mask */
bool sa_matches(SaLayout layout, uint64_t mask, const uint8_t *a,
                const uint8_t *b);
/* The greatest MTU and rate at which a port reaches any switch */
uint8_t sa_mtu(const IbSa *sa, uint16_t lid);
uint8_t sa_rate(const IbSa *sa, uint16_t lid);
/* The slower of two rates, where 0 means no limit */
uint8_t sa_slower(uint8_t rate, uint8_t other);

uint8_t sa_limit_value(const uint8_t *record, const SaLimit *limit);
/* IB_SA_BEST, unless the mask has both the selector and the value */
unsigned sa_selector(const SaQuery *query, const SaLimit *limit);
/* Whether the MTU and the rate that the query selects by have valid codes */
bool sa_limits_valid(const SaQuery *query, const SaLimits *limits);
bool sa_admits(const SaQuery *query, const SaLimit *limit, uint8_t value);
/* Write the greatest value up to @most that the query admits, if any. */
bool sa_choose(const SaQuery *query, const SaLimit *limit, uint8_t most,
               uint8_t *record);
/*
 * Copy to @record each component that the query's mask selects.  @components
 * ends with a zeroed entry.
 */
void sa_copy(const SaQuery *query, const SaComponent *components,
             uint8_t *record);

/* sa-partition.c */
bool sa_has_partition(const IbPartitions *partitions, uint16_t pkey);
bool sa_port_has_partition(const IbSa *sa, uint16_t lid, uint16_t pkey);

/* sa-path.c */
extern const SaLimits sa_path_limits;

/*
 * Give @record, a path over @link, its lifetime.  Returns false if the path
 * does not match the query.
 */
typedef bool SaPathFinish(const SaQuery *query, IbSaLink link, uint8_t *record);

SaHandler sa_get_paths, sa_get_multipaths;
unsigned sa_list_paths(SaQuery *query, SaPathFinish *finish);

/* sa-group.c */
extern const SaLimits sa_group_limits;

/*
 * Check a join of @lid that would create a group, and write the group's P_Key,
 * MTU, rate and lifetime to @record.  Returns the status of the MAD.
 */
typedef unsigned SaGroupPlan(const SaQuery *query, uint16_t lid,
                             uint8_t *record);

bool sa_group_exists(const IbSa *sa, unsigned group);
/* The index of the group that has @mgid, or -1 */
int sa_group_find(const IbSa *sa, const uint8_t *mgid);
void sa_list_groups(SaQuery *query);
/* The member that has @lid in the group of the query's MGID, or NULL */
IbSaMember *sa_member_find(const SaQuery *query, uint16_t lid);
/* Add the query's JoinState for @lid, and respond with the membership. */
unsigned sa_member_join(SaQuery *query, uint16_t lid, SaGroupPlan *plan);
/* Remove the bits of @state.  This can end the group, and moves members. */
void sa_member_leave(IbSa *sa, IbSaMember *member, uint8_t state);
void sa_make_broadcast_groups(IbSa *sa);
void sa_leave_all(IbSa *sa, uint16_t lid);

/* sa-join.c */
SaHandler sa_get_groups, sa_join, sa_leave;

/* sa-service.c */
SaHandler sa_get_services, sa_set_service, sa_delete_service;
void sa_services_remove_port(IbSa *sa, uint16_t lid);

/* sa-event.c */
SaHandler sa_set_inform_info, sa_get_subscriptions;
void sa_events_init(IbSa *sa);
void sa_events_remove_port(IbSa *sa, uint16_t lid);
/* Report one of the traps 64 to 67, about a port's or a group's @gid. */
void sa_announce(IbSa *sa, unsigned trap, const uint8_t *gid);
void sa_report_answered(IbSa *sa, const IbGmp *gmp);
void sa_reports_schedule(IbSa *sa);

/* survey.c */
/* The size of the records that @gmp asks for, or 0 if no survey has them */
unsigned sa_surveyed_size(const IbGmp *gmp);
SaHandler sa_queue_survey;

/* sa-format1.c */
SaHandler sa_format1_get_class_port_info, sa_format1_get_paths,
          sa_format1_get_groups, sa_format1_join, sa_format1_leave;

/* sa-rmpp.c */
void sa_tables_init(IbSa *sa);
void sa_tables_clear(IbSa *sa);
void sa_tables_schedule(IbSa *sa);
uint32_t sa_table_segments(const IbSaTable *table);
/* Send @records with the headers of @gmp; false if all table slots are busy. */
bool sa_table_send(IbSa *sa, const IbGmp *gmp, const GByteArray *records);
void sa_table_control(IbSa *sa, const IbGmp *gmp);
/* Acknowledge a request that uses RMPP; false if it has several segments. */
bool sa_accept_segment(IbSa *sa, const IbGmp *gmp);

#endif
