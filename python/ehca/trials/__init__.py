# SPDX-License-Identifier: GPL-2.0-or-later
"""Trials: runs of one workload with different faults, from snapshots."""
