/*
 * A device's saved state, in a frame that shows any damage
 *
 * The frame is all that the device's section holds.  Numbers are big-endian,
 * and the CRC is zlib's crc32().
 *
 *   offset  size
 *   0       4     IB_SEAL_MAGIC
 *   4       4     the version of the format
 *   8       4     n, at most IB_SEAL_MAX_BODY
 *   12      4     the CRC of the 12 bytes above
 *   16      n     the body: the device's VMState
 *   16 + n  4     the CRC of the body
 *
 * Anyone can forge a frame, so the body's own checks remain.  When a frame or
 * a body is refused, every device that the stream has reached so far goes back
 * to what it was, since the two ends of a cable must agree.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IB_SEALED_H
#define HW_RDMA_IB_SEALED_H

#include "migration/vmstate.h"
#include "qemu/units.h"

#define IB_SEAL_MAGIC       0x49425354      /* "IBST" */
#define IB_SEAL_VERSION     1
#define IB_SEAL_MAX_BODY    (3 * GiB)

typedef struct IbSeal {
    VMStateInfo info;
    const VMStateDescription *body;
    /* For messages; the caller frees it. */
    char *(*name)(void *opaque);
} IbSeal;

int ib_seal_get(QEMUFile *f, void *opaque, size_t size,
                const VMStateField *field);
int ib_seal_put(QEMUFile *f, void *opaque, size_t size,
                const VMStateField *field, JSONWriter *vmdesc);

/*
 * The description of a section, for a device that is never unplugged.  The
 * section's own version stays 1, since the frame has the one that counts.
 */
#define IB_SEALED(section, body_, name_) {                              \
    .name = section,                                                    \
    .version_id = 1,                                                    \
    .minimum_version_id = 1,                                            \
    .fields = (const VMStateField[]) {                                  \
        {                                                               \
            .name = "frame",                                            \
            .info = (const VMStateInfo *)&(const IbSeal) {              \
                { "ib-sealed", ib_seal_get, ib_seal_put }, &(body_), name_ \
            },                                                          \
            .flags = VMS_SINGLE,                                        \
        },                                                              \
        VMSTATE_END_OF_LIST()                                           \
    },                                                                  \
}

/* The hint for a VMSTATE_*_EQUAL that holds a property */
#define IB_DIFFERS(property) \
    "the property '" property "' differs from the source's"

#define VMSTATE_IB_FLAG_EQUAL(field, state, property)                   \
    VMSTATE_SINGLE_FULL(field, state, NULL, 0, vmstate_info_uint8_equal, \
                        bool, IB_DIFFERS(property))

#endif
