# SPDX-License-Identifier: GPL-2.0-or-later
"""The self-test of the InfiniPath's drivers, ib_qib and ib_ipath."""
