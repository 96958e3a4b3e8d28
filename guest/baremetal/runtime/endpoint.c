/*
 * Bare-metal runtime: QPs with their buffers, and the data to put in them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "adapter.h"
#include "pattern.h"

#define CQ_ENTRIES 32
#define CHUNK 1024

void open_endpoints(Hca *hca, Endpoint ends[2], HcaService service,
                    unsigned size)
{
    const HcaMrAttr out = { size, HCA_REMOTE_READ };
    const HcaMrAttr in = { size, HCA_LOCAL_WRITE | HCA_REMOTE_WRITE };

    for (Endpoint *end = ends; end < ends + 2; end++) {
        HcaQpAttr qp = { service, &end->send_cq, &end->recv_cq };

        end->port = end == ends ? 1 : hca->info.ports;
        check(hca_create_cq(hca, &end->send_cq, CQ_ENTRIES), "create a CQ");
        check(hca_create_cq(hca, &end->recv_cq, CQ_ENTRIES), "create a CQ");
        check(hca_create_qp(hca, &end->qp, &qp), "create a QP");
        check(hca_create_mr(hca, &end->out, &out), "register memory");
        check(hca_create_mr(hca, &end->in, &in), "register memory");
    }
}

void close_endpoints(Hca *hca, Endpoint ends[2])
{
    for (Endpoint *end = ends; end < ends + 2; end++) {
        check(hca_destroy_qp(hca, &end->qp), "free a QP");
        check(hca_destroy_cq(hca, &end->send_cq), "free a CQ");
        check(hca_destroy_cq(hca, &end->recv_cq), "free a CQ");
        check(hca_destroy_mr(hca, &end->out), "free a memory region");
        check(hca_destroy_mr(hca, &end->in), "free a memory region");
    }
}

static unsigned pattern_chunk_size(unsigned left)
{
    return left < CHUNK ? left : CHUNK;
}

void pattern_fill(const HcaMr *mr, unsigned offset, unsigned number,
                  unsigned length)
{
    uint8_t data[CHUNK] = { 0 };

    for (unsigned done = 0; done < length; done += CHUNK) {
        unsigned size = pattern_chunk_size(length - done);

        for (unsigned i = 0; i < size; i++) {
            data[i] = pattern_byte(number, done + i);
        }
        hca_mr_write(mr, offset + done, data, size);
    }
}

void pattern_verify(const HcaMr *mr, unsigned offset, const char *what,
                    unsigned number, unsigned length)
{
    uint8_t data[CHUNK];

    for (unsigned i = 0; i < length; i++) {
        if (i % CHUNK == 0) {
            hca_mr_read(mr, offset + i, data, pattern_chunk_size(length - i));
        }
        if (data[i % CHUNK] != pattern_byte(number, i)) {
            fail("byte %u of %s %u is 0x%02x, but 0x%02x was sent", i, what,
                 number, data[i % CHUNK], pattern_byte(number, i));
        }
    }
}
