/*
 * The InfiniPath's EEPROM, on a two-wire bus
 *
 * The part has no device address, so QEMU's I2C models do not fit: the byte
 * after a START is the offset and the direction (qib_twsi_blk_rd).
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "qemu/cutils.h"
#include "eeprom.h"
#include "hooks.h"
#include "trace.h"

void ipath_eeprom_init(IpathEeprom *e, uint64_t guid)
{
    IpathFlash *flash = (IpathFlash *)e->bytes;
    uint8_t sum = 0;

    *flash = (IpathFlash) {
        .version = 2,
        .length = sizeof(*flash),
        .guid = cpu_to_be64(guid),
        .guid_count = 1,
        /* qib_get_eeprom_info() complains of any other comment. */
        .comment = "Tested successfully",
    };
    snprintf(flash->serial, sizeof(flash->serial), "QE%08X", (uint32_t)guid);
    strpadcpy(flash->made, sizeof(flash->made), "20060601", 0);
    memcpy(flash->tested, flash->made, sizeof(flash->tested));
    for (size_t i = 0; i < sizeof(*flash); i++) {
        sum += e->bytes[i];
    }
    flash->checksum = ~sum;
    ipath_eeprom_reset(e);
}

void ipath_eeprom_reset(IpathEeprom *e)
{
    e->clock = e->data = true;
    e->pulling = e->selected = false;
}

bool ipath_eeprom_data(const IpathEeprom *e)
{
    return e->data && !e->pulling;
}

static uint8_t *ipath_eeprom_next(IpathEeprom *e)
{
    uint8_t *byte = &e->bytes[e->offset];

    e->offset = (e->offset + 1) % IPATH_EEPROM_SIZE;
    return byte;
}

static bool ipath_eeprom_is_sending(const IpathEeprom *e)
{
    return e->addressed && e->reading;
}

static void ipath_eeprom_clock_rises(IpathEeprom *e)
{
    if (++e->clocks <= 8) {
        e->shift = e->shift << 1 | e->data;
    } else if (ipath_eeprom_is_sending(e) && e->data) {
        /* The host has not acknowledged, and so wants no more. */
        e->selected = false;
    }
}

/* Returns whether the part acknowledges the byte. */
static bool ipath_eeprom_take_byte(IpathState *s)
{
    IpathEeprom *e = &s->eeprom;

    if (!e->addressed) {
        e->offset = e->shift >> 1;
        e->reading = e->shift & 1;
        e->selected = ipath_hook_eeprom_answers(s);
    } else {
        trace_ipath_eeprom(s->index, "write", e->offset, e->shift);
        *ipath_eeprom_next(e) = e->shift;
    }
    return e->selected;
}

static void ipath_eeprom_clock_falls(IpathState *s)
{
    IpathEeprom *e = &s->eeprom;
    unsigned offset = e->offset;

    if (e->clocks == 8) {
        e->pulling = !ipath_eeprom_is_sending(e) && ipath_eeprom_take_byte(s);
        return;
    }
    if (e->clocks > 8) {
        e->clocks = 0;
        e->addressed = true;
        if (e->reading) {
            e->shift = ipath_hook_eeprom_byte(s, offset, *ipath_eeprom_next(e));
            trace_ipath_eeprom(s->index, "read", offset, e->shift);
        }
    }
    e->pulling = ipath_eeprom_is_sending(e) && !(e->shift & 0x80);
}

void ipath_eeprom_drive(IpathState *s, bool clock, bool data)
{
    IpathEeprom *e = &s->eeprom;
    bool was_high = e->clock, data_changed = data != e->data;

    e->clock = clock;
    e->data = data;
    if (was_high && clock && data_changed) {
        /* A falling data line is a START, and a rising one a STOP. */
        e->selected = !data;
        e->addressed = e->pulling = false;
        e->clocks = 0;
    } else if (e->selected && clock && !was_high) {
        ipath_eeprom_clock_rises(e);
    } else if (e->selected && !clock && was_high) {
        ipath_eeprom_clock_falls(s);
    }
}
