/*
 * The generations of the adapter, and the width and speed of its links
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "model.h"

/* The IDs are those of Open MPI's table of devices. */
static const EhcaGeneration generations[EHCA_MODEL__MAX] = {
    [EHCA_MODEL_EHCA1] = {
        .number = 1, .vendor_id = EHCA_VENDOR_ID, .device_id = 0,
        .hw_version = 0x01000002, .mtu = IB_MTU_2048,
        .width = IB_WIDTH_12X, .speed = IB_SPEED_SDR,
    },
    [EHCA_MODEL_EHCA2] = {
        .number = 2, .vendor_id = EHCA_VENDOR_ID, .device_id = 1,
        .hw_version = 0x02000020, .mtu = IB_MTU_4096,
        .width = IB_WIDTH_4X, .speed = IB_SPEED_DDR,
        .max_page_code = EHCA_PAGE_CODE_16M,
        .srq = true, .small_queues = true, .parallel_hcalls = true,
    },
};

typedef struct EhcaLinkChoice {
    const char *name;
    uint8_t code;
} EhcaLinkChoice;

static const EhcaLinkChoice widths[] = {
    { "1x", IB_WIDTH_1X }, { "4x", IB_WIDTH_4X }, { "8x", IB_WIDTH_8X },
    { "12x", IB_WIDTH_12X },
    { "1", IB_WIDTH_1X }, { "4", IB_WIDTH_4X }, { "8", IB_WIDTH_8X },
    { "12", IB_WIDTH_12X }, { }
};

static const EhcaLinkChoice speeds[] = {
    { "sdr", IB_SPEED_SDR }, { "ddr", IB_SPEED_DDR }, { "qdr", IB_SPEED_QDR },
    { }
};

/*
 * The code of *@name, or 0 if it has none.  A property that is not set takes
 * the name of @fallback, so that it can be read.
 */
static uint8_t ehca_link_code(const EhcaLinkChoice *choice, char **name,
                              uint8_t fallback)
{
    while (choice->name && (*name ? g_ascii_strcasecmp(*name, choice->name) :
                                    choice->code != fallback)) {
        choice++;
    }
    *name = *name ?: g_strdup(choice->name);
    return choice->code;
}

bool ehca_choose_link(EhcaState *s, Error **errp)
{
    const EhcaGeneration *gen = &generations[s->model];

    s->width = ehca_link_code(widths, &s->width_name, gen->width);
    s->speed = ehca_link_code(speeds, &s->speed_name, gen->speed);
    if (!s->width) {
        error_setg(errp, "width must be 1x, 4x, 8x or 12x, not '%s'",
                   s->width_name);
    } else if (!s->speed) {
        error_setg(errp, "speed must be sdr, ddr or qdr, not '%s'",
                   s->speed_name);
    }
    return s->width && s->speed;
}

bool ehca_has_default_link(const EhcaState *s)
{
    return s->width == s->generation.width && s->speed == s->generation.speed;
}

void ehca_identify(EhcaState *s)
{
    EhcaGeneration *gen = &s->generation;

    *gen = generations[s->model];
    if (ehca_is_format1(s)) {
        gen->vendor_id = EHCA_GUID_OUI;
        gen->device_id = gen->number;
        gen->max_page_code = MIN(gen->max_page_code, EHCA_PAGE_CODE_64K);
    }
    s->hca.node.vendor_id = gen->vendor_id;
    s->hca.node.device_id = gen->device_id;
}
