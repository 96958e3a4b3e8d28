/*
 * eHCA fuzzers: the migration stream
 *
 * An input has no stream of its own, which a new format would make worthless.
 * It works the machine, and says how to alter what is then saved.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include <zlib.h>
#include "hw/rdma/ib/sealed.h"
#include "fabric.h"
#include "medium.h"
#include "qapi/error.h"
#include "rig.h"

/* Offsets in a frame */
enum { SEAL_LENGTH = 8, SEAL_CRC = 12, SEAL_BODY = 16 };
#define CRC_SIZE    4
/* Between a section's name and its frame: the instance and the version */
#define SECTION_IDS 8

static void get_busy(void)
{
    static const char *const faults[] = {
        "packet=delay,delay=1s,nth=3", "irq=late,delay=1s",
        "link=flap,port=2,after=20s", "hcall=H_QUERY_MW,status=H_BUSY",
    };
    static const uint8_t zeros[32];

    for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
        ib_fault_add(adapter->hca.node.hooks.debug, faults[i], &error_abort);
    }
    step_ethernet(&(Input) { zeros, sizeof(zeros) });
    step_ipoib(&(Input) { (const uint8_t[]) { 1 }, 1 });
    hca_arm_cq(&rig.cqs[0], HCA_ARM_NEXT);
    hca_alloc_mr(&rig.hca, &rig.mrs[MR_SPARE], &(HcaMrAttr) { 0x3000 });
    hca_register_mr_pages(&rig.hca, &rig.mrs[MR_SPARE], 0, 1);
    post_everything();
    machine_wait(SCALE_US);
    post_everything();
}

/* The offset of one device's frame; the adapter's has the most to check. */
static size_t any_frame(Input *in, const GByteArray *stream)
{
    const uint32_t magic = cpu_to_be32(IB_SEAL_MAGIC);
    const uint8_t *at = stream->data, *end = at + stream->len;
    size_t frames[16], adapters = 0;
    unsigned count = 0, choice = take(in, 1);

    while ((at = memmem(at, end - at, &magic, sizeof(magic)))) {
        g_assert(count < ARRAY_SIZE(frames));
        if (!memcmp(at - SECTION_IDS - strlen(TYPE_EHCA), TYPE_EHCA,
                    strlen(TYPE_EHCA))) {
            adapters = at - stream->data;
        }
        frames[count++] = at - stream->data;
        at += SEAL_BODY + ldl_be_p(at + SEAL_LENGTH);
    }
    g_assert(adapters);
    return choice < 128 ? frames[choice % count] : adapters;
}

/*
 * Most of a body is tables that are all but empty, so places are counted in
 * words that differ from the one before.
 */
static size_t any_place(Input *in, const uint8_t *body, size_t size)
{
    g_autoptr(GArray) places = g_array_new(false, true, sizeof(size_t));
    size_t place;

    g_array_set_size(places, 1);
    for (place = 8; place + 8 <= size; place += 8) {
        if (ldq_he_p(body + place) != ldq_he_p(body + place - 8)) {
            g_array_append_val(places, place);
        }
    }
    place = g_array_index(places, size_t, take(in, 2) % places->len);
    return (place + size + below(in, 16) - 4) % size;
}

static void alter(Input *in, GByteArray *body)
{
    size_t at = any_place(in, body->data, body->len), left = body->len - at;
    unsigned size = ONE_OF(in, 1, 1, 1, 2, 4, 8);
    uint8_t *bytes = body->data + at;

    size = MIN(size, pow2floor(left));
    switch (below(in, 8)) {
    case 0:
    case 1:
        stn_be_p(bytes, size, take(in, size));
        break;
    case 2:
    case 3:
        stn_be_p(bytes, size, ldn_be_p(bytes, size) + (int8_t)take(in, 1));
        break;
    case 4:
        bytes[0] ^= 1 << below(in, 8);
        break;
    case 5:
        stn_be_p(bytes, size, ONE_OF(in, 0, 1, -1, BIT_ULL(8 * size - 1),
                                     BIT_ULL(8 * size - 1) - 1));
        break;
    case 6:
        size = take(in, 1);
        g_byte_array_remove_range(body, at, MIN(size, left - 1));
        break;
    default:
        /* What follows comes twice, as a count that has grown needs it. */
        size = take(in, 1);
        g_byte_array_set_size(body, body->len + MIN(size, left));
        memmove(body->data + at + MIN(size, left), body->data + at, left);
    }
}

static void forge_frame(Input *in, GByteArray *stream)
{
    size_t at = any_frame(in, stream);
    size_t length = ldl_be_p(stream->data + at + SEAL_LENGTH);
    size_t after = at + SEAL_BODY + length + CRC_SIZE;
    size_t rest = stream->len - after;
    g_autoptr(GByteArray) body = g_byte_array_new();
    uint8_t *frame;

    g_byte_array_append(body, stream->data + at + SEAL_BODY, length);
    for (unsigned count = ONE_OF(in, 1, 1, 2, 3); count--;) {
        alter(in, body);
    }
    g_byte_array_set_size(stream, stream->len + body->len);
    frame = stream->data + at;
    memmove(frame + SEAL_BODY + body->len + CRC_SIZE, stream->data + after,
            rest);
    g_byte_array_set_size(stream, stream->len - length);
    memcpy(frame + SEAL_BODY, body->data, body->len);
    stl_be_p(frame + SEAL_BODY + body->len, crc32(0, body->data, body->len));
    stl_be_p(frame + SEAL_LENGTH, body->len);
    stl_be_p(frame + SEAL_CRC, crc32(0, frame, SEAL_CRC));
}

/* Damage that no CRC covers up */
static void break_frame(Input *in, GByteArray *stream)
{
    size_t at = any_frame(in, stream);
    size_t size = SEAL_BODY + ldl_be_p(stream->data + at + SEAL_LENGTH);
    uint8_t flip = take(in, 1);

    at += take(in, below(in, 3)) % (size + CRC_SIZE);
    if (flip) {
        stream->data[at] ^= flip;
    } else {
        g_byte_array_set_size(stream, at);
    }
}

/* The input's first steps come before the save, and the others after. */
static void load_altered(Input *in)
{
    g_autoptr(State) state = NULL;
    bool broken;

    take_steps(in, below(in, 8));
    state = state_save();
    broken = below(in, 32) == 31;
    (broken ? break_frame : forge_frame)(in, state_stream(state));
    if (state_load(state)) {
        g_assert(!broken);
        post_everything();
        machine_wait(3 * NANOSECONDS_PER_SECOND);
    } else {
        forget_irqs();
        machine_wait(SCALE_MS);
    }
}

const Target migration_target = {
    .name = "migration",
    .devices = SWITCH ADAPTER ",netdev2=n0" ON_SWITCH
               "-device ib-link,switch=sw,netdev=n1 " GATEWAY,
    .steps = TRAFFIC_AND(step_packet, step_packet, step_resource, step_ethernet,
                         step_ipoib, step_query, step_cable),
    .prepare = get_busy,
    .begin = load_altered,
};
