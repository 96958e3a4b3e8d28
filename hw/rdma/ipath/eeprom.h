/*
 * The InfiniPath's EEPROM, on a two-wire bus
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IPATH_EEPROM_H
#define HW_RDMA_IPATH_EEPROM_H

#include "abi.h"

typedef struct IpathEeprom {
    uint8_t bytes[IPATH_EEPROM_SIZE];

    bool clock;             /* the levels that the host gave the lines last */
    bool data;
    bool pulling;           /* the part holds the data line low */

    bool selected;          /* between a START and the end of the transfer */
    bool addressed;         /* the byte after the START is through */
    bool reading;
    uint8_t offset;
    uint8_t shift;          /* the byte that is on its way */
    uint8_t clocks;         /* of that byte so far; the ninth acknowledges */
} IpathEeprom;

/* Fill the part as the factory did. */
void ipath_eeprom_init(IpathEeprom *e, uint64_t guid);
/* Release the bus.  The contents stay. */
void ipath_eeprom_reset(IpathEeprom *e);
/* The host releases each line (true) or pulls it low. */
void ipath_eeprom_drive(IpathEeprom *e, bool clock, bool data);
bool ipath_eeprom_data(const IpathEeprom *e);

#endif
