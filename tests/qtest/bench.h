/*
 * eHCA qtests: measurements, which run only with "-m perf"
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef BENCH_H
#define BENCH_H

void add_monitor_benchmarks(void);
void add_scale_benchmark(void);

#endif
