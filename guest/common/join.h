/*
 * The MAD with which a port joins a multicast group, or creates it
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef JOIN_H
#define JOIN_H

#include <stdint.h>

#include "byte-order.h"

#define MAD_SIZE 256
#define CLASS_SA 0x03
#define CLASS_SA_VERSION 2
#define METHOD_SET 0x02
#define METHOD_GET_RESPONSE 0x81
#define ATTRIBUTE_MC_MEMBER 0x38
#define DEFAULT_PKEY 0xffff
#define FULL_MEMBER 1
#define JOIN_RETRY_MS 1000

/* The destination of a datagram for a group */
#define MULTICAST_QPN 0xffffff

/* MGID, PortGID, Q_Key, MTU, TClass, P_Key, rate, SL, FlowLabel, JoinState */
#define CREATING_COMPONENTS 0x133f7

/* Every port can join a group with this MTU and rate, whoever creates it. */
#define EXACTLY 0x80
#define GROUP_MTU_2048 4
#define RATE_2_5_GBIT 2

/* An MCMemberRecord in its MAD, in the wire's byte order */
typedef struct Join {
    uint8_t base_version, class, class_version, method;
    uint16_t status;
    uint64_t tid;
    uint16_t attribute;
    uint8_t unused1[30];
    uint64_t components;

    uint8_t mgid[16], port_gid[16];
    uint32_t qkey;
    uint16_t mlid;
    uint8_t mtu, traffic_class;
    uint16_t pkey;
    uint8_t rate;
    uint8_t unused2[5];
    uint8_t scope_and_state;
    uint8_t unused3[151];
} Join;
_Static_assert(sizeof(Join) == MAD_SIZE, "a Join is one MAD");

/* The caller adds the two GIDs. */
static inline Join join_request(uint32_t qkey, uint64_t tid)
{
    return (Join) {
        .base_version = 1,
        .class = CLASS_SA,
        .class_version = CLASS_SA_VERSION,
        .method = METHOD_SET,
        .tid = be64(tid),
        .attribute = be16(ATTRIBUTE_MC_MEMBER),
        .components = be64(CREATING_COMPONENTS),
        .qkey = be32(qkey),
        .mtu = EXACTLY | GROUP_MTU_2048,
        .pkey = DEFAULT_PKEY,
        .rate = EXACTLY | RATE_2_5_GBIT,
        .scope_and_state = FULL_MEMBER,
    };
}

#endif
