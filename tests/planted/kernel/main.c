/*
 * The toy kernel: its boot, and the launcher's requests
 *
 * To the launcher and the emulator this looks like Linux with the agent.  It
 * loads ib_ehca.ko from the initramfs, and reports that module's mistakes as a
 * kernel with debugging options does.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "agent.h"
#include "kernel.h"

#define HEARTBEAT_MS 1000

static char request[8192];
static uint64_t next_heartbeat;

/* What is left of a deterministic run's requests */
static File script;

uint64_t heartbeat(void)
{
    if (has_passed(next_heartbeat)) {
        agent_reply('H', 0, NULL);
        next_heartbeat = deadline_in(HEARTBEAT_MS);
        if (!script.data) {
            agent_poll_input();
        }
    }
    return next_heartbeat;
}

static char main_next_scripted_byte(void)
{
    if (!script.size) {
        rtas_power_off();
    }
    script.size--;
    return *script.data++;
}

void guest_main(uint32_t client_interface)
{
    /* ehca.Kernel looks for the release, and for the terminals' name. */
    print("Linux version " KERNEL_RELEASE " (a toy, on hvterm)\n");
    firmware_init(client_interface);
    sleep_init();
    bus_init();
    traps_init();
    mmu_init();

    script = initramfs_find("etc/requests");
    agent_reply('R', 0, NULL);
    for (;;) {
        agent_read_request(request, sizeof(request), script.data ?
                           main_next_scripted_byte : agent_next_byte);
        next_heartbeat = deadline_in(HEARTBEAT_MS);
        msr_set(msr_get() | MSR_EE);
        agent_reply('X', shell_run(request), NULL);
    }
}
