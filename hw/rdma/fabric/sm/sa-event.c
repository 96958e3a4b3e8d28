/*
 * The subnet administrator's subscriptions to events, and its reports of them
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "qemu/cutils.h"
#include "qemu/timer.h"
#include "sa-internal.h"
#include "hw/rdma/fabric/trace.h"

#define REPORT_TIMEOUT_NS   NANOSECONDS_PER_SECOND

#define TYPE_SUBNET_MANAGEMENT  3
#define PRODUCER_CLASS_MANAGER  4

/* The traps of bad M_Keys, P_Keys and Q_Keys, which show those keys */
#define FIRST_SECURITY_TRAP     256
#define LAST_SECURITY_TRAP      259

#define ANY         0xffff
#define ANY_PRODUCER 0xffffff

/* InformInfoRecord */
static const SaLayout layout = SA_LAYOUT(
    128, 16, -48, 128, 16, 16, -16, 8, 8, 16, 16, 24, -3, 5, -8, 24);

/* The components that tell two subscriptions apart: all but the Enum */
#define IDENTITY    (~IB_IR_HAS_ENUM)

static bool sa_is_security_trap(bool generic, unsigned number)
{
    return generic && number >= FIRST_SECURITY_TRAP &&
           number <= LAST_SECURITY_TRAP;
}

static void sa_subscription_remove(IbSa *sa, IbSaSubscription *s)
{
    memmove(s, s + 1,
            (sa->subscriptions + --sa->subscription_count - s) * sizeof(*s));
}

static IbSaSubscription *sa_subscription_find(IbSa *sa, uint64_t mask,
                                              const uint8_t *record)
{
    for (unsigned i = 0; i < sa->subscription_count; i++) {
        if (sa_matches(layout, mask, record, sa->subscriptions[i].record)) {
            return &sa->subscriptions[i];
        }
    }
    return NULL;
}

static unsigned sa_subscribe(SaQuery *query, uint8_t *record)
{
    IbSa *sa = query->sa;
    uint8_t *info = record + IB_IR_INFO;
    IbSaSubscription *s;

    if (!query->trusted && sa_is_security_trap(ib_get(info, IB_II_GENERIC),
                                               ib_get(info, IB_II_TRAP))) {
        return IB_SA_INVALID;
    }
    /* Reports go to the QP that subscribes, whichever the request names. */
    ib_put(info, IB_II_QP, query->gmp->remote_qp);
    s = sa_subscription_find(sa, IDENTITY, record);
    if (!s) {
        if (sa->subscription_count == IB_SA_SUBSCRIPTIONS) {
            return IB_SA_NO_RESOURCES;
        }
        while (sa_subscription_find(sa, IB_IR_HAS_GID | IB_IR_HAS_ENUM,
                                    record)) {
            ib_put(record, IB_IR_ENUM, ib_get(record, IB_IR_ENUM) + 1);
        }
        s = &sa->subscriptions[sa->subscription_count++];
        memcpy(s->record, record, IB_IR_SIZE);
    }
    s->trusted = query->trusted;
    s->to = (IbSaAddress) {
        .lid = query->lid,
        .pkey = query->gmp->pkey,
        .qp = query->gmp->remote_qp,
        .sl = query->gmp->sl,
    };
    return IB_MAD_OK;
}

static unsigned sa_unsubscribe(IbSa *sa, const uint8_t *record)
{
    IbSaSubscription *s = sa_subscription_find(sa, IDENTITY, record);

    if (!s) {
        return IB_SA_INVALID;
    }
    sa_subscription_remove(sa, s);
    return IB_MAD_OK;
}

unsigned sa_set_inform_info(SaQuery *query)
{
    unsigned subscribe = ib_get(query->in, IB_II_SUBSCRIBE);
    uint8_t record[IB_IR_SIZE] = { };

    sa_write_gid(query->sa, query->lid, record);
    memcpy(record + IB_IR_INFO, query->in, IB_II_LENGTH);
    ib_put(record + IB_IR_INFO, IB_II_SUBSCRIBE, 1);
    g_byte_array_append(query->out, query->in, IB_II_SIZE);
    return subscribe > 1 ? IB_SA_INVALID :
           subscribe ? sa_subscribe(query, record) :
                       sa_unsubscribe(query->sa, record);
}

unsigned sa_get_subscriptions(SaQuery *query)
{
    const IbSa *sa = query->sa;

    for (unsigned i = 0; i < sa->subscription_count; i++) {
        uint8_t record[IB_IR_SIZE];

        memcpy(record, sa->subscriptions[i].record, sizeof(record));
        if (!query->trusted) {
            ib_put(record + IB_IR_INFO, IB_II_QP, 0);
        }
        if (sa_matches(layout, query->mask, query->in, record)) {
            g_byte_array_append(query->out, record, sizeof(record));
        }
    }
    return IB_MAD_OK;
}

static void sa_report_remove(IbSa *sa, IbSaReport *report)
{
    memmove(report, report + 1,
            (sa->reports + --sa->report_count - report) * sizeof(*report));
}

static void sa_report_send(IbSa *sa, const IbSaReport *report)
{
    IbGmp gmp = {
        .sl = report->to.sl,
        .local_lid = sa->port->lid,
        .remote_lid = report->to.lid,
        .pkey = report->to.pkey,
        .local_qp = IB_QPN_GSI,
        .remote_qp = report->to.qp,
    };

    ib_mad_init(gmp.mad, IB_CLASS_SA, IB_METHOD_REPORT, report->tid,
                IB_ATTR_NOTICE, 0);
    ib_put(gmp.mad, IB_MAD_CLASS_VERSION, IB_SA_VERSION);
    memcpy(gmp.mad + IB_SA_DATA, report->notice, sizeof(report->notice));
    trace_ib_sa_report(sa->port->guids[0], report->to.lid,
                       ib_get(report->notice, IB_NOTICE_TRAP), report->sends);
    /* A report that finds no room on its link is repeated like a lost one. */
    ib_gmp_try_send(sa->port, &gmp);
}

/* Send the first report that is due, or else set the timer for the next. */
static void sa_reports_step(IbWork *work)
{
    IbSa *sa = container_of(work, IbSa, report_work);
    int64_t now = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);

    timer_del(sa->report_timer);
    for (unsigned i = 0; i < sa->report_count; i++) {
        IbSaReport *report = &sa->reports[i];

        if (report->due <= now) {
            IbSaReport copy;

            report->due = now + REPORT_TIMEOUT_NS;
            report->sends++;
            copy = *report;
            if (report->sends == SA_REPORT_MAX_SENDS) {
                sa_report_remove(sa, report);
            }
            sa_report_send(sa, &copy);
            ib_work_schedule(work);
            return;
        }
    }
    for (unsigned i = 0; i < sa->report_count; i++) {
        timer_mod_anticipate(sa->report_timer, sa->reports[i].due);
    }
}

void sa_reports_schedule(IbSa *sa)
{
    if (sa->report_count) {
        ib_work_schedule(&sa->report_work);
    } else {
        timer_del(sa->report_timer);
        ib_work_cancel(&sa->report_work);
    }
}

static void sa_reports_timeout(void *opaque)
{
    sa_reports_schedule(opaque);
}

void sa_report_answered(IbSa *sa, const IbGmp *gmp)
{
    for (unsigned i = sa->report_count; i--;) {
        if (sa->reports[i].tid == ib_get(gmp->mad, IB_MAD_TID) &&
            sa->reports[i].to.lid == gmp->remote_lid) {
            sa_report_remove(sa, &sa->reports[i]);
        }
    }
    sa_reports_schedule(sa);
}

void sa_events_remove_port(IbSa *sa, uint16_t lid)
{
    for (unsigned i = sa->subscription_count; i--;) {
        if (sa->subscriptions[i].to.lid == lid) {
            sa_subscription_remove(sa, &sa->subscriptions[i]);
        }
    }
    for (unsigned i = sa->report_count; i--;) {
        if (sa->reports[i].to.lid == lid) {
            sa_report_remove(sa, &sa->reports[i]);
        }
    }
    sa_reports_schedule(sa);
}

/* A subscription names its source by a GID, or else by a range of LIDs. */
static bool sa_wants_source(const uint8_t *info, const uint8_t *notice,
                            const uint8_t *subject)
{
    unsigned first = ib_get(info, IB_II_FIRST_LID);
    unsigned last = ib_get(info, IB_II_LAST_LID) ?: first;
    unsigned issuer = ib_get(notice, IB_NOTICE_ISSUER);

    if (!buffer_is_zero(info, IB_GID_SIZE)) {
        return !memcmp(info, notice + IB_NOTICE_ISSUER_GID, IB_GID_SIZE) ||
               !memcmp(info, subject, IB_GID_SIZE);
    }
    return first == ANY || (issuer >= first && issuer <= last);
}

static bool sa_wants(const IbSaSubscription *s, const uint8_t *notice,
                     const uint8_t *subject)
{
    const uint8_t *info = s->record + IB_IR_INFO;
    bool generic = ib_get(notice, IB_NOTICE_GENERIC);
    unsigned number = ib_get(notice, IB_NOTICE_TRAP);
    unsigned type = ib_get(info, IB_II_TYPE), trap = ib_get(info, IB_II_TRAP);
    unsigned producer = ib_get(info, IB_II_PRODUCER);

    return sa_wants_source(info, notice, subject) &&
           !ib_get(info, IB_II_GENERIC) == !generic &&
           (type == ANY || type == ib_get(notice, IB_NOTICE_TYPE)) &&
           (trap == ANY || trap == number) &&
           (producer == ANY_PRODUCER ||
            producer == ib_get(notice, IB_NOTICE_PRODUCER)) &&
           (s->trusted || !sa_is_security_trap(generic, number));
}

/* Report @notice, which is about the GID @subject, to all who want it. */
static void sa_publish(IbSa *sa, const uint8_t *notice, const uint8_t *subject)
{
    for (unsigned i = 0; i < sa->subscription_count; i++) {
        IbSaReport *report;

        if (!sa_wants(&sa->subscriptions[i], notice, subject)) {
            continue;
        }
        if (sa->report_count == IB_SA_REPORTS) {
            sa_report_remove(sa, sa->reports);
        }
        report = &sa->reports[sa->report_count++];
        *report = (IbSaReport) {
            .to = sa->subscriptions[i].to,
            .tid = ++sa->report_tid,
        };
        memcpy(report->notice, notice, sizeof(report->notice));
    }
    sa_reports_schedule(sa);
}

void sa_announce(IbSa *sa, unsigned trap, const uint8_t *gid)
{
    uint8_t notice[IB_NOTICE_SIZE] = { };

    ib_put(notice, IB_NOTICE_GENERIC, 1);
    ib_put(notice, IB_NOTICE_TYPE, TYPE_SUBNET_MANAGEMENT);
    ib_put(notice, IB_NOTICE_PRODUCER, PRODUCER_CLASS_MANAGER);
    ib_put(notice, IB_NOTICE_TRAP, trap);
    ib_put(notice, IB_NOTICE_ISSUER, sa->port->lid);
    memcpy(notice + IB_NOTICE_GID, gid, IB_GID_SIZE);
    ib_port_gid(sa->port, 0, notice + IB_NOTICE_ISSUER_GID);
    sa_publish(sa, notice, gid);
}

void ib_sa_forward_trap(IbSa *sa, const uint8_t *data, uint16_t lid)
{
    uint8_t notice[IB_NOTICE_SIZE];

    if (sa_has_port(sa, lid)) {
        memcpy(notice, data, IB_NOTICE_ISSUER_GID);
        sa_write_gid(sa, lid, notice + IB_NOTICE_ISSUER_GID);
        sa_publish(sa, notice, notice + IB_NOTICE_ISSUER_GID);
    }
}

void sa_events_init(IbSa *sa)
{
    ib_work_init(&sa->report_work, sa_reports_step);
    sa->report_timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, sa_reports_timeout, sa);
}
