/*
 * eHCA provider: the rings and register pages that the driver lets it map
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef MAPPING_H
#define MAPPING_H

#include "ehcadv.h"
#include "hca-queue.h"

/* The versions of the driver's own ABI, not of that of uverbs */
#define MAPPING_FIRST_ABI 5
#define MAPPING_LAST_ABI 8

/* Room for the driver's part of the response to a create command */
typedef struct DriverResponse {
    uint64_t words[16];
} DriverResponse;

/* What the process has mapped itself, from the uverbs file @fd */
typedef struct Mappings {
    int fd;
    struct ehcadv_area areas[EHCADV_PARTS];
} Mappings;

/* These return 0 or an errno.  @made needs a release in either case. */
int map_cq(Mappings *made, int abi, const DriverResponse *response, HcaCq *cq);
int map_qp(Mappings *made, int abi, const DriverResponse *response, HcaQp *qp);

/*
 * The driver destroys nothing that is mapped.  A suspended mapping is gone but
 * keeps its addresses, so that it can be resumed if the destroy fails.
 */
void mappings_suspend(Mappings *mappings);
bool mappings_resume(Mappings *mappings);
void mappings_release(Mappings *mappings);

#endif
