/*
 * Loading format 1 of the saved state, which the first release wrote
 *
 * This file turns the bytes of format 1 into those of format 2, and the usual
 * descriptions then load and validate them.  Both layouts are fixed, so it uses
 * none of the model's types or constants.
 *
 * A section of format 1 holds one frame.  Numbers are big-endian, and the CRC
 * is zlib's crc32().
 *
 *   offset  size
 *   0       4     "IBST"
 *   4       4     the version, 1
 *   8       4     n, at most 3 GiB
 *   12      4     the CRC of the 12 bytes above
 *   16      n     the body
 *   16 + n  4     the CRC of the body
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include <zlib.h>
#include "qemu/bswap.h"
#include "qemu/error-report.h"
#include "qemu/units.h"
#include "io/channel-buffer.h"
#include "migration/qemu-file.h"
#include "format1.h"

#define MAX_BODY    (3 * GiB)
#define CHUNK       (64 * KiB)

/* QEMU peeks for a subsection after each struct, and fails at EOF. */
#define SUBSECTION  5
#define PADDING     (2 + UINT8_MAX)

/* The sizes of the runs of fields that are the same in both formats */
enum {
    PORT = 701, TRAPS = 5 * 79, TRAFFIC_TAIL = 6 * 8, COUNTERS_TAIL = 20 * 8,
    GMP = 310, QUEUED_GMP = 1 + GMP, QUEUED_SMP = 263, PMA = 418,
    MEMBER = 22, FAULT_TAIL = 37,
    QP_HEAD = 202, REPLY = 50, QP_TAIL = 4, WORK_REQUEST = 119, SGE = 16,
    EHCA_PROPERTIES = 29, EHCA_PORTS_TO_FAILED = 2 * 20 + 5,
    EHCA_QP = 65, EHCA_CQ = 30, EHCA_EQ = 22, EHCA_MW = 28, EHCA_MR = 40,
    EHCA_PAGE_LIST = 1,
    SWITCH_TABLES = 6 + 4096 + 1024 * 8,
    SM_TO_SA_COUNTS = 10 + 1024 * 8 + 1024 * 11 + 6, SA_GROUP = 56,
    SA_MEMBER = 5, REMOTE = 260, STATION = 72,
    ROCE_PROPERTIES = 14, ROCE_NEIGHBOURS = 8 + 256 * 39,
};

enum { OPCODES = 102, REPLIES = 2, FREED_RESOURCES = 256 };

typedef struct Converter {
    const uint8_t *at, *end;
    bool overrun;           /* from then on, every number reads as 0 */
    GString *out;
} Converter;

static const uint8_t *format1_take(Converter *c, uint64_t size)
{
    c->overrun |= size > c->end - c->at;
    if (c->overrun) {
        return NULL;
    }
    c->at += size;
    return c->at - size;
}

static uint64_t format1_read(Converter *c, unsigned size)
{
    const uint8_t *bytes = format1_take(c, size);

    return bytes ? ldn_be_p(bytes, size) : 0;
}

static void format1_append(Converter *c, const void *bytes, size_t size)
{
    if (bytes) {
        g_string_append_len(c->out, bytes, size);
    }
}

static void format1_write(Converter *c, unsigned size, uint64_t value)
{
    uint8_t bytes[8];

    stn_be_p(bytes, size, value);
    format1_append(c, bytes, size);
}

static void format1_copy(Converter *c, uint64_t size)
{
    format1_append(c, format1_take(c, size), size);
}

static void format1_copy_rest(Converter *c)
{
    format1_copy(c, c->end - c->at);
}

static uint64_t format1_copy_number(Converter *c, unsigned size)
{
    uint64_t value = format1_read(c, size);

    format1_write(c, size, value);
    return value;
}

/* A count of @size bytes, and that many elements of @element bytes */
static void format1_copy_array(Converter *c, unsigned size, unsigned element)
{
    format1_copy(c, format1_copy_number(c, size) * element);
}

static void format1_subsection(Converter *c, const char *name)
{
    format1_write(c, 1, SUBSECTION);
    format1_write(c, 1, strlen(name));
    format1_append(c, name, strlen(name));
    format1_write(c, 4, 0);
}

/* Write a list's marker: whether one of the @left elements follows. */
static bool format1_next(Converter *c, uint64_t *left)
{
    bool more = *left && !c->overrun;

    *left -= more;
    format1_write(c, 1, more);
    return more;
}

static void format1_traffic(Converter *c)
{
    const uint8_t *packets = format1_take(c, OPCODES * 8);
    const uint8_t *bytes = format1_take(c, OPCODES * 8);

    for (unsigned opcode = 0; bytes && opcode < OPCODES; opcode++) {
        format1_write(c, 1, true);
        format1_write(c, 1, opcode);
        format1_append(c, packets + 8 * opcode, 8);
        format1_append(c, bytes + 8 * opcode, 8);
    }
    format1_write(c, 1, false);
    format1_copy(c, TRAFFIC_TAIL);
}

/* Returns the number of ports.  Format 2 has the traps with the agents. */
static unsigned format1_node(Converter *c, bool has_port0)
{
    const uint8_t *traps[UINT8_MAX + 1], *gmps;
    unsigned ports, gmp_count;

    format1_copy(c, 8);
    ports = format1_copy_number(c, 1) + has_port0;
    for (unsigned i = 0; i < ports; i++) {
        format1_copy(c, PORT);
        traps[i] = format1_take(c, TRAPS);
        format1_subsection(c, "ib-port/counters");
        format1_traffic(c);
        format1_traffic(c);
        format1_copy(c, COUNTERS_TAIL);
    }

    gmp_count = format1_read(c, 1);
    gmps = format1_take(c, gmp_count * QUEUED_GMP);
    format1_subsection(c, "ib-node/agents");
    for (unsigned i = 0; i < ports; i++) {
        format1_copy(c, PMA);
        format1_subsection(c, "ib-agent-port/traps");
        format1_append(c, traps[i], TRAPS);
    }
    format1_subsection(c, "ib-agent/gmps");
    format1_write(c, 1, gmp_count);
    format1_append(c, gmps, gmp_count * QUEUED_GMP);
    format1_subsection(c, "ib-agent/smps");
    format1_copy_array(c, 1, QUEUED_SMP);
    return ports;
}

/* Format 1 has each of the two times for two ports, which need not exist. */
static void format1_egress(Converter *c, unsigned ports)
{
    uint64_t times[2][2];

    format1_subsection(c, "ib-node/seed");
    format1_copy(c, 8);
    format1_subsection(c, "ib-node/egress");
    format1_copy(c, 8);
    for (unsigned i = 0; i < 4; i++) {
        times[i % 2][i / 2] = format1_read(c, 8);
    }
    for (unsigned i = 0; i < MIN(ports, 2); i++) {
        format1_write(c, 8, times[i][0]);
        format1_write(c, 8, times[i][1]);
    }
    for (uint64_t left = format1_read(c, 4); format1_next(c, &left);) {
        format1_copy(c, 8 + 1);
        format1_copy_array(c, 2, 1);
    }
    format1_copy(c, 8);
}

static void format1_faults(Converter *c)
{
    format1_subsection(c, "ib-node/faults");
    format1_copy(c, 4);
    for (uint64_t left = format1_read(c, 4); format1_next(c, &left);) {
        unsigned length = format1_read(c, 1);

        format1_write(c, 2, length);
        format1_copy(c, length + FAULT_TAIL);
    }
}

static void format1_requests(Converter *c, uint64_t left)
{
    while (format1_next(c, &left)) {
        unsigned sges = format1_copy_number(c, 1);

        format1_copy(c, WORK_REQUEST + sges * SGE);
    }
}

static void format1_qp(Converter *c)
{
    const uint8_t *replies;

    format1_copy(c, QP_HEAD);
    replies = format1_take(c, REPLIES * REPLY);
    format1_copy(c, QP_TAIL);
    format1_subsection(c, "ib-qp/replies");
    format1_write(c, 1, REPLIES);
    /* Format 1 has a reply's two flags last. */
    for (unsigned i = 0; replies && i < REPLIES; i++, replies += REPLY) {
        format1_append(c, replies + REPLY - 2, 2);
        format1_append(c, replies, REPLY - 2);
    }
    format1_subsection(c, "ib-qp/requests");
    format1_requests(c, format1_read(c, 4));
    format1_requests(c, !!format1_read(c, 1));
}

static void format1_stack(Converter *c)
{
    format1_copy_array(c, 4, 8);
}

static void format1_table(Converter *c, unsigned size, unsigned page_lists,
                          bool has_qps)
{
    format1_copy(c, 4);
    for (uint64_t left = format1_read(c, 4); format1_next(c, &left);) {
        format1_copy(c, 8);
        format1_stack(c);
        if (has_qps) {
            format1_qp(c);
        }
        format1_copy(c, size);
        for (unsigned i = 0; i < page_lists; i++) {
            format1_copy(c, 4);
            format1_copy_array(c, 4, 8);
        }
    }
}

/* In format 1, the number 0 ends the list and 1 stands for the egress. */
static void format1_schedule(Converter *c)
{
    for (uint32_t number; (number = format1_read(c, 4));) {
        format1_write(c, 1, true);
        format1_write(c, 4, number == 1 ? 0 : number);
        format1_copy(c, 8);
    }
    format1_write(c, 1, false);
}

static void format1_freed(Converter *c)
{
    uint64_t left;

    format1_subsection(c, "ehca-checker/freed");
    left = MIN(format1_copy_number(c, 8), FREED_RESOURCES);
    while (format1_next(c, &left)) {
        format1_copy(c, 8 + 4);
        format1_write(c, 1, MIN(format1_read(c, 4), UINT8_MAX));
        format1_stack(c);
        format1_copy(c, 2 * 4);
        format1_stack(c);
    }
}

static void format1_ehca(Converter *c)
{
    const uint8_t *members, *ports;
    uint64_t member_count;

    format1_copy(c, 8);
    /* The models 0 and 1 have the device IDs 1 and 2. */
    format1_write(c, 2, MIN(format1_read(c, 4) + 1, UINT16_MAX));
    format1_copy(c, EHCA_PROPERTIES);
    format1_egress(c, format1_node(c, false));

    member_count = format1_read(c, 4);
    members = format1_take(c, member_count * MEMBER);
    ports = format1_take(c, EHCA_PORTS_TO_FAILED);
    format1_faults(c);
    format1_subsection(c, "ib-hca/multicast");
    format1_write(c, 4, member_count);
    format1_append(c, members, member_count * MEMBER);
    format1_append(c, ports, EHCA_PORTS_TO_FAILED);

    format1_table(c, EHCA_QP, 2, true);
    format1_table(c, EHCA_CQ, 1, false);
    format1_table(c, EHCA_EQ, 1, false);
    format1_table(c, EHCA_MW, 0, false);
    format1_table(c, EHCA_MR, 0, false);
    format1_table(c, EHCA_PAGE_LIST, 1, false);
    format1_schedule(c);
    format1_freed(c);
}

static void format1_manager(Converter *c)
{
    uint64_t size;

    format1_copy(c, SM_TO_SA_COUNTS);
    size = format1_copy_number(c, 4) * SA_GROUP;
    size += format1_copy_number(c, 4) * SA_MEMBER;
    size += format1_copy_number(c, 4) * GMP;
    format1_copy(c, size);
    format1_subsection(c, "ib-sa/responses");
    format1_copy_rest(c);
}

static void format1_switch(Converter *c)
{
    bool managed = format1_copy_number(c, 1);

    format1_node(c, true);
    format1_copy(c, SWITCH_TABLES);
    if (managed) {
        format1_manager(c);
    }
}

/* In format 1, a size of 0 ends each of the two lists of packets. */
static void format1_netdev(Converter *c)
{
    format1_copy(c, REMOTE);
    format1_subsection(c, "ib-remote/queues");
    for (unsigned list = 0; list < 2; list++) {
        for (unsigned size; (size = format1_read(c, 2));) {
            format1_write(c, 1, true);
            format1_write(c, 2, size);
            format1_copy(c, size);
        }
        format1_write(c, 1, false);
    }
}

static void format1_frames(Converter *c)
{
    for (uint64_t left = format1_read(c, 4); format1_next(c, &left);) {
        format1_copy_array(c, 2, 1);
    }
}

static void format1_gateway(Converter *c)
{
    format1_copy(c, 2);
    format1_node(c, false);
    for (unsigned side = 0; side < 2; side++) {
        format1_copy_array(c, 4, STATION);
        format1_frames(c);
    }
    format1_copy_rest(c);
}

static void format1_roce(Converter *c)
{
    format1_copy(c, ROCE_PROPERTIES);
    format1_node(c, false);
    for (unsigned side = 0; side < 2; side++) {
        format1_copy(c, ROCE_NEIGHBOURS);
        format1_frames(c);
    }
    format1_copy_rest(c);
}

/* NULL if @body is not as long as its contents say */
static GString *format1_convert(const char *section, const GByteArray *body)
{
    static const struct {
        const char *section;
        void (*convert)(Converter *c);
    } sections[] = {
        { "ehca", format1_ehca },
        { "ib-switch", format1_switch },
        { "ib-port-manager", format1_manager },
        { "ib-netdev", format1_netdev },
        { "ib-gateway", format1_gateway },
        { "ib-roce", format1_roce },
    };
    g_autoptr(GString) out = g_string_new(NULL);
    Converter c = { body->data, body->data + body->len, false, out };

    for (size_t i = 0; body->len && i < ARRAY_SIZE(sections); i++) {
        if (g_str_equal(section, sections[i].section)) {
            sections[i].convert(&c);
            return c.overrun || c.at != c.end ? NULL : g_steal_pointer(&out);
        }
    }
    return NULL;
}

/* Memory is taken only as bytes arrive. */
static bool format1_read_body(QEMUFile *f, GByteArray *body, uint32_t length)
{
    while (body->len < length) {
        size_t at = body->len, part = MIN(length - at, CHUNK);

        g_byte_array_set_size(body, at + part);
        if (qemu_get_buffer(f, body->data + at, part) != part) {
            return false;
        }
    }
    return true;
}

/* The section's contents in format 2, or NULL after a message */
static GString *format1_read_frame(QEMUFile *f, const char *section)
{
    g_autoptr(GByteArray) body = g_byte_array_new();
    const char *flaw = "is not as long as its frame";
    uint8_t header[16], crc[4];
    GString *converted = NULL;

    if (qemu_get_buffer(f, header, sizeof(header)) != sizeof(header)) {
        flaw = "is truncated";
    } else if (memcmp(header, "IBST", 4)) {
        flaw = "does not start with the magic number";
    } else if ((uint32_t)ldl_be_p(header + 12) != crc32_z(0, header, 12)) {
        flaw = "has a wrong checksum in its header";
    } else if (ldl_be_p(header + 4) != 1) {
        error_report("the saved state has format version %u, but its section "
                     "has version 1", ldl_be_p(header + 4));
        return NULL;
    } else if ((uint32_t)ldl_be_p(header + 8) > MAX_BODY) {
        flaw = "is too long";
    } else if (!format1_read_body(f, body, ldl_be_p(header + 8)) ||
               qemu_get_buffer(f, crc, sizeof(crc)) != sizeof(crc)) {
        flaw = "is truncated";
    } else if ((uint32_t)ldl_be_p(crc) != crc32_z(0, body->data, body->len)) {
        flaw = "has a wrong checksum";
    } else {
        converted = format1_convert(section, body);
    }
    if (!converted) {
        error_report("the saved state %s", flaw);
    }
    return converted;
}

int ib_format1_load(QEMUFile *f, const VMStateDescription *body, void *opaque)
{
    static const char padding[PADDING];
    GString *converted = format1_read_frame(f, body->name);
    g_autoptr(QIOChannelBuffer) buffer = qio_channel_buffer_new(0);
    g_autoptr(QEMUFile) input = qemu_file_new_input(QIO_CHANNEL(buffer));
    uint8_t rest[PADDING + 1];

    if (!converted) {
        return -EINVAL;
    }
    g_string_append_len(converted, padding, PADDING);
    buffer->capacity = buffer->usage = converted->len;
    buffer->data = (uint8_t *)g_string_free(converted, false);
    if (vmstate_load_state(input, body, opaque, 2)) {
        return -EINVAL;
    }
    if (qemu_get_buffer(input, rest, sizeof(rest)) != PADDING) {
        error_report("the saved state is not as long as its frame");
        return -EINVAL;
    }
    return 0;
}
