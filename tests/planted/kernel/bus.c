/*
 * The toy kernel: the first adapter, and the driver that is bound to it
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "kernel.h"

static AdapterNode adapter;
static bool has_adapter;
static const Driver *driver;
static void *device;

/* Requires Open Firmware. */
void bus_init(void)
{
    has_adapter = firmware_find_adapters(&adapter, 1);
}

void ibmebus_register_driver(const Driver *new_driver)
{
    int error;

    driver = new_driver;
    error = has_adapter ? driver->probe(adapter.handle, &device) : 0;
    if (error) {
        print("ehca: probe of %s failed with error -%u\n", adapter.location,
              -error);
        device = NULL;
    }
}

void ibmebus_unregister_driver(void)
{
    if (device) {
        driver->remove(device);
    }
    driver = NULL;
    device = NULL;
}

bool bus_has_device(void)
{
    return device;
}

bool bus_wait_for_port(unsigned ms)
{
    return sleep_until(driver->port_is_active, device, deadline_in(ms));
}

const Workload *bus_find_workload(const char *name)
{
    if (!driver) {
        return NULL;
    }
    for (const Workload *each = driver->workloads; each->name; each++) {
        if (!strcmp(each->name, name)) {
            return each;
        }
    }
    return NULL;
}

int bus_run_workload(const Workload *workload)
{
    return device ? workload->run(device) : -ENODEV;
}
