# SPDX-License-Identifier: GPL-2.0-or-later
"""Sphinx's settings; "make lint" builds the manual into build/manual."""

import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
QEMU = CHECKOUT / 'build/qemu/src'

# The QMP reference is made by QEMU's extensions, with QEMU's schema parser.
sys.path += [str(QEMU / 'docs/sphinx'), str(QEMU / 'scripts')]
extensions = ['qapidoc', 'qmp_lexer']
qapidoc_srctree = str(CHECKOUT)

project = 'qemu-ehca'
html_show_copyright = False
highlight_language = 'none'
# Smart quotes would turn the -- of an option into a dash.
smartquotes = False
man_pages: list[tuple[str, str, str, list[str], int]] = [
    ('ehca-run', 'ehca-run', 'run guests with an eHCA InfiniBand adapter', [],
     1)]
