/*
 * eHCA fuzzers: the migration stream
 *
 * An input has no stream of its own, which a new format would make worthless.
 * It works the machine, and says how to alter what is then saved, or which
 * section to replace with an altered one of format 1 from tests/streams.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "qemu/osdep.h"
#include <zlib.h>
#include "fabric.h"
#include "medium.h"
#include "qapi/error.h"
#include "rig.h"

/* In a section's header, an instance and a version follow the name. */
#define AFTER_NAME 8

/* Offsets in a frame of format 1 */
enum { FRAME_LENGTH = 8, FRAME_CRC = 12, FRAME_BODY = 16 };

static void get_busy(void)
{
    static const char *const faults[] = {
        "packet=delay,delay=1s,nth=3", "irq=late,delay=1s",
        "link=flap,port=2,after=20s", "hcall=H_QUERY_MW,status=H_BUSY",
    };
    static const uint8_t zeros[32];
    static unsigned starts;

    /* Each load parses each fault, which is slow, so a start has only one. */
    ib_fault_add(adapter->hca.node.hooks.debug,
                 faults[starts++ % ARRAY_SIZE(faults)], &error_abort);
    step_ethernet(&(Input) { zeros, sizeof(zeros) });
    step_ipoib(&(Input) { (const uint8_t[]) { 1 }, 1 });
    hca_arm_cq(&rig.cqs[0], HCA_ARM_NEXT);
    hca_alloc_mr(&rig.hca, &rig.mrs[MR_SPARE], &(HcaMrAttr) { 0x3000 });
    hca_register_mr_pages(&rig.hca, &rig.mrs[MR_SPARE], 0, 1);
    post_everything();
    machine_wait(SCALE_US);
    post_everything();
}

/* One of our sections; the adapter's has the most to check. */
static Section any_section(Input *in, const Stream *stream)
{
    Section sections[ARRAY_SIZE(stream->sections)] = { }, adapters = { };
    unsigned count = 0, choice = take(in, 1);

    for (unsigned i = 0; i < stream->count; i++) {
        Section section = stream->sections[i];

        if (!strcmp(section.name, TYPE_EHCA)) {
            sections[count++] = adapters = section;
        } else if (g_str_has_prefix(section.name, "ib-")) {
            sections[count++] = section;
        }
    }
    g_assert(adapters.size);
    return choice < 128 ? sections[choice % count] : adapters;
}

/*
 * Most of a body is tables that are all but empty, so places are counted in
 * words that differ from the one before.  Returns how many follow the first,
 * or stops at the @nth and sets *@place.
 */
static UNCHECKED unsigned
count_places(const uint64_t *words, size_t size, unsigned nth, size_t *place)
{
    unsigned count = 0;

    for (size_t i = 1; i < size / 8 && count < nth; i++) {
        if (words[i] != words[i - 1]) {
            *place = 8 * i;
            count++;
        }
    }
    return count;
}

static size_t any_place(Input *in, const void *body, size_t size)
{
    size_t last, place = 0;
    unsigned count = 1 + count_places(body, size, UINT_MAX, &last);

    count_places(body, size, take(in, 2) % count, &place);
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

static void alter_some(Input *in, GByteArray *body)
{
    for (unsigned count = ONE_OF(in, 1, 1, 2, 3); count--;) {
        alter(in, body);
    }
}

/* A copy to alter, in a buffer that is used again */
static GByteArray *copy_body(const void *bytes, size_t size)
{
    static GByteArray *body;

    body = body ?: g_byte_array_new();
    return g_byte_array_append(g_byte_array_set_size(body, 0), bytes, size);
}

static void replace_section(Stream *stream, Section section,
                            GByteArray *contents)
{
    size_t after = section.start + section.size;

    g_byte_array_append(contents, stream_at(stream, after),
                        stream->bytes->usage - after);
    stream_replace_end(stream, section.start, contents->data, contents->len);
}

static void alter_section(Input *in, Stream *stream)
{
    Section section = any_section(in, stream);
    GByteArray *body = copy_body(stream_at(stream, section.start),
                                 section.size);

    alter_some(in, body);
    replace_section(stream, section, body);
}

/* What the first release saved, uncompressed and end to end */
static const GString *format_1_streams(void)
{
    static GString *streams;
    char chunk[4096];
    FILE *xz;

    if (!streams) {
        streams = g_string_new(NULL);
        xz = popen("xz -dc \"${EHCA_STREAMS:-tests/streams}\"/v1-*.xz", "r");
        for (size_t size; (size = fread(chunk, 1, sizeof(chunk), xz));) {
            g_string_append_len(streams, chunk, size);
        }
        if (pclose(xz)) {
            fail("EHCA_STREAMS must name the folder tests/streams");
        }
    }
    return streams;
}

/* The kept frames of the sections called @name */
static const GPtrArray *format_1_frames(const char *name)
{
    static GData *by_name;
    g_autofree char *key = g_strdup_printf("%c%s", (int)strlen(name), name);
    GPtrArray *frames = g_datalist_get_data(&by_name, key);
    const GString *streams = format_1_streams();
    char *end = streams->str + streams->len;
    size_t length = strlen(key);

    if (frames) {
        return frames;
    }
    frames = g_ptr_array_new();
    for (char *at = streams->str; (at = memmem(at, end - at, key, length));
         at++) {
        if (!memcmp(at + length + AFTER_NAME, "IBST", 4)) {
            g_ptr_array_add(frames, at + length + AFTER_NAME);
        }
    }
    g_assert(frames->len);
    g_datalist_set_data(&by_name, key, frames);
    return frames;
}

/* The body of a kept frame of the same type as @section */
static GByteArray *any_format_1_body(Input *in, Section section)
{
    const GPtrArray *frames = format_1_frames(section.name);
    const uint8_t *frame = frames->pdata[below(in, frames->len)];

    return copy_body(frame + FRAME_BODY, ldl_be_p(frame + FRAME_LENGTH));
}

/* With @wrong_crc, a bit is flipped after the CRCs have been computed. */
static void forge_format_1(Input *in, Stream *stream, bool wrong_crc)
{
    Section section = any_section(in, stream);
    GByteArray *frame = any_format_1_body(in, section);
    uint8_t header[FRAME_BODY] = { 'I', 'B', 'S', 'T', 0, 0, 0, 1 }, crc[4];

    alter_some(in, frame);
    stl_be_p(header + FRAME_LENGTH, frame->len);
    stl_be_p(header + FRAME_CRC, crc32(0, header, FRAME_CRC));
    stl_be_p(crc, crc32(0, frame->data, frame->len));
    g_byte_array_prepend(frame, header, sizeof(header));
    g_byte_array_append(frame, crc, sizeof(crc));
    if (wrong_crc) {
        size_t at = take(in, below(in, 4)) % frame->len;

        frame->data[at] ^= 1 << below(in, 8);
    }
    stl_be_p(stream_at(stream, section.start - sizeof(uint32_t)), 1);
    replace_section(stream, section, frame);
}

static void truncate_section(Input *in, Stream *stream)
{
    Section section = any_section(in, stream);

    stream->bytes->usage = section.start + take(in, 3) % section.size;
}

/* The input's first steps come before the save, and the others after. */
static void load_altered(Input *in)
{
    g_autoptr(State) state = NULL;
    enum { FORMAT_1 = 24, WRONG_CRC = 30, TRUNCATED, DAMAGES };
    unsigned choice, damage;

    take_steps(in, below(in, 8));
    state = state_save();
    choice = take(in, 1);
    damage = choice % DAMAGES;
    if (damage == TRUNCATED) {
        truncate_section(in, state_stream(state));
    } else if (damage >= FORMAT_1) {
        forge_format_1(in, state_stream(state), damage == WRONG_CRC);
    } else {
        alter_section(in, state_stream(state));
    }
    if (state_load(state)) {
        g_assert(damage != TRUNCATED && damage != WRONG_CRC);
        post_everything();
        machine_wait(choice / DAMAGES >= 6 ? 3 * NANOSECONDS_PER_SECOND :
                                             SCALE_MS);
    } else {
        /* If QEMU has refused a footer, the adapter may have been loaded. */
        machine_wait(SCALE_MS);
        ehca_reset(adapter);
        forget_irqs();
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
