/*
 * eHCA qtests: queue pairs that are ready for traffic
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef ENDPOINT_H
#define ENDPOINT_H

#include "fixture.h"

#define TEST_QKEY 0x1234abcd
#define ENDPOINT_BUFFER (16 * KiB)
#define ALL_RIGHTS (HCA_LOCAL_WRITE | HCA_REMOTE_WRITE | HCA_REMOTE_READ | \
                    HCA_REMOTE_ATOMIC | HCA_MW_BIND)

/* A QP with two CQs of one page and a buffer for each direction. */
typedef struct Endpoint {
    Hca *hca;
    unsigned port;
    HcaCq send_cq, recv_cq;
    HcaQp qp;
    HcaMr out;                  /* filled by fill_pattern(); read-only */
    HcaMr in;                   /* with ALL_RIGHTS */
} Endpoint;

/* Create an endpoint whose QP is in RESET.  The CQs in @attr are ignored. */
void create_endpoint(Hca *hca, Endpoint *end, unsigned port, HcaQpAttr attr);

/* Give @end new "in" and "out" buffers of @size bytes each. */
void set_buffers(Endpoint *end, uint64_t size);

/* Create a UD endpoint in RTS.  @attr, which may be NULL, gives the sizes. */
void open_endpoint(Hca *hca, Endpoint *end, unsigned port,
                   const HcaQpAttr *attr);
void close_endpoint(Endpoint *end);

/* Open two UD endpoints, @a on the first port and @b on the last. */
void open_pair(Fixture *f, Endpoint *a, Endpoint *b);

HcaAddress address_of(const Endpoint *end);

/* Post a receive with room for @length bytes after the GRH. */
void post_recv(Endpoint *end, uint64_t id, uint32_t length);

/* Post a signalled send of the first @length bytes of the pattern. */
void post_send(Endpoint *from, const Endpoint *to, uint64_t id,
               uint32_t length);

/* A signalled send of one SGE, to adjust and give to hca_post_send(). */
HcaSend datagram(HcaAddress to, uint64_t id, const HcaSge *sge);

/* Wait for a completion, and check that it has this @id and @status. */
HcaCompletion expect_wc(HcaCq *cq, uint64_t id, uint32_t status);

/* Check that @cq is empty: now, or (assert_no_wc()) after settle(). */
void assert_no_wc_yet(HcaCq *cq);
void assert_no_wc(Fixture *f, HcaCq *cq);

/* Send one datagram, and check both completions and the data. */
void transfer(Endpoint *from, Endpoint *to, uint64_t id, uint32_t length);

/* Post @wr and check that it completes, but that @to receives nothing. */
void assert_dropped(Fixture *f, Endpoint *from, Endpoint *to,
                    const HcaSend *wr);

/* The pattern has no zero byte, and does not repeat with the page size. */
#define PATTERN_PERIOD 251
void fill_pattern(const HcaMr *mr);

/* Check that @mr, at @offset, has the pattern from its byte @from on. */
void assert_pattern(const HcaMr *mr, uint64_t offset, uint64_t from,
                    uint32_t length);
void assert_zero(const HcaMr *mr, uint64_t offset, uint32_t length);

/* Check that exactly @length bytes of the pattern came, and clear them. */
void assert_received(const Endpoint *end, uint32_t length);

/* Check that nothing was written to the unused pages between @pages. */
void assert_gaps_untouched(const HcaPages *pages);

#endif
