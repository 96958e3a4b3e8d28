/*
 * A client of the subnet administrator and the performance agents
 *
 * It writes MADs by their byte offsets, and takes no field from the model.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef TESTS_EHCA_UNIT_CLIENT_H
#define TESTS_EHCA_UNIT_CLIENT_H

#include "qemu/bswap.h"
#include "fixture.h"

#define SECOND      NANOSECONDS_PER_SECOND
#define NO_ANSWER   0x10000

enum { GET = 0x01, SET = 0x02, GET_TABLE = 0x12, DELETE = 0x15 };

/* The request being made; responses are in the adapter's payload. */
extern uint8_t request[IB_MAD_SIZE];

void begin_request(uint8_t class, uint8_t version, uint8_t method,
                   uint16_t attribute);
IbPacket request_packet(const TestAdapter *a, uint16_t lid, uint32_t qp);

/* Send, and run the loop; returns the status of the response, or NO_ANSWER. */
unsigned ask_with(TestAdapter *a, const IbPacket *pkt);
unsigned ask_sa(TestAdapter *a);

/* These start a request, and return the SA record in it. */
uint8_t *begin_sa(uint8_t method, uint16_t attribute, uint64_t mask);
/* Group 0 is IPoIB's broadcast group, and any other can be created. */
uint8_t *begin_member(const TestAdapter *a, uint8_t method, unsigned group,
                      uint8_t state);

static inline const uint8_t *sa_record(const TestAdapter *a)
{
    return a->payload + 56;
}

static inline void set_sm_key(uint64_t key)
{
    stq_be_p(request + 36, key);
}

/* Acknowledge an RMPP segment; returns the status of the last one that came. */
unsigned acknowledge_table(TestAdapter *a, uint32_t segment, uint32_t window);
/* Ask for a table and take all of it; returns the number of its records. */
unsigned read_table(TestAdapter *a, unsigned record_size);

/* As a full member; returns the MLID. */
uint16_t join_group(TestAdapter *a, unsigned group);

/* The set of the @count @adapters that get what @from sends to @mlid */
unsigned receivers(TestAdapter *from, uint16_t mlid, TestAdapter **adapters,
                   unsigned count);

#endif
