/*
 * The InfiniPath's EEPROM, on a two-wire bus
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IPATH_EEPROM_H
#define HW_RDMA_IPATH_EEPROM_H

#include "state.h"

/* Fill the part as the factory did. */
void ipath_eeprom_init(IpathEeprom *e, uint64_t guid);
/* Release the bus.  The contents stay. */
void ipath_eeprom_reset(IpathEeprom *e);
/* The host releases each line (true) or pulls it low. */
void ipath_eeprom_drive(IpathState *s, bool clock, bool data);
bool ipath_eeprom_data(const IpathEeprom *e);

#endif
