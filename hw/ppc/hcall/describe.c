/*
 * The arguments and results of each eHCA call, by name, for the timeline
 *
 * The comment above a call's handler has its registers.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "hcall.h"
#include "qemu/sockets.h"
#include "qobject/json-writer.h"

typedef enum HcallPlace {
    HCALL_IN,
    HCALL_OUT,
    HCALL_BLOCK,            /* the control block that the call has filled */
} HcallPlace;

typedef enum HcallFormat {
    HCALL_NUMBER,           /* or its word, if the field has one for it */
    HCALL_HEX,
    HCALL_FLAG,
    HCALL_HANDLE,
    HCALL_ACCESS,           /* a region's access word */
} HcallFormat;

typedef struct HcallWord {
    uint64_t value;
    const char *name;
} HcallWord;

typedef struct HcallBits {
    HcallPlace place;
    unsigned at;            /* a register, or an offset in the block */
    unsigned shift, length;
} HcallBits;

typedef struct HcallField {
    const char *name;
    HcallBits bits;
    HcallFormat format;
    const HcallWord *words;
} HcallField;

#define IN(reg)             { HCALL_IN, reg, 0, 64 }
#define OUT(reg)            { HCALL_OUT, reg, 0, 64 }
#define UPPER(place, reg)   { HCALL_##place, reg, 32, 32 }
#define LOWER(place, reg)   { HCALL_##place, reg, 0, 32 }
#define BITS(place, reg, field) \
    { HCALL_##place, reg, R_##field##_SHIFT, R_##field##_LENGTH }
#define BLOCK(type, member) \
    { HCALL_BLOCK, offsetof(type, member), 0, 8 * sizeof_field(type, member) }

#define WORDS(...)  .words = (const HcallWord[]) { __VA_ARGS__, { } }
#define FIELDS(...) (const HcallField[]) { __VA_ARGS__, { } }

#define RESOURCE(where) { "resource", where, HCALL_HANDLE }

/* H_ALLOC_RESOURCE, by type */
static const HcallField *const alloc_fields[] = {
    [EHCA_TYPE_QP] = FIELDS(
        { "service", BITS(IN, 5, QP_R5_SERVICE),
          WORDS({ EHCA_SERVICE_RC, "RC" }, { EHCA_SERVICE_UC, "UC" },
                { EHCA_SERVICE_UD, "UD" }) },
        { "shape", BITS(IN, 5, QP_R5_SHAPE),
          WORDS({ EHCA_SHAPE_PLAIN, "plain" },
                { EHCA_SHAPE_LOW_LATENCY, "low-latency" },
                { EHCA_SHAPE_ATTACHED, "attached" },
                { EHCA_SHAPE_SRQ, "srq" }) },
        { "signalling", BITS(IN, 5, QP_R5_SIGNALLING),
          WORDS({ EHCA_SIGNAL_BY_WQE, "by-wqe" }, { EHCA_SIGNAL_ALL, "all" }) },
        { "send-cq", IN(6), HCALL_HANDLE },
        { "receive-cq", IN(7), HCALL_HANDLE },
        { "eq", IN(8), HCALL_HANDLE },
        { "token", BITS(IN, 9, QP_R9_TOKEN) },
        { "pd", BITS(IN, 9, QP_R9_PD), HCALL_HEX },
        { "send-wrs", BITS(IN, 10, QP_R10_SEND_WRS) },
        { "receive-wrs", BITS(IN, 10, QP_R10_RECEIVE_WRS) },
        { "send-sges", BITS(IN, 10, QP_R10_SEND_SGES) },
        { "receive-sges", BITS(IN, 10, QP_R10_RECEIVE_SGES) },
        RESOURCE(OUT(4)),
        { "granted-send-wrs", BITS(OUT, 6, QP_OUT6_SEND_WRS) },
        { "granted-receive-wrs", BITS(OUT, 6, QP_OUT6_RECEIVE_WRS) },
        { "granted-send-sges", BITS(OUT, 7, QP_OUT7_SEND_SGES) },
        { "granted-receive-sges", BITS(OUT, 7, QP_OUT7_RECEIVE_SGES) },
        { "send-queue-size", BITS(OUT, 8, QP_OUT8_SQ_SIZE) },
        { "receive-queue-size", BITS(OUT, 8, QP_OUT8_RQ_SIZE) },
        { "registers", OUT(10), HCALL_HEX }),
    [EHCA_TYPE_CQ] = FIELDS(
        { "eq", IN(6), HCALL_HANDLE },
        { "token", LOWER(IN, 7) },
        { "entries", IN(8) },
        RESOURCE(OUT(4)),
        { "granted-entries", OUT(7) },
        { "pages", OUT(8) },
        { "registers", OUT(9), HCALL_HEX }),
    [EHCA_TYPE_EQ] = FIELDS(
        { "notification", BITS(IN, 5, ALLOC_NOTIFICATION), HCALL_FLAG },
        { "entries", IN(6) },
        RESOURCE(OUT(4)),
        { "granted-entries", OUT(7) },
        { "pages", OUT(8) },
        { "source", OUT(9), HCALL_HEX }),
    [EHCA_TYPE_MR] = FIELDS(
        { "start", IN(6), HCALL_HEX },
        { "length", IN(7), HCALL_HEX },
        { "access", UPPER(IN, 8), HCALL_ACCESS },
        { "pd", LOWER(IN, 9), HCALL_HEX },
        RESOURCE(OUT(4)),
        { "lkey", OUT(6), HCALL_HEX },
        { "rkey", OUT(7), HCALL_HEX }),
    [EHCA_TYPE_MW] = FIELDS(
        { "pd", LOWER(IN, 6), HCALL_HEX },
        RESOURCE(OUT(4)),
        { "rkey", OUT(7), HCALL_HEX }),
};

static const HcallField mcast_fields[] = {
    RESOURCE(IN(5)), { "mlid", IN(6) }, { }
};

static const struct {
    uint64_t opcode;
    const HcallField *fields;
} calls[] = {
    { H_RESET_EVENTS, FIELDS(RESOURCE(IN(5)), { "mask", IN(6), HCALL_HEX }) },
    { H_FREE_RESOURCE, FIELDS(RESOURCE(IN(5))) },
    { H_MODIFY_QP, FIELDS(RESOURCE(IN(5)), { "mask", IN(6), HCALL_HEX }) },
    { H_QUERY_QP, FIELDS(RESOURCE(IN(5))) },
    { H_REREGISTER_PMR, FIELDS(
        RESOURCE(IN(5)),
        { "start", IN(6), HCALL_HEX },
        { "length", IN(7), HCALL_HEX },
        { "access", UPPER(IN, 8), HCALL_ACCESS },
        { "pd", LOWER(IN, 8), HCALL_HEX },
        { "page-list", IN(9), HCALL_HEX },
        { "lkey", OUT(6), HCALL_HEX },
        { "rkey", OUT(7), HCALL_HEX }) },
    { H_REGISTER_SMR, FIELDS(
        { "parent", IN(5), HCALL_HANDLE },
        { "start", IN(6), HCALL_HEX },
        { "access", UPPER(IN, 7), HCALL_ACCESS },
        { "pd", LOWER(IN, 8), HCALL_HEX },
        RESOURCE(OUT(4)),
        { "lkey", OUT(6), HCALL_HEX },
        { "rkey", OUT(7), HCALL_HEX }) },
    { H_QUERY_MR, FIELDS(
        RESOURCE(IN(5)),
        { "start", OUT(5), HCALL_HEX },
        { "length", OUT(4), HCALL_HEX },
        { "access", UPPER(OUT, 8), HCALL_ACCESS },
        { "pd", LOWER(OUT, 8), HCALL_HEX },
        { "lkey", UPPER(OUT, 9), HCALL_HEX },
        { "rkey", LOWER(OUT, 9), HCALL_HEX }) },
    { H_QUERY_MW, FIELDS(
        RESOURCE(IN(5)),
        { "rkey", OUT(7), HCALL_HEX },
        { "pd", OUT(8), HCALL_HEX }) },
    { H_QUERY_HCA, FIELDS(
        { "guid", BLOCK(EhcaHcaBlock, node_guid), HCALL_HEX },
        { "hw-version", BLOCK(EhcaHcaBlock, hw_version), HCALL_HEX },
        { "ports", BLOCK(EhcaHcaBlock, port_count) },
        { "max-qp", BLOCK(EhcaHcaBlock, max_qp) },
        { "max-cq", BLOCK(EhcaHcaBlock, max_cq) },
        { "max-mr", BLOCK(EhcaHcaBlock, max_mr) },
        { "capabilities", BLOCK(EhcaHcaBlock, capabilities), HCALL_HEX }) },
    { H_QUERY_PORT, FIELDS(
        { "port", IN(5) },
        { "state", BLOCK(EhcaPortBlock, state),
          WORDS({ IB_PORT_DOWN, "down" }, { IB_PORT_INIT, "init" },
                { IB_PORT_ARMED, "armed" }, { IB_PORT_ACTIVE, "active" }) },
        { "lid", BLOCK(EhcaPortBlock, lid) },
        { "sm-lid", BLOCK(EhcaPortBlock, sm_lid) },
        { "capabilities", BLOCK(EhcaPortBlock, capabilities), HCALL_HEX }) },
    { H_MODIFY_PORT, FIELDS(
        { "port", IN(5) },
        { "capabilities", LOWER(IN, 6), HCALL_HEX },
        { "shut-down", BITS(IN, 6, PORT_SHUT_DOWN), HCALL_FLAG },
        { "clear-qkey-counter", BITS(IN, 6, PORT_CLEAR_QKEY_COUNTER),
          HCALL_FLAG }) },
    { H_DEFINE_AQP0, FIELDS(RESOURCE(IN(5)), { "port", IN(6) }) },
    { H_DEFINE_AQP1, FIELDS(
        RESOURCE(IN(5)),
        { "port", IN(6) },
        { "pma-qp", OUT(4) },
        { "bma-qp", OUT(5) }) },
    { H_ATTACH_MCQP, mcast_fields },
    { H_DETACH_MCQP, mcast_fields },
    { H_REGISTER_RPAGES, FIELDS(
        RESOURCE(IN(6)),
        { "queue", BITS(IN, 5, RPAGES_QUEUE) },
        { "page-code", BITS(IN, 5, RPAGES_PAGE_CODE) },
        { "address", IN(7), HCALL_HEX },
        { "pages", IN(8) }) },
    { H_DISABLE_AND_GETC, FIELDS(
        RESOURCE(IN(6)),
        { "function", IN(5),
          WORDS({ EHCA_DISABLE_FOR_FREE, "disable" },
                { EHCA_GET_FAILED_WQE, "get-failed-wqe" },
                { EHCA_GET_NEXT_WQES, "get-next-wqes" }) },
        { "send-wqe", OUT(4), HCALL_HEX },
        { "receive-wqe", OUT(5), HCALL_HEX }) },
    { H_ERROR_DATA, FIELDS(
        RESOURCE(IN(5)),
        { "aer", BLOCK(EhcaErrorBlock, aer) }) },
    { H_QUERY_INT_STATE, FIELDS({ "source", IN(5), HCALL_HEX }) },
};

/* A fault can make a call take effect and yet return an error. */
static bool hcall_has_outputs(const EhcaHcall *call, int64_t status)
{
    for (int reg = 4; reg <= 12; reg++) {
        if (call->out[reg]) {
            return true;
        }
    }
    return status == H_SUCCESS;
}

/* Returns false for an output that the call has not produced. */
static bool hcall_read_bits(const EhcaHcall *call, int64_t status,
                            const HcallBits *bits, uint64_t *value)
{
    const uint64_t *regs = bits->place == HCALL_IN ? call->in : call->out;
    uint8_t bytes[8];

    if (bits->place != HCALL_BLOCK) {
        *value = extract64(regs[bits->at], bits->shift, bits->length);
        return bits->place == HCALL_IN || hcall_has_outputs(call, status);
    }
    if (!call->has_block ||
        !ehca_dma_read(call->block + bits->at, bytes, bits->length / 8)) {
        return false;
    }
    *value = ldn_be_p(bytes, bits->length / 8);
    return true;
}

static void hcall_describe_access(JSONWriter *json, const char *name,
                                  uint32_t access)
{
    static const HcallWord rights[] = {
        { EHCA_ACCESS_LOCAL_WRITE, "local-write" },
        { EHCA_ACCESS_REMOTE_WRITE, "remote-write" },
        { EHCA_ACCESS_REMOTE_READ, "remote-read" },
        { EHCA_ACCESS_REMOTE_ATOMIC, "remote-atomic" },
        { EHCA_ACCESS_BIND, "bind" },
    };

    json_writer_start_array(json, name);
    for (size_t i = 0; i < ARRAY_SIZE(rights); i++) {
        if (access & rights[i].value) {
            json_writer_str(json, NULL, rights[i].name);
        }
    }
    json_writer_end_array(json);
    json_writer_uint64(json, "page-code",
                       FIELD_EX32(access, ACCESS, PAGE_CODE));
}

static void hcall_describe_value(JSONWriter *json, const EhcaHcall *call,
                                 const HcallField *field, uint64_t value)
{
    const HcallWord *word = field->words;
    g_autofree char *text = NULL;

    while (word && word->name && word->value != value) {
        word++;
    }
    if (word && word->name) {
        json_writer_str(json, field->name, word->name);
    } else if (field->format == HCALL_FLAG) {
        json_writer_bool(json, field->name, value);
    } else if (field->format == HCALL_ACCESS) {
        hcall_describe_access(json, field->name, value);
    } else if (field->format == HCALL_NUMBER && value <= UINT32_MAX) {
        json_writer_uint64(json, field->name, value);
    } else {
        text = field->format == HCALL_HANDLE ?
               ehca_handle_text(call->s, value) :
               g_strdup_printf("0x%" PRIx64, value);
        json_writer_str(json, field->name, text);
    }
}

static void hcall_describe_fields(JSONWriter *json, const EhcaHcall *call,
                                  int64_t status, const HcallField *field)
{
    uint64_t value;

    for (; field->name; field++) {
        if (hcall_read_bits(call, status, &field->bits, &value)) {
            hcall_describe_value(json, call, field, value);
        }
    }
}

void hcall_describe_gid(JSONWriter *json, const char *name, const uint8_t *gid)
{
    char text[INET6_ADDRSTRLEN];

    json_writer_str(json, name, inet_ntop(AF_INET6, gid, text, sizeof(text)));
}

static void hcall_describe_alloc(JSONWriter *json, const EhcaHcall *call,
                                 int64_t status)
{
    unsigned type = FIELD_EX64(call->in[5], ALLOC, TYPE);
    unsigned shape = FIELD_EX64(call->in[5], QP_R5, SHAPE);

    if (!ehca_type_name(type)) {
        json_writer_uint64(json, "type", type);
        return;
    }
    json_writer_str(json, "type", ehca_type_name(type));
    hcall_describe_fields(json, call, status, alloc_fields[type]);
    if (type == EHCA_TYPE_QP && shape == EHCA_SHAPE_ATTACHED) {
        json_writer_uint64(json, "srq",
                           FIELD_EX64(call->in[12], QP_R12, SRQ_NUMBER));
    } else if (type == EHCA_TYPE_QP && shape == EHCA_SHAPE_SRQ) {
        json_writer_uint64(json, "srq-limit",
                           FIELD_EX64(call->in[12], QP_R12, SRQ_LIMIT));
    }
}

/* The state that the call's QP has now, if there is such a QP */
static void hcall_describe_state(JSONWriter *json, const EhcaHcall *call)
{
    const EhcaResource *res = ehca_lookup_handle(call->s, call->in[5]);

    if (res && res->kind == EHCA_QP) {
        const EhcaQp *qp = container_of(res, EhcaQp, res);

        json_writer_str(json, "state", ib_qp_state_name(qp->ib.attr.state));
    }
}

void hcall_describe(JSONWriter *json, const EhcaHcall *call, int64_t status)
{
    uint8_t mgid[IB_GID_SIZE];

    for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
        if (calls[i].opcode == call->opcode) {
            hcall_describe_fields(json, call, status, calls[i].fields);
        }
    }
    switch (call->opcode) {
    case H_ALLOC_RESOURCE:
        hcall_describe_alloc(json, call, status);
        break;
    case H_MODIFY_QP:
        hcall_describe_qp_block(json, call->in[7], call->in[6]);
        hcall_describe_state(json, call);
        break;
    case H_QUERY_QP:
        if (call->has_block) {
            hcall_describe_qp_block(json, call->block, UINT64_MAX);
            hcall_describe_state(json, call);
        }
        break;
    case H_ATTACH_MCQP:
    case H_DETACH_MCQP:
        stq_be_p(mgid, call->in[8]);
        stq_be_p(mgid + 8, call->in[7]);
        hcall_describe_gid(json, "mgid", mgid);
        break;
    }
}
