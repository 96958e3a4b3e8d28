/*
 * eHCA qtests: arming faults
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FAULTS_H
#define FAULTS_H

#include "connection.h"

/* Arm a fault on the only adapter, and return its id. */
int64_t add_fault(Fixture *f, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Remove fault @id, and check that it has fired @hits times. */
void end_fault(Fixture *f, int64_t id, int64_t hits);

#endif
