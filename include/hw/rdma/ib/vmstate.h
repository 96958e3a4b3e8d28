/*
 * What the saved state of all InfiniBand devices shares
 *
 * docs/specs/formats.rst has the rules for changing a description.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_VMSTATE_H
#define HW_RDMA_IB_VMSTATE_H

#include "migration/vmstate.h"

/* The version of every section that this build saves */
#define IB_VMSTATE_VERSION 2

/* Sections */

typedef struct IbSection {
    VMStateInfo info;
    const VMStateDescription *body;
    /* The start of messages about the device; the caller frees it. */
    char *(*label)(void *opaque);
} IbSection;

int ib_section_get(QEMUFile *f, void *opaque, size_t size,
                   const VMStateField *field);
int ib_section_put(QEMUFile *f, void *opaque, size_t size,
                   const VMStateField *field, JSONWriter *vmdesc);
bool ib_section_is_format1(void *opaque, int version_id);

#define IB_SECTION_INFO(body, label)                                    \
    (const VMStateInfo *)&(const IbSection) {                           \
        { "struct", ib_section_get, ib_section_put }, &(body), label    \
    }

#define IB_SECTION_STATE(body, label) {                                 \
    .name = "state",                                                    \
    .version_id = IB_VMSTATE_VERSION,                                   \
    .vmsd = &(body),                                                    \
    .info = IB_SECTION_INFO(body, label),                               \
    .flags = VMS_SINGLE,                                                \
}

/*
 * The section of a device that is never unplugged.  The stream holds just the
 * fields and subsections of @body.  The layer around them exists because QEMU
 * neither names a device in messages nor tells it that its load has failed.
 */
#define IB_VMSTATE_SECTION(name_, body, label) {                        \
    .name = name_,                                                      \
    .version_id = IB_VMSTATE_VERSION,                                   \
    .minimum_version_id = 1,                                            \
    .fields = (const VMStateField[]) {                                  \
        {                                                               \
            .name = "format-1",                                         \
            .version_id = 1,                                            \
            .field_exists = ib_section_is_format1,                      \
            .info = IB_SECTION_INFO(body, label),                       \
            .flags = VMS_SINGLE,                                        \
        },                                                              \
        IB_SECTION_STATE(body, label),                                  \
        VMSTATE_END_OF_LIST()                                           \
    },                                                                  \
}

/*
 * An incoming migration can wait for bytes in the middle of a section, and the
 * monitor works meanwhile.  The state is not validated yet, so nothing else may
 * use it: ib_vmstate_check_idle() fails if any device is in that position.
 */
bool ib_vmstate_is_loading(const void *device);
bool ib_vmstate_check_idle(Error **errp);

/*
 * Refusals
 *
 * A machine can be continued after a load has failed, and the two ends of a
 * cable must agree.  So a pre_load notes how to undo the load, and a refusal
 * undoes it for all of our devices that the stream has reached.
 */

/* A refusal copies these bytes back.  They must hold no pointer or timer. */
void ib_undo_keep(void *data, size_t size);
#define IB_UNDO_KEEP(object, first, last)                               \
    ib_undo_keep(&(object)->first,                                      \
                 (char *)(&(object)->last + 1) - (char *)&(object)->first)

/*
 * A refusal calls these, the latest first, after it has copied all bytes back.
 * @destroy is optional, and is called with or without a refusal.
 */
void ib_undo_call(void (*undo)(void *opaque), void *opaque,
                  GDestroyNotify destroy);

/* Forget what has been noted; if @refused, undo it first. */
void ib_undo_finish(bool refused);

/*
 * QEMU can also refuse a stream between two of our sections, and tells nobody.
 * A device calls this at a reset, which undoes a load that has not reached it.
 * ib_attach() has ib_undo_finish(false) called once the machine runs.
 */
void ib_undo_if_missed(const void *device);

/*
 * Lists
 *
 * The bytes are those of VMSTATE_QTAILQ_V: 1 before each element, and 0 at the
 * end.  QEMU's own loader has no cap, and leaks an element that it refuses.
 */

typedef struct IbListStream {
    QEMUFile *file;
    const VMStateField *field;
    uint32_t count;         /* the elements so far */
    int error;
} IbListStream;

typedef struct IbListType {
    VMStateInfo info;
    /* Calls ib_list_put() for each element. */
    void (*save)(IbListStream *list, void *owner);
    /* Adds one element from ib_list_get(); false refuses the stream. */
    bool (*load)(IbListStream *list, void *owner);
} IbListType;

void ib_list_put(IbListStream *list, void *element);
bool ib_list_get(IbListStream *list, void *element);

int ib_list_get_all(QEMUFile *f, void *owner, size_t size,
                    const VMStateField *field);
int ib_list_put_all(QEMUFile *f, void *owner, size_t size,
                    const VMStateField *field, JSONWriter *vmdesc);

/* The owner is the described object.  @arg appears as list->field->start. */
#define VMSTATE_IB_LIST_WITH(name_, element, save, load, arg) {         \
    .name = name_,                                                      \
    .vmsd = &(element),                                                 \
    .start = (arg),                                                     \
    .info = (const VMStateInfo *)&(const IbListType) {                  \
        { "ib-list", ib_list_get_all, ib_list_put_all }, save, load     \
    },                                                                  \
    .flags = VMS_SINGLE,                                                \
}

#define VMSTATE_IB_LIST(name, element, save, load) \
    VMSTATE_IB_LIST_WITH(name, element, save, load, 0)

/* Other fields */

extern const VMStateInfo vmstate_info_ib_bytes;

/* A uint16_t @length of at most @max, and that many bytes of @field */
#define VMSTATE_IB_BYTES(field, state, length, max)                     \
    VMSTATE_UINT16(length, state),                                      \
    {                                                                   \
        .name = #field,                                                 \
        .size = (max),                                                  \
        .start = offsetof(state, field),                                \
        .size_offset = offsetof(state, length),                         \
        .info = &vmstate_info_ib_bytes,                                 \
        .flags = VMS_SINGLE,                                            \
    }

/* These two name an element of an array that an enum indexes. */
#define VMSTATE_IB_COUNTER(name_, state, field) {                       \
    .name = name_,                                                      \
    .size = sizeof(uint64_t),                                           \
    .offset = vmstate_offset_value(state, field, uint64_t),             \
    .info = &vmstate_info_uint64,                                       \
    .flags = VMS_SINGLE,                                                \
}

#define VMSTATE_IB_STRUCT(name_, state, field, vmsd_) {                 \
    .name = name_,                                                      \
    .size = sizeof_field(state, field),                                 \
    .offset = offsetof(state, field),                                   \
    .vmsd = &(vmsd_),                                                   \
    .flags = VMS_STRUCT,                                                \
}

/* The hint for a VMSTATE_*_EQUAL that holds a property */
#define IB_DIFFERS(property) \
    "the property '" property "' differs from the source's"

#define VMSTATE_IB_FLAG_EQUAL(field, state, property)                   \
    VMSTATE_SINGLE_FULL(field, state, NULL, 0, vmstate_info_uint8_equal, \
                        bool, IB_DIFFERS(property))

/* vmstate-node.c: an IbNode with its ports, egress, agents and faults */
extern const VMStateDescription vmstate_ib_node;

#endif
