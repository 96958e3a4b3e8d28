# SPDX-License-Identifier: GPL-2.0-or-later
"""The fault sweep, which fails each of a driver's hcall sites in turn."""
