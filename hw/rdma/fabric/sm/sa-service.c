/*
 * The subnet administrator's service records
 *
 * A lease needs no timer: a record that has expired goes at the next request.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "qemu/cutils.h"
#include "qemu/timer.h"
#include "sa-internal.h"

#define FOR_EVER    UINT32_MAX

#define TO_NAME     (IB_SR_HAS_ID | IB_SR_HAS_GID)
#define IDENTITY    (TO_NAME | IB_SR_HAS_PKEY)

/* As in OpenSM, the lease is not compared. */
static const SaLayout layout = SA_LAYOUT(
    64, 128, 16, -16, -32, 128, 512,
    8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8,
    16, 16, 16, 16, 16, 16, 16, 16, 32, 32, 32, 32, 64, 64);

static int64_t sa_service_now(void)
{
    return qemu_clock_get_ns(QEMU_CLOCK_VIRTUAL);
}

static void sa_service_remove(IbSa *sa, IbSaService *service)
{
    memmove(service, service + 1,
            (sa->services + --sa->service_count - service) * sizeof(*service));
}

static void sa_services_expire(IbSa *sa)
{
    int64_t now = sa_service_now();

    for (unsigned i = sa->service_count; i--;) {
        IbSaService *service = &sa->services[i];

        if (ib_get(service->record, IB_SR_LEASE) == FOR_EVER) {
            continue;
        }
        if (service->expiry <= now) {
            sa_service_remove(sa, service);
        } else {
            ib_put(service->record, IB_SR_LEASE,
                   (service->expiry - now - 1) / NANOSECONDS_PER_SECOND + 1);
        }
    }
}

void sa_services_remove_port(IbSa *sa, uint16_t lid)
{
    for (unsigned i = sa->service_count; i--;) {
        if (sa->services[i].lid == lid) {
            sa_service_remove(sa, &sa->services[i]);
        }
    }
}

static void sa_service_add_record(SaQuery *query, const IbSaService *service)
{
    uint8_t record[IB_SR_SIZE];

    memcpy(record, service->record, sizeof(record));
    if (!query->trusted) {
        memset(record + IB_SR_KEY, 0, IB_SR_KEY_SIZE);
    }
    g_byte_array_append(query->out, record, sizeof(record));
}

unsigned sa_get_services(SaQuery *query)
{
    IbSa *sa = query->sa;

    sa_services_expire(sa);
    for (unsigned i = 0; i < sa->service_count; i++) {
        if (sa_matches(layout, query->mask, query->in,
                       sa->services[i].record)) {
            sa_service_add_record(query, &sa->services[i]);
        }
    }
    return IB_MAD_OK;
}

/* Find the one service that has the query's components of @mask. */
static unsigned sa_service_find(SaQuery *query, uint64_t mask,
                                IbSaService **found)
{
    IbSa *sa = query->sa;

    if (!(query->mask & IB_SR_HAS_PKEY)) {
        ib_put(query->in, IB_SR_PKEY, IB_PKEY_DEFAULT);
    }
    sa_services_expire(sa);
    *found = NULL;
    for (unsigned i = 0; i < sa->service_count; i++) {
        if (sa_matches(layout, mask, query->in, sa->services[i].record)) {
            if (*found) {
                return IB_SA_TOO_MANY_RECORDS;
            }
            *found = &sa->services[i];
        }
    }
    return *found ? IB_MAD_OK : IB_SA_NO_RECORDS;
}

/* osmtest deletes its own services without their keys. */
static bool sa_service_may_change(const SaQuery *query,
                                  const IbSaService *service)
{
    const uint8_t *key = service->record + IB_SR_KEY;

    return query->trusted || service->lid == query->lid ||
           buffer_is_zero(key, IB_SR_KEY_SIZE) ||
           (query->mask & IB_SR_HAS_KEY &&
            !memcmp(key, query->in + IB_SR_KEY, IB_SR_KEY_SIZE));
}

/*
 * A service that names its partition must be at a port of it, or at a group.
 * Only the GUID counts: osmt_register_service() swaps the bytes of the prefix.
 */
static bool sa_service_suits_partition(const SaQuery *query)
{
    const uint8_t *gid = query->in + IB_SR_GID;
    uint16_t lid = gid[0] == 0xff ? query->lid :
                                    sa_find_guid(query->sa, ldq_be_p(gid + 8));

    return !(query->mask & IB_SR_HAS_PKEY) ||
           sa_port_has_partition(query->sa, lid, ib_get(query->in, IB_SR_PKEY));
}

unsigned sa_set_service(SaQuery *query)
{
    IbSa *sa = query->sa;
    IbSaService *service;

    if (~query->mask & TO_NAME || !sa_service_suits_partition(query)) {
        return IB_SA_INVALID;
    }
    sa_service_find(query, IDENTITY, &service);
    if (service && !sa_service_may_change(query, service)) {
        return IB_SA_INVALID;
    }
    if (!service && sa->service_count == IB_SA_SERVICES) {
        return IB_SA_NO_RESOURCES;
    }
    if (!(query->mask & IB_SR_HAS_LEASE)) {
        ib_put(query->in, IB_SR_LEASE, FOR_EVER);
    }
    service = service ?: &sa->services[sa->service_count++];
    memcpy(service->record, query->in, IB_SR_SIZE);
    service->lid = query->lid;
    service->expiry = sa_service_now() +
                      ib_get(query->in, IB_SR_LEASE) * NANOSECONDS_PER_SECOND;
    sa_service_add_record(query, service);
    return IB_MAD_OK;
}

unsigned sa_delete_service(SaQuery *query)
{
    IbSaService *service;
    unsigned status;

    if (!query->mask) {
        return IB_SA_TOO_FEW_COMPONENTS;
    }
    status = sa_service_find(query, ~query->mask & TO_NAME ? query->mask :
                                                             IDENTITY,
                             &service);
    if (status || !sa_service_may_change(query, service)) {
        return status ?: IB_SA_INVALID;
    }
    sa_service_add_record(query, service);
    sa_service_remove(query->sa, service);
    return IB_MAD_OK;
}
