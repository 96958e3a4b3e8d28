/*
 * The subnet administrator compares records, MTUs, rates and lifetimes
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "sa-internal.h"

/* At any offset, a field of this many bits lies within 8 bytes. */
#define CHUNK_BITS  56

bool sa_matches(SaLayout layout, uint64_t mask, const uint8_t *a,
                const uint8_t *b)
{
    for (unsigned offset = 0; *layout; offset += abs(*layout++), mask >>= 1) {
        for (int done = 0; mask & 1 && done < *layout; done += CHUNK_BITS) {
            IbField chunk = IB_FIELD(offset + done,
                                     MIN(*layout - done, CHUNK_BITS));

            if (ib_get(a, chunk) != ib_get(b, chunk)) {
                return false;
            }
        }
    }
    return true;
}

/* MTU codes are compared as numbers. */
QEMU_BUILD_BUG_ON(IB_MTU_256 != 1 || IB_MTU_512 != 2 || IB_MTU_1024 != 3 ||
                  IB_MTU_2048 != 4 || IB_MTU_4096 != 5);

/* Rate codes are not in order of speed.  Returns Gb/s of data, or 0. */
static unsigned sa_data_rate(uint8_t rate)
{
    static const uint16_t rates[IB_RATE_600 + 1] = {
        [IB_RATE_2_5] = 2, 8, 24, 4, 16, 32, 48, 64, 96,
        14, 54, 109, 164, 25, 100, 200, 300, 27, 50, 400, 600,
    };

    return rate < ARRAY_SIZE(rates) ? rates[rate] : 0;
}

uint8_t sa_slower(uint8_t rate, uint8_t other)
{
    return !other || (rate && sa_data_rate(rate) <= sa_data_rate(other)) ?
           rate : other;
}

static unsigned sa_rank(const SaLimit *limit, uint8_t value)
{
    return limit->is_rate ? sa_data_rate(value) : value;
}

uint8_t sa_limit_value(const uint8_t *record, const SaLimit *limit)
{
    return IB_SA_VALUE(ib_get(record, limit->field));
}

unsigned sa_selector(const SaQuery *query, const SaLimit *limit)
{
    return ~query->mask & limit->selector_bit * 3 ? IB_SA_BEST :
           IB_SA_SELECTOR(ib_get(query->in, limit->field));
}

static bool sa_limit_valid(const SaQuery *query, const SaLimit *limit)
{
    uint8_t given = sa_limit_value(query->in, limit);

    return ~query->mask & limit->selector_bit * 3 ||
           (given >= limit->least && given <= limit->greatest);
}

bool sa_limits_valid(const SaQuery *query, const SaLimits *limits)
{
    return sa_limit_valid(query, &limits->mtu) &&
           sa_limit_valid(query, &limits->rate);
}

bool sa_admits(const SaQuery *query, const SaLimit *limit, uint8_t value)
{
    unsigned given = sa_rank(limit, sa_limit_value(query->in, limit));

    switch (sa_selector(query, limit)) {
    case IB_SA_ABOVE:
        return sa_rank(limit, value) > given;
    case IB_SA_BELOW:
        return sa_rank(limit, value) < given;
    case IB_SA_EXACTLY:
        return sa_rank(limit, value) == given;
    default:
        return true;
    }
}

/* The next lower code, or 0.  Older drivers know no rates after QDR's. */
static uint8_t sa_next_lower(const SaLimit *limit, uint8_t value)
{
    uint8_t top = limit->is_rate ? IB_RATE_120 : limit->greatest, lower = 0;

    for (uint8_t code = limit->least; code <= top; code++) {
        if (sa_rank(limit, code) < sa_rank(limit, value) &&
            sa_rank(limit, code) > sa_rank(limit, lower)) {
            lower = code;
        }
    }
    return lower;
}

bool sa_choose(const SaQuery *query, const SaLimit *limit, uint8_t most,
               uint8_t *record)
{
    uint8_t given = sa_limit_value(query->in, limit);
    uint8_t value = sa_admits(query, limit, most) ? most :
                    sa_selector(query, limit) == IB_SA_EXACTLY ? given :
                    sa_next_lower(limit, given);

    ib_put(record, limit->field, IB_SA_LIMIT(IB_SA_EXACTLY, value));
    return value >= limit->least && sa_admits(query, limit, value) &&
           sa_rank(limit, value) <= sa_rank(limit, most);
}

void sa_copy(const SaQuery *query, const SaComponent *components,
             uint8_t *record)
{
    for (const SaComponent *c = components; c->bit; c++) {
        if (query->mask & c->bit) {
            ib_put(record, c->field, ib_get(query->in, c->field));
        }
    }
}

void ib_sa_limit_link(IbSaLink *link, const uint8_t *port_info)
{
    static const uint8_t rates[IB_WIDTH_12X + 1][IB_SPEED_QDR + 1] = {
        [IB_WIDTH_1X] = {
            [IB_SPEED_SDR] = IB_RATE_2_5,
            [IB_SPEED_DDR] = IB_RATE_5,
            [IB_SPEED_QDR] = IB_RATE_10,
        },
        [IB_WIDTH_4X] = {
            [IB_SPEED_SDR] = IB_RATE_10,
            [IB_SPEED_DDR] = IB_RATE_20,
            [IB_SPEED_QDR] = IB_RATE_40,
        },
        [IB_WIDTH_8X] = {
            [IB_SPEED_SDR] = IB_RATE_20,
            [IB_SPEED_DDR] = IB_RATE_40,
            [IB_SPEED_QDR] = IB_RATE_80,
        },
        [IB_WIDTH_12X] = {
            [IB_SPEED_SDR] = IB_RATE_30,
            [IB_SPEED_DDR] = IB_RATE_60,
            [IB_SPEED_QDR] = IB_RATE_120,
        },
    };
    unsigned width = ib_get(port_info, IB_PI_WIDTH_ACTIVE);
    unsigned speed = ib_get(port_info, IB_PI_SPEED_ACTIVE);
    unsigned mtu = ib_get(port_info, IB_PI_MTU_CAP);
    uint8_t rate = width <= IB_WIDTH_12X && speed <= IB_SPEED_QDR ?
                   rates[width][speed] : 0;

    mtu = CLAMP(mtu, IB_MTU_256, IB_MTU_4096);
    link->mtu = MIN_NON_ZERO(link->mtu, mtu);
    link->rate = sa_slower(link->rate, rate ?: IB_RATE_2_5);
}

uint8_t sa_mtu(const IbSa *sa, uint16_t lid)
{
    return MIN_NON_ZERO(sa->ports[lid].link.mtu, sa->trunk.mtu);
}

uint8_t sa_rate(const IbSa *sa, uint16_t lid)
{
    return sa_slower(sa->ports[lid].link.rate, sa->trunk.rate);
}
