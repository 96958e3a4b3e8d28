/*
 * A bare-metal guest that runs sample.c once
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "machine.h"
#include "sample.h"

void guest_main(uint32_t client_interface)
{
    firmware_init(client_interface);
    print("%u failures\n", sample());
    rtas_power_off();
}
