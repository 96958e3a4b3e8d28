/*
 * ehca-pingpong: the queues and register pages that the driver maps for it
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef MAPPING_H
#define MAPPING_H

#include "hca-queue.h"

/* Room for the driver's part of the response to a create command */
typedef struct DriverResponse {
    uint64_t words[16];
} DriverResponse;

/* What the process has mapped itself, and must unmap before a destroy. */
typedef struct Mappings {
    unsigned count;
    struct {
        void *start;
        size_t length;
    } areas[3];
} Mappings;

bool mapping_knows_abi(int abi);

/* @fd is the uverbs file, and @abi the driver's own ABI version. */
Mappings map_cq(int fd, int abi, const DriverResponse *response, HcaCq *cq);
Mappings map_qp(int fd, int abi, const DriverResponse *response, HcaQp *qp);
void unmap_all(Mappings *mappings);

#endif
