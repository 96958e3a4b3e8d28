/*
 * The subnet administrator sends tables, with the multi-packet protocol RMPP
 *
 * The client acknowledges segments and grants a window, which is 1 at first.
 * A table of one segment is not kept: if it is lost the client asks again.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/timer.h"
#include "sa-internal.h"

#define ACK_TIMEOUT_NS  NANOSECONDS_PER_SECOND

#define NO_TIME_GIVEN   0x1f
#define TOO_MANY_RETRIES 126

QEMU_BUILD_BUG_ON(IB_SA_MEMBERS * IB_MC_SIZE > SA_TABLE_MAX_SIZE);

uint32_t sa_table_segments(const IbSaTable *table)
{
    return MAX(1, DIV_ROUND_UP(table->size, IB_SA_DATA_SIZE));
}

static IbGmp sa_table_make_header(const IbSaTable *table, uint8_t type)
{
    IbGmp gmp = table->gmp;

    ib_put(gmp.mad, IB_RMPP_VERSION, 1);
    ib_put(gmp.mad, IB_RMPP_TYPE, type);
    ib_put(gmp.mad, IB_RMPP_RESPONSE_TIME, NO_TIME_GIVEN);
    ib_put(gmp.mad, IB_RMPP_ACTIVE, 1);
    memset(gmp.mad + IB_SA_DATA, 0, IB_SA_DATA_SIZE);
    return gmp;
}

/* Segments count from 1.  Lengths include the SA header of each segment. */
static IbGmp sa_table_make_segment(const IbSaTable *table, uint32_t number)
{
    const unsigned header = IB_SA_DATA - IB_SA_HEADER;
    IbGmp gmp = sa_table_make_header(table, IB_RMPP_DATA);
    uint32_t offset = (number - 1) * IB_SA_DATA_SIZE;
    uint32_t size = MIN(table->size - offset, IB_SA_DATA_SIZE);
    bool last = number == sa_table_segments(table);

    ib_put(gmp.mad, IB_RMPP_FIRST, number == 1);
    ib_put(gmp.mad, IB_RMPP_LAST, last);
    ib_put(gmp.mad, IB_RMPP_SEGMENT, number);
    ib_put(gmp.mad, IB_RMPP_LENGTH,
           number == 1 ? table->size + sa_table_segments(table) * header :
           last ? size + header : 0);
    if (size) {
        memcpy(gmp.mad + IB_SA_DATA, table->records + offset, size);
    }
    return gmp;
}

static void sa_table_release(IbSaTable *table)
{
    g_free(table->records);
    *table = (IbSaTable) { };
}

void sa_tables_schedule(IbSa *sa)
{
    timer_del(sa->table_timer);
    for (unsigned i = 0; i < IB_SA_TABLES; i++) {
        if (sa->tables[i].size) {
            timer_mod_anticipate(sa->table_timer, sa->tables[i].deadline);
            ib_work_schedule(&sa->table_work);
        }
    }
}

static void sa_table_set_deadline(IbSaTable *table)
{
    table->deadline = qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL) + ACK_TIMEOUT_NS;
}

static void sa_table_send_segments(IbWork *work)
{
    IbSa *sa = container_of(work, IbSa, table_work);

    for (IbSaTable *t = sa->tables; t < sa->tables + IB_SA_TABLES; t++) {
        if (t->size && t->sent < MIN(t->window, sa_table_segments(t))) {
            IbGmp gmp = sa_table_make_segment(t, t->sent + 1);

            if (ib_gmp_try_send(sa->port, &gmp)) {
                t->sent++;
                ib_work_schedule(work);
            } else {
                ib_work_block(work);
            }
        }
    }
}

static void sa_table_timeout(void *opaque)
{
    IbSa *sa = opaque;

    for (IbSaTable *t = sa->tables; t < sa->tables + IB_SA_TABLES; t++) {
        if (!t->size || t->deadline > qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL)) {
            continue;
        }
        if (++t->timeouts < SA_TABLE_MAX_TIMEOUTS) {
            t->sent = t->acked;
            sa_table_set_deadline(t);
        } else {
            IbGmp gmp = sa_table_make_header(t, IB_RMPP_ABORT);

            ib_put(gmp.mad, IB_RMPP_STATUS, TOO_MANY_RETRIES);
            ib_gmp_send(sa->port, &gmp);
            sa_table_release(t);
        }
    }
    sa_tables_schedule(sa);
}

static IbSaTable *sa_table_find(IbSa *sa, const IbGmp *gmp)
{
    for (IbSaTable *t = sa->tables; t < sa->tables + IB_SA_TABLES; t++) {
        if (t->size && sa_same_transaction(&t->gmp, gmp)) {
            return t;
        }
    }
    return NULL;
}

bool sa_table_send(IbSa *sa, const IbGmp *gmp, const GByteArray *records)
{
    IbSaTable table = {
        .size = records->len,
        .records = records->data,
        .gmp = *gmp,
        .window = 1,
    };

    if (sa_table_find(sa, gmp)) {
        /* The client has repeated its request. */
        return true;
    }
    if (sa_table_segments(&table) == 1) {
        IbGmp only = sa_table_make_segment(&table, 1);

        ib_gmp_send(sa->port, &only);
        return true;
    }
    for (IbSaTable *t = sa->tables; t < sa->tables + IB_SA_TABLES; t++) {
        if (!t->size && table.size <= SA_TABLE_MAX_SIZE) {
            *t = table;
            t->records = g_memdup2(records->data, records->len);
            sa_table_set_deadline(t);
            sa_tables_schedule(sa);
            return true;
        }
    }
    return false;
}

void sa_table_control(IbSa *sa, const IbGmp *gmp)
{
    IbSaTable *table = sa_table_find(sa, gmp);
    uint32_t acked = ib_get(gmp->mad, IB_RMPP_SEGMENT);

    if (!table) {
        return;
    }
    if (ib_get(gmp->mad, IB_RMPP_TYPE) != IB_RMPP_ACK ||
        acked == sa_table_segments(table)) {
        sa_table_release(table);
    } else if (acked >= table->acked && acked <= table->window &&
               acked < sa_table_segments(table)) {
        if (acked > table->acked) {
            table->timeouts = 0;
            sa_table_set_deadline(table);
        }
        table->acked = acked;
        table->sent = MAX(table->sent, acked);
        table->window = MAX(table->window, ib_get(gmp->mad, IB_RMPP_WINDOW));
    }
    sa_tables_schedule(sa);
}

bool sa_accept_segment(IbSa *sa, const IbGmp *gmp)
{
    bool whole = ib_get(gmp->mad, IB_RMPP_FIRST) &&
                 ib_get(gmp->mad, IB_RMPP_LAST);
    IbSaTable request = { .gmp = *gmp };
    IbGmp reply;

    ib_gmp_make_response(&request.gmp, IB_MAD_OK);
    memset(request.gmp.mad + IB_RMPP_HEADER, 0, IB_SA_DATA - IB_RMPP_HEADER);
    reply = sa_table_make_header(&request, whole ? IB_RMPP_ACK : IB_RMPP_STOP);
    ib_put(reply.mad, IB_RMPP_STATUS, whole ? 0 : IB_RMPP_NO_RESOURCES);
    ib_put(reply.mad, IB_RMPP_SEGMENT, whole);
    ib_put(reply.mad, IB_RMPP_WINDOW, whole);
    ib_gmp_send(sa->port, &reply);
    return whole;
}

void sa_tables_init(IbSa *sa)
{
    ib_work_init(&sa->table_work, sa_table_send_segments);
    sa->table_timer = timer_new_ns(QEMU_CLOCK_VIRTUAL, sa_table_timeout, sa);
}

void sa_tables_clear(IbSa *sa)
{
    for (unsigned i = 0; i < IB_SA_TABLES; i++) {
        sa_table_release(&sa->tables[i]);
    }
    timer_del(sa->table_timer);
    ib_work_cancel(&sa->table_work);
}
