/*
 * Read or clear the PortCounters of any port in the subnet
 *
 * The request goes to QP1.  An eHCA's driver redirects it to the QP of the
 * adapter's own agent.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "number.h"
#include "umad.h"

enum {
    PORT_COUNTERS = 0x12,

    /* Offsets in the payload: of the attribute, and of a redirect's fields */
    DATA = 40,
    REDIRECT_LID = DATA + 28,
    REDIRECT_QP = DATA + 33,
    REDIRECT_QKEY = DATA + 36,
};

static const struct {
    const char *name;
    unsigned offset, size;
} counters[] = {
    { "LinkDowned", 7, 1 },
    { "PortRcvErrors", 8, 2 },
    { "PortRcvSwitchRelayErrors", 12, 2 },
    { "PortXmitDiscards", 14, 2 },
    { "VL15Dropped", 22, 2 },
    { "PortXmitData", 24, 4 },
    { "PortRcvData", 28, 4 },
    { "PortXmitPkts", 32, 4 },
    { "PortRcvPkts", 36, 4 },
};

static uint32_t mad_field(const Message *message, unsigned offset,
                          unsigned size)
{
    uint32_t value = 0;

    while (size--) {
        value = value << 8 | message->data[offset++];
    }
    return value;
}

int main(int argc, char **argv)
{
    int clear = argc > 1 && !strcmp(argv[1], "-c");
    Message response;
    Message request = { {
        .base_version = UMAD_BASE_VERSION,
        .mgmt_class = UMAD_CLASS_PERF_MGMT,
        .class_version = 1,
        .method = clear ? UMAD_METHOD_SET : UMAD_METHOD_GET,
        .attr_id = htobe16(PORT_COUNTERS),
    } };
    uint16_t lid;
    Port port;

    if (argc != 4 + clear) {
        errx(2, "usage: port-counters [-c] FROM LID PORT, "
             "as in port-counters umad0 3 2");
    }
    argv += clear;
    lid = parse_number(argv[2], 1, 0xbfff);
    request.data[DATA + 1] = parse_number(argv[3], 0, 0xff);
    memset(request.data + DATA + 2, 0xff, 2);    /* select all counters */
    port = port_open(argv[1], UMAD_CLASS_PERF_MGMT, 0);

    port_send(&port, lid, 1, UMAD_QKEY, &request);
    port_receive(&port, lid, 1, &response);
    if (be16toh(response.mad_hdr.status) == UMAD_STATUS_REDIRECT) {
        uint32_t qp = mad_field(&response, REDIRECT_QP, 3);

        lid = mad_field(&response, REDIRECT_LID, 2);
        printf("RedirectLID %u\nRedirectQP %u\n", lid, qp);
        request.mad_hdr.tid = htobe64(1);
        port_send(&port, lid, qp, mad_field(&response, REDIRECT_QKEY, 4),
                  &request);
        port_receive(&port, lid, qp, &response);
    }
    if (response.mad_hdr.status) {
        errx(1, "LID %u answers with status 0x%x", lid,
             be16toh(response.mad_hdr.status));
    }
    for (size_t i = 0; i < sizeof(counters) / sizeof(*counters); i++) {
        printf("%s %u\n", counters[i].name,
               mad_field(&response, DATA + counters[i].offset,
                         counters[i].size));
    }
    return 0;
}
