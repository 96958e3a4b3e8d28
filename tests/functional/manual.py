# SPDX-License-Identifier: GPL-2.0-or-later
"""The pages of the manual, and the examples in them."""

import dataclasses
import re
import textwrap
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
PAGES = {str(path.relative_to(CHECKOUT).with_suffix('')).removeprefix('docs/'):
         path.read_text() for path in
         [CHECKOUT / 'README.rst', *sorted(CHECKOUT.glob('docs/**/*.rst'))]}

PARTS = re.compile(r'''
    ^\ *\.\.\ not\ run:(?P<reason>.*)
  | ^(?P<indent>\ *(?:[-*]\ )*)
    (?:\.\.\ (?:code-block|code|sourcecode)::\ *(?P<language>\S*)
     | (?!\.\.\ )(?:\S.*)?::)\n''', re.MULTILINE | re.VERBOSE)


@dataclasses.dataclass
class Block:
    language: str
    text: str
    # Why the block is not run; empty if it is run
    exemption: str = ''

    def split(self):
        """The commands of a shell or console block, and the output shown."""
        text = re.sub(r'\\\n', '', self.text)
        if self.language == 'shell':
            return text, []
        lines = text.splitlines()
        return ('\n'.join(line[2:] for line in lines if line[:2] == '$ '),
                [line.strip() for line in lines if line[:2] != '$ '])


def section(page, title):
    """The text of a page from a heading up to the next one of any level."""
    heading = r'\n[-=~]+\n'
    start = re.search(rf'(?m)^{re.escape(title)}{heading}', PAGES[page])
    assert start, f'{page} has no section "{title}"'
    return re.split(rf'\n\n.+{heading}', PAGES[page][start.end():])[0]


def defects():
    """The kernels and cases, and the text, of each defect by its name."""
    entries = re.findall(r'(?m)^(\w.*) \((.*)\)\n((?:   .*\n\n?)+)',
                         PAGES['defects'])
    return {name: (where, text) for name, where, text in entries}


def blocks_of(page):
    """The code blocks of a page.  A literal block counts as shell."""
    exemption = ''
    for part in PARTS.finditer(page):
        if part['reason'] is not None:
            exemption = part['reason'].strip()
            continue
        body = re.match(rf"(?:\n| {{{len(part['indent']) + 1},}}.*\n)*",
                        page[part.end():])[0]
        yield Block(part['language'] or 'shell',
                    textwrap.dedent(body).strip('\n'), exemption)
        exemption = ''


def examples():
    """The manual's examples, by page and position.

    test_defects.py runs those in the entries of defects.rst, and
    test_tutorial.py those of the tutorial.
    """
    pages = dict(PAGES)
    for _, text in defects().values():
        pages['defects'] = pages['defects'].replace(text, '')
    del pages['tutorial']
    for path in sorted(CHECKOUT.glob('qapi/*.json')):
        pages[path.stem] = re.sub(r'(?m)^# ?', '', path.read_text()).replace(
            '.. qmp-example::', '.. code-block:: json')
    return {re.sub(r'\W', '_', f'{name}_{number}'): block
            for name, page in pages.items()
            for number, block in enumerate(blocks_of(page), 1)
            if block.language != 'text'}
