/*
 * Capturing a node's packets in a file
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_DEBUG_CAPTURE_H
#define HW_RDMA_DEBUG_CAPTURE_H

#include "hw/rdma/debug/output.h"
#include "hw/rdma/ib/core/port.h"

typedef struct IbCapture {
    IbTap tap;
    IbNode *node;
    IbOutput output;
} IbCapture;

/* Create or truncate the file.  @path must last as long as the capture. */
bool ib_capture_start(IbCapture *capture, IbNode *node, const char *path,
                      Error **errp);
/* This does nothing to a capture that is zeroed or has stopped. */
void ib_capture_stop(IbCapture *capture);

#endif
