# SPDX-License-Identifier: GPL-2.0-or-later
"""Count single test cases, where Meson counts whole test programs."""

import argparse
import collections
import sys
from xml.etree import ElementTree


def is_whole_program(case: ElementTree.Element) -> bool:
    """Meson lists a program that reported no case under the bare project."""
    return ':' not in case.attrib['classname']


def outcome(case: ElementTree.Element) -> str:
    if is_whole_program(case):
        return 'failed'
    if case.find('failure') is not None or case.find('error') is not None:
        return 'failed'
    if case.find('skipped') is not None:
        return 'skipped'
    # Meson marks an expected failure (TAP's TODO) only by giving its reason.
    return 'passed' if case.find('system-out') is None else 'expected'


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('status', type=int, help='that of "meson test"')
    parser.add_argument('junit', help='its JUnit report')
    args = parser.parse_args()
    try:
        cases = list(ElementTree.parse(args.junit).iter('testcase'))
    except (OSError, ElementTree.ParseError) as error:
        print(f'error: no test report: {error}', file=sys.stderr)
        return 1
    for case in filter(is_whole_program, cases):
        print(f"error: {case.get('name')} ran no test", file=sys.stderr)
    counts = collections.Counter(map(outcome, cases))
    # A test program that crashes or hangs reports no failed case, so look at
    # Meson's status too.
    failed = counts['failed'] or int(args.status != 0)
    if counts['expected']:
        print(f"Expected failures, counted as skipped: {counts['expected']}")
    print(f"{counts['passed']} passed, {failed} failed, "
          f"{counts['skipped'] + counts['expected']} skipped")
    return int(failed > 0)


if __name__ == '__main__':
    sys.exit(main())
