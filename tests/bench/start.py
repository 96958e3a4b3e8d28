# SPDX-License-Identifier: GPL-2.0-or-later
"""A whole run of `true` on each kernel, with one and two CPUs, in turns."""

import resource
import statistics
import subprocess
import time

from ehca import paths

CPUS = 1, 2


def _cpu_ns():
    """User and system time of the children that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) * 1e9


def time_run(kernel, cpus):
    """The elapsed time, and the CPU time of the launcher and QEMU."""
    start, cpu_start = time.monotonic_ns(), _cpu_ns()
    run = subprocess.run(
        [paths.BUILD / 'ehca-run', '--kernel', kernel, '--cpus', str(cpus),
         '--exec', 'true'], stdin=subprocess.DEVNULL, capture_output=True,
        text=True, check=False)
    if run.returncode:
        raise RuntimeError(f'{kernel} has not started:\n{run.stderr}')
    return time.monotonic_ns() - start, _cpu_ns() - cpu_start


def measure(samples, newest, kernels, repeats):
    """The series are start/KERNEL and start-cpu/KERNEL; a size is the CPUs.

    start/newest and start/slowest repeat the two that the report compares.
    """
    # These runs bring the files into the host's page cache.
    for kernel in kernels:
        time_run(kernel, 1)
    for _ in range(repeats):
        for kernel in kernels:
            for cpus in CPUS:
                elapsed, used = time_run(kernel, cpus)
                samples[f'start/{kernel.parent.name}', cpus].append(elapsed)
                samples[f'start-cpu/{kernel.parent.name}', cpus].append(used)
    samples['start/newest', 0] = samples[f'start/{newest.parent.name}', 1]
    samples['start/slowest', 0] = max(
        (samples[f'start/{kernel.parent.name}', cpus]
         for kernel in kernels for cpus in CPUS), key=statistics.median)
