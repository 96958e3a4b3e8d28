/*
 * eHCA qtests: a machine whose CPU runs a few instructions under TCG
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "running-cpu.h"

static bool wait_in_host_time(HcaIo *io, unsigned round)
{
    g_usleep(10000);
    return round < 3000;
}

Fixture *machine_start_cpu(const char *devices, const uint32_t *code,
                           size_t count)
{
    g_autofree char *firmware = temp_file(), *quoted = g_shell_quote(firmware);
    g_autofree char *options = g_strdup_printf(
        "-M cap-cfpc=broken,cap-ibs=broken,cap-ccf-assist=off -accel tcg "
        "-bios %s %s", quoted, devices);
    size_t size = CPU_ENTRY + count * sizeof(*code);
    g_autofree char *image = g_malloc0(size);
    Fixture *f;

    for (size_t i = 0; i < count; i++) {
        stl_be_p(image + CPU_ENTRY + i * sizeof(*code), code[i]);
    }
    g_assert_true(g_file_set_contents(firmware, image, size, NULL));
    f = machine_start(g_intern_string(options));
    unlink(firmware);
    f->io.wait = wait_in_host_time;
    attach_adapter(f, f->hca, 0, PORTS_UP);
    return f;
}
