/*
 * The program that test_coverage.py measures
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef SAMPLE_H
#define SAMPLE_H

/* Returns how many of its steps have failed. */
int sample(void);

#endif
