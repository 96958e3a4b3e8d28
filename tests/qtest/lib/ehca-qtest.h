/*
 * eHCA qtests: the header for a test outside the tree
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef EHCA_QTEST_H
#define EHCA_QTEST_H

#include "qemu/osdep.h"
#include "qobject/qdict.h"
#include "qobject/qlist.h"
#include "faults.h"

#endif
