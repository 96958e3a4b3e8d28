# SPDX-License-Identifier: GPL-2.0-or-later
"""The search for a driver's bugs; see docs/explore.rst."""
