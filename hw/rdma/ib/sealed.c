/*
 * A device's saved state, in a frame that shows any damage
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include <zlib.h>
#include "hw/rdma/ib/sealed.h"
#include "io/channel-buffer.h"
#include "migration/qemu-file.h"
#include "qemu/bswap.h"
#include "qemu/error-report.h"

#define CHUNK (64 * KiB)

/* After each struct QEMU peeks this far for a subsection, and fails at EOF. */
#define PADDING (2 + UINT8_MAX)

typedef struct Header {
    uint32_t magic, version, length, crc;
} Header;

/* What a device was before a load */
typedef struct Undo {
    const VMStateDescription *vmsd;
    void *opaque;
    GBytes *body;
} Undo;

/* Of the latest stream, in its order */
static GQueue undos = G_QUEUE_INIT;

static uint32_t checksum(const void *bytes, size_t size)
{
    return crc32_z(0, bytes, size);
}

static GBytes *save_body(const VMStateDescription *vmsd, void *opaque)
{
    g_autoptr(QIOChannelBuffer) buffer = qio_channel_buffer_new(CHUNK);
    g_autoptr(QEMUFile) f = qemu_file_new_output(QIO_CHANNEL(buffer));

    if (vmstate_save_state(f, vmsd, opaque, NULL) || qemu_fflush(f)) {
        return NULL;
    }
    return g_bytes_new_take(g_steal_pointer(&buffer->data), buffer->usage);
}

/* It takes @body over. */
static bool load_body(const VMStateDescription *vmsd, void *opaque,
                      GBytes *body)
{
    size_t size = g_bytes_get_size(body);
    g_autoptr(QIOChannelBuffer) buffer = qio_channel_buffer_new(0);
    g_autoptr(QEMUFile) f = qemu_file_new_input(QIO_CHANNEL(buffer));
    uint8_t rest[PADDING + 1];

    buffer->capacity = buffer->usage = size + PADDING;
    buffer->data = g_realloc(g_bytes_unref_to_data(body, &size), buffer->usage);
    memset(buffer->data + size, 0, PADDING);
    if (vmstate_load_state(f, vmsd, opaque, vmsd->version_id)) {
        return false;
    }
    if (qemu_get_buffer(f, rest, sizeof(rest)) != PADDING) {
        error_report("the saved state is not as long as its frame");
        return false;
    }
    return true;
}

int ib_seal_put(QEMUFile *f, void *opaque, size_t size,
                const VMStateField *field, JSONWriter *vmdesc)
{
    const IbSeal *seal = container_of(field->info, IbSeal, info);
    g_autoptr(GBytes) body = save_body(seal->body, opaque);
    size_t length = 0;
    const void *bytes = body ? g_bytes_get_data(body, &length) : NULL;
    Header header = {
        .magic = cpu_to_be32(IB_SEAL_MAGIC),
        .version = cpu_to_be32(IB_SEAL_VERSION),
        .length = cpu_to_be32(length),
    };

    if (!body || length > IB_SEAL_MAX_BODY) {
        g_autofree char *name = seal->name(opaque);

        error_report("%s: the state %s", name,
                     body ? "is too large to save" : "cannot be saved");
        return -EINVAL;
    }
    header.crc = cpu_to_be32(checksum(&header, offsetof(Header, crc)));
    qemu_put_buffer(f, (const uint8_t *)&header, sizeof(header));
    qemu_put_buffer(f, bytes, length);
    qemu_put_be32(f, checksum(bytes, length));
    return 0;
}

/* Memory is taken only as bytes arrive. */
static bool read_body(QEMUFile *f, GByteArray *body, uint32_t length)
{
    while (body->len < length) {
        size_t at = body->len, part = MIN(length - at, CHUNK);

        g_byte_array_set_size(body, at + part);
        if (qemu_get_buffer(f, body->data + at, part) != part) {
            return false;
        }
    }
    return true;
}

static GBytes *read_frame(QEMUFile *f, const char *name)
{
    g_autoptr(GByteArray) body = g_byte_array_new();
    const char *flaw = NULL;
    uint8_t crc[4];
    Header h;

    if (qemu_get_buffer(f, (uint8_t *)&h, sizeof(h)) != sizeof(h)) {
        flaw = "is truncated";
    } else if (be32_to_cpu(h.magic) != IB_SEAL_MAGIC) {
        flaw = "does not start with the magic number";
    } else if (be32_to_cpu(h.crc) != checksum(&h, offsetof(Header, crc))) {
        flaw = "has a wrong checksum in its header";
    } else if (be32_to_cpu(h.version) != IB_SEAL_VERSION) {
        error_report("%s: the saved state has format version %u, and this "
                     "build reads version %d", name, be32_to_cpu(h.version),
                     IB_SEAL_VERSION);
        return NULL;
    } else if (be32_to_cpu(h.length) > IB_SEAL_MAX_BODY) {
        flaw = "is too long";
    } else if (!read_body(f, body, be32_to_cpu(h.length)) ||
               qemu_get_buffer(f, crc, sizeof(crc)) != sizeof(crc)) {
        flaw = "is truncated";
    } else if ((uint32_t)ldl_be_p(crc) != checksum(body->data, body->len)) {
        flaw = "has a wrong checksum";
    }
    if (flaw) {
        error_report("%s: the saved state %s", name, flaw);
        return NULL;
    }
    return g_byte_array_free_to_bytes(g_steal_pointer(&body));
}

static void forget(void *item)
{
    g_bytes_unref(((Undo *)item)->body);
    g_free(item);
}

/* QEMU does not say where a stream begins, but a device comes once in each. */
static bool remember(const VMStateDescription *vmsd, void *opaque)
{
    Undo undo = { vmsd, opaque, save_body(vmsd, opaque) };

    for (const GList *item = undos.head; item; item = item->next) {
        if (((Undo *)item->data)->opaque == opaque) {
            g_queue_clear_full(&undos, forget);
            break;
        }
    }
    if (undo.body) {
        g_queue_push_tail(&undos, g_memdup2(&undo, sizeof(undo)));
    }
    return undo.body;
}

static void roll_back(void)
{
    while (!g_queue_is_empty(&undos)) {
        g_autofree Undo *undo = g_queue_pop_tail(&undos);

        load_body(undo->vmsd, undo->opaque, undo->body);
    }
}

int ib_seal_get(QEMUFile *f, void *opaque, size_t size,
                const VMStateField *field)
{
    const IbSeal *seal = container_of(field->info, IbSeal, info);
    g_autofree char *name = seal->name(opaque);
    g_autoptr(GBytes) body = read_frame(f, name);
    Location location;
    bool loaded;

    /* This puts the name before each message of the body's checks. */
    loc_push_none(&location);
    loc_set_file(name, 0);
    loaded = remember(seal->body, opaque) && body &&
             load_body(seal->body, opaque, g_steal_pointer(&body));
    if (!loaded) {
        roll_back();
    }
    loc_pop(&location);
    return loaded ? 0 : -EINVAL;
}
