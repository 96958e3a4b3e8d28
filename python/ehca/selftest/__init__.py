# SPDX-License-Identifier: GPL-2.0-or-later
"""The self-test, which exercises a whole driver; see docs/selftest.rst."""
