# SPDX-License-Identifier: GPL-2.0-or-later
"""Write results as JUnit XML."""

import re
from xml.etree import ElementTree

_NOT_XML = re.compile('[^\t\n -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]')


class Suite:
    def __init__(self, name: str, seconds: float) -> None:
        self._suite = ElementTree.Element('testsuite', name=name,
                                          time=f'{seconds:.1f}')

    def add(self, group: str, name: str,
            seconds: float | None = None) -> ElementTree.Element:
        """Add a test case, which has passed unless it gets a child."""
        case = ElementTree.SubElement(self._suite, 'testcase', name=name,
                                      classname=group)
        if seconds is not None:
            case.set('time', f'{seconds:.1f}')
        return case

    def add_untried(self, group: str, message: str) -> None:
        """A run that has ended early must not look like one that passed."""
        ElementTree.SubElement(self.add(group, 'the rest'), 'error',
                               message=message)

    def text(self) -> str:
        suite = self._suite
        for name, path in (('tests', '*'), ('failures', '*/failure'),
                           ('errors', '*/error'), ('skipped', '*/skipped')):
            suite.set(name, str(len(suite.findall(path))))
        ElementTree.indent(suite)
        return _NOT_XML.sub('?', ElementTree.tostring(suite, 'unicode')) + '\n'
