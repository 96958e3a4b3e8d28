/*
 * The administrator's records of nodes, ports, links and their tables
 *
 * Each is a LID, up to two indices, and attributes of that LID's node.  The
 * manager reads them when a client asks, along the map of its last sweep.  So
 * the records are current, and a subnet that nobody asks about pays nothing.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bitops.h"
#include "qemu/bswap.h"
#include "sa-internal.h"
#include "sweep.h"

/* Every record starts with its LID, which is component 0. */
#define HAS_LID     BIT_ULL(0)

/* In a PortInfoRecord, and in its modifier */
#define HAS_CAPABILITIES    BIT_ULL(7)
#define ANY_SUPERSET        BIT_ULL(31)

#define GUIDS_IN_BLOCK      8
#define PKEYS_IN_BLOCK      32

/* The values of an index, from @first up to @end */
typedef struct Span {
    unsigned first, end;
} Span;

typedef struct Index {
    Span (*span)(const IbSweep *map, const SmPort *port);
    IbField field;
    uint8_t component;
    uint8_t shift;          /* in the attribute's modifier */
    bool switch_only;       /* for an adapter, the query's value is ignored */
} Index;

typedef struct Part {
    uint16_t attribute;
    uint8_t offset, size;
} Part;

typedef struct Kind {
    uint16_t attribute;
    uint8_t size;
    SaLayout layout;
    /* All optional */
    bool (*applies)(const SmPort *port);
    Index indices[2];
    Part parts[2];
    bool zero_if_refused;   /* a port need not have the table */
    bool trusted_only;
    /* Completes a record; returns false to leave it out. */
    bool (*finish)(const SaQuery *query, const SmPort *port, uint8_t *record);
} Kind;

struct SmSurvey {
    const Kind *kind;
    SaQuery query;
    unsigned status;
    GByteArray *records;    /* those that may match */
    GByteArray *missing;    /* for each record, the parts that are not read */
};

static bool sm_is_switch(const SmPort *port)
{
    return port->node->is_switch;
}

static bool sm_has_manager(const SmPort *port)
{
    return ib_get(port->info, IB_PI_CAPABILITIES) & IB_CAP_SM;
}

static Span sm_span_ports(const IbSweep *map, const SmPort *port)
{
    unsigned last = port->number ?: port->node->port_count;

    return (Span) { port->number, last + 1 };
}

static Span sm_span_switch_ports(const IbSweep *map, const SmPort *port)
{
    return (Span) { 0, 1 + (port->number ? 0 : port->node->port_count) };
}

static Span sm_span_linear(const IbSweep *map, const SmPort *port)
{
    return (Span) { 0, 1 + map->top_lid / IB_LINEAR_BLOCK };
}

static Span sm_span_multicast(const IbSweep *map, const SmPort *port)
{
    return (Span) { 0, DIV_ROUND_UP(map->sm->sa.group_top,
                                    IB_MULTICAST_BLOCK) };
}

static Span sm_span_positions(const IbSweep *map, const SmPort *port)
{
    return (Span) { 0, 1 + port->node->port_count /
                           IB_MULTICAST_POSITION_PORTS };
}

static Span sm_span_guids(const IbSweep *map, const SmPort *port)
{
    return (Span) { 0, DIV_ROUND_UP(ib_get(port->info, IB_PI_GUID_CAP),
                                    GUIDS_IN_BLOCK) };
}

static Span sm_span_pkeys(const IbSweep *map, const SmPort *port)
{
    return (Span) { 0, DIV_ROUND_UP(port->node->partition_cap,
                                    PKEYS_IN_BLOCK) };
}

/* Two blocks of low priority, and two of high */
static Span sm_span_arbitration(const IbSweep *map, const SmPort *port)
{
    return (Span) { 1, 5 };
}

/* A switch would give the port by which the manager's request came in. */
static bool sm_finish_node(const SaQuery *query, const SmPort *port,
                           uint8_t *record)
{
    ib_put(record + 4, IB_NI_LOCAL_PORT, port->number);
    return true;
}

static bool sm_wants_superset(const SaQuery *query)
{
    return ib_get(query->gmp->mad, IB_MAD_ATTRIBUTE) ==
               IB_ATTR_PORT_INFO_RECORD &&
           ib_get(query->gmp->mad, IB_MAD_MODIFIER) & ANY_SUPERSET &&
           query->mask & HAS_CAPABILITIES;
}

static bool sm_finish_port(const SaQuery *query, const SmPort *port,
                           uint8_t *record)
{
    if (!query->trusted) {
        ib_put(record + 4, IB_PI_MKEY, 0);
    }
    return !sm_wants_superset(query) ||
           !(ib_get(query->in + 4, IB_PI_CAPABILITIES) &
             ~ib_get(record + 4, IB_PI_CAPABILITIES));
}

static bool sm_finish_manager(const SaQuery *query, const SmPort *port,
                              uint8_t *record)
{
    ib_put(record + 4, IB_SMI_KEY, 0);
    return true;
}

static bool sm_finish_link(const SaQuery *query, const SmPort *port,
                           uint8_t *record)
{
    const SmPort *to = port->node->ports[record[2]].remote;
    uint16_t lid = !to ? 0 : sm_is_switch(to) ? to->node->ports[0].lid :
                                                to->lid;

    record[3] = to ? to->number : 0;
    stw_be_p(record + 4, lid);
    return lid;
}

static const Kind kinds[] = {
    {
        IB_ATTR_NODE_RECORD, 112,
        SA_LAYOUT(16, -16, 8, 8, 8, 8, 64, 64, 64, 16, 16, 32, 8, 24, 512),
        .parts = { { IB_ATTR_NODE_INFO, 4, 40 },
                   { IB_ATTR_NODE_DESC, 44, 64 } },
        .finish = sm_finish_node,
    }, {
        IB_ATTR_PORT_INFO_RECORD, 72,
        SA_LAYOUT(16, 8, -8, 64, 64, 16, 16, 32, 16, 16, 8, 8, 8, 8, 4, 4, 4, 4,
                  2, -3, 3, 4, 4, 4, 4, 4, 4, 8, 8, 8, 4, 4, 3, 5, 4, 1, 1, 1,
                  1, 16, 16, 16, 8, 1, -2, 5, -3, 5, 4, 4, 16, -8, 24, 16, 4, 4,
                  -3, 5),
        .indices = { { sm_span_ports, IB_FIELD(16, 8), 1 } },
        .parts = { { IB_ATTR_PORT_INFO, 4, 64 } },
        .finish = sm_finish_port,
    }, {
        IB_ATTR_SL_TO_VL_RECORD, 16, SA_LAYOUT(16, 8, 8, -32, 64),
        .indices = { { sm_span_switch_ports, IB_FIELD(24, 8), 2, 0, true },
                     { sm_span_switch_ports, IB_FIELD(16, 8), 1, 8, true } },
        .parts = { { IB_ATTR_SL_TO_VL, 8, 8 } },
        .zero_if_refused = true,
    }, {
        IB_ATTR_SWITCH_RECORD, 24,
        SA_LAYOUT(16, -16, 16, 16, 16, 16, 8, 8, 8, 5, 1, 2, 16, 16, 1, 1, 1, 1,
                  1),
        .applies = sm_is_switch,
        .parts = { { IB_ATTR_SWITCH_INFO, 4, 20 } },
    }, {
        IB_ATTR_LINEAR_RECORD, 72, SA_LAYOUT(16, 16, -32, 512),
        .applies = sm_is_switch,
        .indices = { { sm_span_linear, IB_FIELD(16, 16), 1 } },
        .parts = { { IB_ATTR_LINEAR_TABLE, 8, 64 } },
    }, {
        IB_ATTR_MULTICAST_RECORD, 72, SA_LAYOUT(16, 4, -3, 9, -32, 512),
        .applies = sm_is_switch,
        .indices = { { sm_span_multicast, IB_FIELD(23, 9), 3 },
                     { sm_span_positions, IB_FIELD(16, 4), 1,
                       IB_MULTICAST_POSITION_SHIFT } },
        .parts = { { IB_ATTR_MULTICAST_TABLE, 8, 64 } },
    }, {
        IB_ATTR_SM_INFO_RECORD, 32, SA_LAYOUT(16, -16, 64, -64, 32, 4, 4),
        .applies = sm_has_manager,
        .parts = { { IB_ATTR_SM_INFO, 4, 21 } },
        .finish = sm_finish_manager,
    }, {
        IB_ATTR_LINK_RECORD, 8, SA_LAYOUT(16, 8, 8, 16),
        .indices = { { sm_span_ports, IB_FIELD(16, 8), 1 } },
        .finish = sm_finish_link,
    }, {
        IB_ATTR_GUID_RECORD, 72,
        SA_LAYOUT(16, 8, -8, -32, 64, 64, 64, 64, 64, 64, 64, 64),
        .indices = { { sm_span_guids, IB_FIELD(16, 8), 1 } },
        .parts = { { IB_ATTR_GUID_INFO, 8, 64 } },
    }, {
        IB_ATTR_PKEY_RECORD, 72, SA_LAYOUT(16, 16, 8, -24, 512),
        .indices = { { sm_span_ports, IB_FIELD(32, 8), 2, 16, true },
                     { sm_span_pkeys, IB_FIELD(16, 16), 1 } },
        .parts = { { IB_ATTR_PKEY_TABLE, 8, 64 } },
        .trusted_only = true,
    }, {
        IB_ATTR_ARBITRATION_RECORD, 72, SA_LAYOUT(16, 8, 8, -32, 512),
        .indices = { { sm_span_ports, IB_FIELD(16, 8), 1, 0, true },
                     { sm_span_arbitration, IB_FIELD(24, 8), 2, 16 } },
        .parts = { { IB_ATTR_VL_ARBITRATION, 8, 64 } },
        .zero_if_refused = true,
    },
};

static const Kind *sm_survey_kind(const IbGmp *gmp)
{
    uint8_t method = ib_get(gmp->mad, IB_MAD_METHOD);

    for (unsigned i = 0; i < ARRAY_SIZE(kinds); i++) {
        if (kinds[i].attribute == ib_get(gmp->mad, IB_MAD_ATTRIBUTE) &&
            (method == IB_METHOD_GET || method == IB_METHOD_GET_TABLE)) {
            return &kinds[i];
        }
    }
    return NULL;
}

unsigned sa_surveyed_size(const IbGmp *gmp)
{
    const Kind *kind = sm_survey_kind(gmp);

    return kind ? kind->size : 0;
}

unsigned sa_queue_survey(SaQuery *query)
{
    IbSa *sa = query->sa;

    if (sm_survey_kind(query->gmp)->trusted_only && !query->trusted) {
        return IB_SA_INVALID;
    }
    for (unsigned i = 0; i < sa->survey_count; i++) {
        if (sa_same_transaction(&sa->surveys[i], query->gmp)) {
            return SA_NO_RESPONSE;
        }
    }
    if (sa->survey_count == IB_SA_SURVEYS) {
        return IB_SA_NO_RESOURCES;
    }
    sa->surveys[sa->survey_count++] = *query->gmp;
    return SA_NO_RESPONSE;
}

static void sm_survey_got_part(IbSweep *map, const SmRequest *req,
                               const uint8_t *data)
{
    SmSurvey *survey = map->survey;
    const Kind *kind = survey->kind;
    const Part *part = &kind->parts[req->attribute != kind->parts[0].attribute];

    memcpy(survey->records->data + req->record * kind->size + part->offset,
           data, part->size);
    survey->missing->data[req->record]--;
}

static void sm_survey_add(IbSweep *map, SmPort *port, const unsigned *values)
{
    SmSurvey *survey = map->survey;
    const Kind *kind = survey->kind;
    uint8_t record[IB_SA_DATA_SIZE] = { }, missing = 0;
    uint32_t modifier = 0;

    if (survey->records->len + kind->size > SA_TABLE_MAX_SIZE) {
        survey->status = IB_SA_NO_RESOURCES;
        return;
    }
    stw_be_p(record, port->lid);
    for (unsigned i = 0; i < 2 && kind->indices[i].span; i++) {
        ib_put(record, kind->indices[i].field, values[i]);
        modifier |= values[i] << kind->indices[i].shift;
    }
    for (; missing < 2 && kind->parts[missing].size; missing++) {
        SmRequest *req = sm_request(map, port, kind->parts[missing].attribute,
                                    modifier, NULL, sm_survey_got_part);

        req->record = survey->missing->len;
        req->zero_if_refused = kind->zero_if_refused;
    }
    g_byte_array_append(survey->records, record, kind->size);
    g_byte_array_append(survey->missing, &missing, 1);
}

/* The values of @index at @port that the query admits */
static Span sm_survey_span(const IbSweep *map, const SmPort *port,
                           const Index *index)
{
    const SaQuery *query = &map->survey->query;
    unsigned value;
    Span span;

    if (!index->span) {
        return (Span) { 0, 1 };
    }
    span = index->span(map, port);
    if (!(query->mask & BIT_ULL(index->component)) ||
        (index->switch_only && !sm_is_switch(port))) {
        return span;
    }
    value = ib_get(query->in, index->field);
    return (Span) { MAX(span.first, value), MIN(span.end, value + 1) };
}

static void sm_survey_port(IbSweep *map, SmPort *port)
{
    SmSurvey *survey = map->survey;
    Span outer = sm_survey_span(map, port, &survey->kind->indices[0]);
    Span inner = sm_survey_span(map, port, &survey->kind->indices[1]);

    for (unsigned i = outer.first; i < outer.end && !survey->status; i++) {
        for (unsigned j = inner.first; j < inner.end; j++) {
            sm_survey_add(map, port, (unsigned[]) { i, j });
        }
    }
}

void sm_begin_survey(IbSweep *map)
{
    IbSa *sa = &map->sm->sa;
    SmSurvey *survey = map->survey = g_new0(SmSurvey, 1);
    const Kind *kind = survey->kind = sm_survey_kind(&sa->surveys[0]);
    SaQuery *query = &survey->query;

    survey->records = g_byte_array_new();
    survey->missing = g_byte_array_new();
    sa_query_init(query, sa, &sa->surveys[0]);
    for (unsigned lid = 1; lid < IB_SM_LIDS; lid++) {
        SmPort *port = map->by_lid[lid];

        if (port && (!kind->applies || kind->applies(port)) &&
            (!(query->mask & HAS_LID) || lduw_be_p(query->in) == lid)) {
            sm_survey_port(map, port);
        }
    }
    if (survey->status) {
        sm_cancel_requests(map);
    }
}

void sm_end_survey(IbSweep *map)
{
    IbSa *sa = &map->sm->sa;
    SmSurvey *survey = map->survey;
    const Kind *kind = survey->kind;
    SaQuery *query = &survey->query;
    /* The components that are not settled by now */
    uint64_t mask = query->mask & ~BIT_ULL(kind->indices[0].component) &
                    ~BIT_ULL(kind->indices[1].component) &
                    ~(sm_wants_superset(query) ? HAS_CAPABILITIES : 0);

    for (unsigned i = 0; !survey->status && i < survey->missing->len; i++) {
        uint8_t *record = survey->records->data + i * kind->size;
        const SmPort *port = map->by_lid[lduw_be_p(record)];

        if (!survey->missing->data[i] &&
            (!kind->finish || kind->finish(query, port, record)) &&
            sa_matches(kind->layout, mask, query->in, record)) {
            g_byte_array_append(query->out, record, kind->size);
        }
    }
    query->size = kind->size;
    sa_respond(query, survey->status);
    memmove(sa->surveys, sa->surveys + 1,
            --sa->survey_count * sizeof(*sa->surveys));
    g_clear_pointer(&map->survey, sm_free_survey);
}

void sm_free_survey(SmSurvey *survey)
{
    g_byte_array_unref(survey->query.out);
    g_byte_array_unref(survey->records);
    g_byte_array_unref(survey->missing);
    g_free(survey);
}
