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

#define SA_TABLE_MAX_SIZE        (IB_SM_LIDS * IB_PR_SIZE)
#define SA_TABLE_MAX_TIMEOUTS    4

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
    uint16_t lid;           /* the client's LID */
    uint64_t mask;
    bool is_table;          /* the method is GetTable */
    bool trusted;           /* the client may see other ports' joins */
    uint8_t in[IB_SA_DATA_SIZE];
    GByteArray *out;        /* the records of the response */
    bool delay_response;    /* the response must wait for new routes */
} SaQuery;

/* Returns the status of the MAD. */
typedef unsigned SaHandler(SaQuery *query);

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
/* The LID of the port that has @gid, or 0 */
uint16_t sa_find_gid(const IbSa *sa, const uint8_t *gid);
void sa_write_gid(const IbSa *sa, uint16_t lid, uint8_t *gid);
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

/* sa-path.c */
extern const SaLimits sa_path_limits;

/*
 * Give @record, a path over @link, its lifetime.  Returns false if the path
 * does not match the query.
 */
typedef bool SaPathFinish(const SaQuery *query, IbSaLink link, uint8_t *record);

SaHandler sa_get_paths;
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

#endif
