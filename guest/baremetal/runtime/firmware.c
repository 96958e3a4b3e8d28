/*
 * Bare-metal runtime: Open Firmware's device tree, and RTAS
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "machine.h"

#define FAILURE 0xffffffffu
#define RTAS_ALIGN 0x10000

/* QEMU always boots on the first CPU. */
#define BOOT_CPU_SERVER 0

/*
 * Both interfaces take one array of 32-bit cells: what to do, the number of
 * arguments, the number of results, the arguments, and room for the results.
 */
enum { CELL_WHAT, CELL_NUM_ARGS, CELL_NUM_RESULTS, CELL_ARGS, MAX_CELLS = 12 };

#define CELL(pointer) ((uint32_t)(uintptr_t)(pointer))
#define COUNT(...) (sizeof((uint32_t[]) { __VA_ARGS__ }) / sizeof(uint32_t))
#define CELLS(what, results, ...) \
    ((uint32_t[MAX_CELLS]) { what, COUNT(__VA_ARGS__), results, __VA_ARGS__ })

#define client(service, ...) \
    firmware_call(client_entry, 0, CELLS(CELL(service), 1, __VA_ARGS__))
#define rtas(token, ...) \
    firmware_call(rtas_base, rtas_base, CELLS(token, 1, __VA_ARGS__))

static uint32_t client_entry, rtas_base;
static uint32_t token_set_xive, token_power_off, token_os_term;

/* Call Open Firmware or RTAS, and return the last result cell. */
static uint32_t firmware_call(uint32_t entry, uint32_t r4, uint32_t *cells)
{
    call_32bit(CELL(cells), r4, entry);
    return cells[CELL_ARGS + cells[CELL_NUM_ARGS] +
                 cells[CELL_NUM_RESULTS] - 1];
}

/* Returns the property's full length, or FAILURE. */
static uint32_t firmware_get_property(uint32_t node, const char *name,
                                      void *buf, uint32_t size)
{
    return client("getprop", node, CELL(name), CELL(buf), size);
}

/* Returns 0 if the property is missing. */
static uint32_t firmware_get_cell(uint32_t node, const char *name)
{
    uint32_t value = 0;

    firmware_get_property(node, name, &value, sizeof(value));
    return value;
}

static void firmware_get_string(uint32_t node, const char *name, char *buf,
                                uint32_t size)
{
    memset(buf, 0, size);
    firmware_get_property(node, name, buf, size - 1);
}

static uint32_t firmware_first_child(const char *path)
{
    return client("child", client("finddevice", CELL(path)));
}

static bool firmware_is_node(uint32_t node)
{
    return node && node != FAILURE;
}

void firmware_init(uint32_t client_interface)
{
    uint32_t node, instance, base;

    client_entry = client_interface;
    node = client("finddevice", CELL("/rtas"));
    token_set_xive = firmware_get_cell(node, "ibm,set-xive");
    token_power_off = firmware_get_cell(node, "power-off");
    token_os_term = firmware_get_cell(node, "ibm,os-term");

    instance = client("open", CELL("/rtas"));
    base = client("claim", 0, firmware_get_cell(node, "rtas-size"), RTAS_ALIGN);
    rtas_base = firmware_call(client_entry, 0,
                              CELLS(CELL("call-method"), 2,
                                    CELL("instantiate-rtas"), instance, base));
}

unsigned firmware_find_adapters(AdapterNode *nodes, unsigned max)
{
    unsigned count = 0;

    for (uint32_t node = firmware_first_child("/"); firmware_is_node(node);
         node = client("peer", node)) {
        char compatible[32];

        firmware_get_string(node, "compatible", compatible, sizeof(compatible));
        if (strcmp(compatible, "IBM,lhca")) {
            continue;
        }
        if (count < max) {
            AdapterNode *found = &nodes[count];

            firmware_get_string(node, "ibm,loc-code", found->location,
                                sizeof(found->location));
            if (firmware_get_property(node, "ibm,hca-handle", &found->handle,
                                      sizeof(found->handle)) !=
                sizeof(found->handle)) {
                fail("the adapter's node has no 8-byte ibm,hca-handle");
            }
        }
        count++;
    }
    return count;
}

uint32_t firmware_timebase_hz(void)
{
    for (uint32_t node = firmware_first_child("/cpus"); firmware_is_node(node);
         node = client("peer", node)) {
        uint32_t hz = firmware_get_cell(node, "timebase-frequency");

        if (hz) {
            return hz;
        }
    }
    fail("no CPU in the device tree has a timebase-frequency");
}

unsigned firmware_argument(const char *prefix)
{
    char line[128];
    unsigned value = 0;

    firmware_get_string(client("finddevice", CELL("/chosen")), "bootargs", line,
                        sizeof(line));
    for (const char *word = line; *word; word++) {
        const char *p = word, *wanted = prefix;

        if (word != line && word[-1] != ' ') {
            continue;
        }
        while (*wanted && *p == *wanted) {
            p++;
            wanted++;
        }
        if (!*wanted) {
            for (value = 0; *p >= '0' && *p <= '9' && value < 100000; p++) {
                value = value * 10 + *p - '0';
            }
        }
    }
    return value;
}

bool rtas_set_irq(uint32_t source, uint8_t priority)
{
    return token_set_xive &&
           rtas(token_set_xive, source, BOOT_CPU_SERVER, priority) == 0;
}

/* QEMU stops the machine only after the RTAS call returns, or not at all. */
static NORETURN void rtas_halt(void)
{
    for (;;) {
        cpu_sleep(INT32_MAX);
    }
}

void rtas_power_off(void)
{
    /* The arguments say which events may turn the power on again. */
    rtas(token_power_off, 0, 0);
    rtas_halt();
}

void rtas_report_panic(const char *message)
{
    rtas(token_os_term, CELL(message));
}

void rtas_terminate(const char *message)
{
    rtas_report_panic(message);
    rtas_halt();
}
