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

#define SA_TABLE_MAX_SIZE        (IB_SM_LIDS * IB_PR_SIZE)
#define SA_TABLE_MAX_TIMEOUTS    4

#define SA_JOIN_STATES (IB_JOIN_FULL | IB_JOIN_NON_MEMBER | IB_JOIN_SEND_ONLY)
#define SA_BROADCAST_GROUP       0

typedef struct SaQuery {
    IbSa *sa;
    uint16_t lid;           /* the client's LID */
    uint64_t mask;
    const uint8_t *in;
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
    /* The valid codes in ascending order, ending with 0 */
    const uint8_t *values;
} SaLimit;

/* sa.c */
extern const uint8_t sa_mtus[], sa_rates[], sa_lifetimes[];

/* The LID of the port that has @gid, or 0 */
uint16_t sa_find_gid(const IbSa *sa, const uint8_t *gid);
void sa_write_gid(const IbSa *sa, uint16_t lid, uint8_t *gid);
/* The greatest MTU and rate at which a port reaches any switch */
uint8_t sa_mtu(const IbSa *sa, uint16_t lid);
uint8_t sa_rate(const IbSa *sa, uint16_t lid);

/* Whether @a comes no later than @b in @values */
bool sa_at_most(const uint8_t *values, uint8_t a, uint8_t b);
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

/* sa-path.c */
SaHandler sa_get_paths;

/* sa-group.c */
SaHandler sa_get_groups, sa_join, sa_leave;
void sa_make_broadcast_group(IbSa *sa);
void sa_leave_all(IbSa *sa, uint16_t lid);
bool sa_group_exists(const IbSa *sa, unsigned group);

/* sa-rmpp.c */
void sa_tables_init(IbSa *sa);
void sa_tables_clear(IbSa *sa);
void sa_tables_schedule(IbSa *sa);
uint32_t sa_table_segments(const IbSaTable *table);
/* Send @records with the headers of @gmp; false if all table slots are busy. */
bool sa_table_send(IbSa *sa, const IbGmp *gmp, const GByteArray *records);
void sa_table_control(IbSa *sa, const IbGmp *gmp);

#endif
