/*
 * Sections, the undoing of a refused load, and capped lists
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qemu/bswap.h"
#include "qemu/error-report.h"
#include "qobject/json-writer.h"
#include "hw/rdma/format1.h"
#include "hw/rdma/ib/core/loop.h"
#include "hw/rdma/ib/vmstate.h"
#include "migration/qemu-file-types.h"
#include "trace.h"

/* Bytes to copy back to @opaque, or else a function to call with it */
typedef struct IbUndo {
    void *opaque;
    GBytes *bytes;
    void (*undo)(void *opaque);
    GDestroyNotify destroy;
} IbUndo;

static GSList *undos;       /* the latest first */
static GSList *reached;     /* the devices that the latest stream has had */
static void *loading;       /* the device whose section is being read */

static void ib_undo_add(IbUndo undo)
{
    undos = g_slist_prepend(undos, g_memdup2(&undo, sizeof(undo)));
}

void ib_undo_keep(void *data, size_t size)
{
    ib_undo_add((IbUndo) { .opaque = data, .bytes = g_bytes_new(data, size) });
}

void ib_undo_call(void (*undo)(void *opaque), void *opaque,
                  GDestroyNotify destroy)
{
    ib_undo_add((IbUndo) { .opaque = opaque, .undo = undo,
                           .destroy = destroy });
}

static void ib_undo_copy_back(void *item, void *unused)
{
    const IbUndo *undo = item;

    if (undo->bytes) {
        memcpy(undo->opaque, g_bytes_get_data(undo->bytes, NULL),
               g_bytes_get_size(undo->bytes));
    }
}

static void ib_undo_run(void *item, void *unused)
{
    const IbUndo *undo = item;

    if (undo->undo) {
        undo->undo(undo->opaque);
    }
}

static void ib_undo_free(void *item)
{
    IbUndo *undo = item;

    if (undo->destroy) {
        undo->destroy(undo->opaque);
    }
    g_bytes_unref(undo->bytes);
    g_free(undo);
}

void ib_undo_finish(bool refused)
{
    if (refused) {
        g_slist_foreach(undos, ib_undo_copy_back, NULL);
        g_slist_foreach(undos, ib_undo_run, NULL);
        /* The queues that senders waited for are empty now. */
        ib_loop_unblock();
    }
    g_slist_free_full(g_steal_pointer(&undos), ib_undo_free);
    g_slist_free(g_steal_pointer(&reached));
}

void ib_undo_if_missed(const void *device)
{
    if (reached && !loading && !g_slist_find(reached, device)) {
        ib_undo_finish(true);
    }
}

bool ib_vmstate_is_loading(const void *device)
{
    return loading == device;
}

bool ib_vmstate_check_idle(Error **errp)
{
    if (loading) {
        error_setg(errp, "An InfiniBand device is loading its state");
    }
    return !loading;
}

bool ib_section_is_format1(void *opaque, int version_id)
{
    return version_id == 1;
}

int ib_section_put(QEMUFile *f, void *opaque, size_t size,
                   const VMStateField *field, JSONWriter *vmdesc)
{
    const IbSection *section = container_of(field->info, IbSection, info);
    g_autofree char *label = section->label(opaque);
    int ret;

    trace_ib_vmstate_save(label, field->version_id);
    if (!vmdesc) {
        return vmstate_save_state(f, section->body, opaque, NULL);
    }
    /* scripts/analyze-migration.py expects this of a field of type struct. */
    json_writer_start_object(vmdesc, "struct");
    ret = vmstate_save_state(f, section->body, opaque, vmdesc);
    json_writer_end_object(vmdesc);
    return ret;
}

static int ib_section_load(QEMUFile *f, const VMStateDescription *body,
                           void *opaque, int version_id)
{
    int ret;

    if (ib_section_is_format1(opaque, version_id)) {
        return ib_format1_load(f, body, opaque);
    }
    ret = vmstate_load_state(f, body, opaque, version_id);
    if (qemu_file_get_error(f) == -EIO) {
        error_report("the saved state is truncated");
        return -EIO;
    }
    return ret;
}

int ib_section_get(QEMUFile *f, void *opaque, size_t size,
                   const VMStateField *field)
{
    const IbSection *section = container_of(field->info, IbSection, info);
    g_autofree char *label = section->label(opaque);
    Location location;
    int ret;

    /* QEMU does not say where a stream begins, but it has each device once. */
    if (g_slist_find(reached, opaque)) {
        ib_undo_finish(false);
    }
    reached = g_slist_prepend(reached, opaque);

    trace_ib_vmstate_load(label, field->version_id);
    /* This puts the label before each message of the validators. */
    loc_push_none(&location);
    loc_set_file(label, 0);
    loading = opaque;
    ret = ib_section_load(f, section->body, opaque, field->version_id);
    loading = NULL;
    loc_pop(&location);

    if (ret) {
        trace_ib_vmstate_refuse(label, field->version_id, ret);
        ib_undo_finish(true);
    }
    return ret;
}

/* The elements stay out of the vmdesc, which would otherwise grow with them. */
void ib_list_put(IbListStream *list, void *element)
{
    if (!list->error) {
        qemu_put_byte(list->file, 1);
        list->error = vmstate_save_state(list->file, list->field->vmsd, element,
                                         NULL);
    }
}

int ib_list_put_all(QEMUFile *f, void *owner, size_t size,
                    const VMStateField *field, JSONWriter *vmdesc)
{
    IbListStream list = { .file = f, .field = field };

    container_of(field->info, IbListType, info)->save(&list, owner);
    qemu_put_byte(f, 0);
    return list.error;
}

bool ib_list_get(IbListStream *list, void *element)
{
    const VMStateDescription *vmsd = list->field->vmsd;

    return !vmstate_load_state(list->file, vmsd, element, vmsd->version_id);
}

int ib_list_get_all(QEMUFile *f, void *owner, size_t size,
                    const VMStateField *field)
{
    const IbListType *type = container_of(field->info, IbListType, info);
    IbListStream list = { .file = f, .field = field };

    for (; qemu_get_byte(f); list.count++) {
        if (!type->load(&list, owner)) {
            error_report("element %u of the saved %s is invalid, or one too "
                         "many", list.count, field->name);
            return -EINVAL;
        }
    }
    return 0;
}

static int ib_bytes_get(QEMUFile *f, void *opaque, size_t max,
                        const VMStateField *field)
{
    uint8_t *object = opaque;
    size_t length = lduw_he_p(object + field->size_offset);

    if (length > max) {
        error_report("the saved '%s' is longer than %zu bytes", field->name,
                     max);
        return -EINVAL;
    }
    qemu_get_buffer(f, object + field->start, length);
    return 0;
}

static int ib_bytes_put(QEMUFile *f, void *opaque, size_t max,
                        const VMStateField *field, JSONWriter *vmdesc)
{
    const uint8_t *object = opaque;

    qemu_put_buffer(f, object + field->start,
                    lduw_he_p(object + field->size_offset));
    return 0;
}

const VMStateInfo vmstate_info_ib_bytes = {
    .name = "ib-bytes",
    .get = ib_bytes_get,
    .put = ib_bytes_put,
};
