/*
 * Saving and loading an InfiniPath card
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_IPATH_VMSTATE_H
#define HW_RDMA_IPATH_VMSTATE_H

extern const VMStateDescription vmstate_ipath;

#endif
