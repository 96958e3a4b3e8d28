/*
 * The performance management agent: what its files share
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_AGENT_PMA_H
#define HW_RDMA_IB_AGENT_PMA_H

#include "hw/rdma/ib/agent/gsi.h"
#include "qemu/timer.h"

#define PMA_SAMPLE_COUNTERS 15

/* The first eight are in the order of PortCountersExtended. */
typedef enum PmaCounter {
    PMA_SENT_WORDS,
    PMA_RECEIVED_WORDS,
    PMA_SENT_PACKETS,
    PMA_RECEIVED_PACKETS,
    PMA_SENT_UNICAST,
    PMA_RECEIVED_UNICAST,
    PMA_SENT_MULTICAST,
    PMA_RECEIVED_MULTICAST,
    PMA_LINK_DOWNS,
    PMA_RECEIVE_ERRORS,
    PMA_RELAY_ERRORS,
    PMA_DISCARDS,
    PMA_SMP_OVERFLOWS,
    PMA_BARRED_OUTBOUND,
    PMA_BARRED_INBOUND,
    PMA_COUNTERS,
} PmaCounter;

typedef struct PmaSampler {
    IbNode *node;
    QEMUTimer timer;

    /* As in PortSamplesControl */
    uint8_t status;
    uint8_t port;
    uint32_t start;
    uint32_t interval;
    uint16_t tag;
    uint16_t selects[PMA_SAMPLE_COUNTERS];

    int64_t begin, end;
    /* The counters at the beginning, and once it is done their growth */
    uint64_t values[PMA_SAMPLE_COUNTERS];
} PmaSampler;

/* One for each port */
struct IbPma {
    /* What each counter stood at when it was cleared, for each attribute */
    uint64_t offsets[2][PMA_COUNTERS];
    PmaSampler sampler;     /* used on end ports */
};

#endif
