# SPDX-License-Identifier: GPL-2.0-or-later
"""A search's results as one HTML page, which has no script and loads nothing.

The page is built as a tree, so that any text in it stays text.
"""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from ..findings import printable
from .report import Report, Row

_STYLE = """
:root { color-scheme: light dark; --line: #2a6fb0; --new: #c2410c }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 64em;
       margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; padding: .25em .6em; vertical-align: top;
         border-bottom: 1px solid #8884 }
pre { background: #8881; padding: .6em; white-space: pre-wrap;
      overflow-wrap: anywhere }
svg { width: 100%; font-size: 13px } svg text { fill: currentColor }
.grid { stroke: #8884 } .curve { fill: none; stroke: var(--line);
stroke-width: 2 } circle { fill: #888 } circle.new { fill: var(--new) }
"""
_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 900, 300, 50, 12, 44
_TICKS = 4


def _add(parent: Element, tag: str, text: object = '',
         **attributes: object) -> Element:
    element = ElementTree.SubElement(parent, tag, {
        name.rstrip('_').replace('_', '-'): str(value)
        for name, value in attributes.items()})
    element.text = printable(str(text))
    return element


def _chart(parent: Element, report: Report) -> None:
    subject, end = report.subject, max(report.corpus.seconds, 1)
    scale, unit = (60, 'minutes') if end >= 240 else (1, 'seconds')

    def x(seconds: float) -> float:
        return round(_LEFT + (_WIDTH - 2 * _LEFT) * seconds / end, 1)

    def y(reached: float) -> float:
        return round(_TOP + (_HEIGHT - _TOP - _BOTTOM)
                     * (1 - reached / (subject.size or 1)), 1)

    svg = _add(parent, 'svg', viewBox=f'0 0 {_WIDTH} {_HEIGHT}', role='img')
    _add(svg, 'title', 'Coverage over time')
    for share in (tick / _TICKS for tick in range(_TICKS + 1)):
        level = y(share * subject.size)
        _add(svg, 'line', class_='grid', x1=x(0), x2=x(end), y1=level,
             y2=level)
        _add(svg, 'text', f'{share:.0%}', x=_LEFT - 8, y=level + 4,
             text_anchor='end')
        _add(svg, 'text', f'{share * end / scale:.0f}', x=x(share * end),
             y=y(0) + 18, text_anchor='middle')
    _add(svg, 'text', unit, x=x(end / 2), y=_HEIGHT - 6, text_anchor='middle')
    _add(svg, 'path', class_='curve', d=f'M{x(0)},{y(0)}' + ''.join(
        f'H{x(seconds)}V{y(reached)}' for seconds, reached in report.curve)
        + f'H{x(end)}')
    for number, row in enumerate(report.rows, 1):
        reached = max(count for seconds, count in report.curve
                      if seconds <= row.seconds)
        dot = _add(_add(svg, 'a', href=f'#finding-{number}'), 'circle', r=4,
                   cx=x(row.seconds), cy=y(reached),
                   class_='known' if row.known else 'new')
        _add(dot, 'title', row.finding.key)


def _table(parent: Element, report: Report) -> None:
    table = _add(parent, 'table')
    heading = _add(table, 'tr')
    for name in 'Kind', 'Function', 'Source', 'Faults', 'Trials', 'Note':
        _add(heading, 'th', name)
    for number, row in enumerate(report.rows, 1):
        finding, line = row.finding, _add(table, 'tr')
        _add(line, 'td', finding.kind)
        _add(_add(line, 'td'), 'a', row.place, href=f'#finding-{number}')
        for cell in (finding.source.rpartition('/')[2],
                     len(finding.input.faults), row.trials, row.note):
            _add(line, 'td', cell)


def _finding(parent: Element, number: int, row: Row) -> None:
    finding = row.finding
    _add(parent, 'h3', f'{finding.kind} in {row.place}',
         id=f'finding-{number}')
    _add(parent, 'p', finding.title)
    _add(parent, 'p', '; '.join(filter(None, [
        finding.source, row.note, f'found after {row.seconds:.0f} s'])))
    _add(parent, 'pre', row.command)
    if finding.report:
        details = _add(parent, 'details')
        _add(details, 'summary', 'The report')
        _add(details, 'pre', '\n'.join(finding.report))


def html(report: Report) -> str:
    subject = report.subject
    title = f'Search of {subject.driver} on Linux {subject.kernel}'
    root = Element('html', lang='en')
    head, body = _add(root, 'head'), _add(root, 'body')
    _add(head, 'meta', charset='utf-8')
    _add(head, 'meta', name='viewport', content='width=device-width')
    _add(head, 'meta', http_equiv='Content-Security-Policy',
         content="default-src 'none'; style-src 'unsafe-inline'")
    _add(head, 'title', title)
    _add(head, 'style', _STYLE)
    _add(body, 'h1', title)
    _add(body, 'p', f'{report.summary}.')
    _add(body, 'h2', f"The driver's {subject.unit} that have run")
    _chart(body, report)
    _add(body, 'p', 'Each dot is a finding: orange if it is new, and grey if '
         'the manual knows it.')
    _add(body, 'h2', 'Findings')
    if report.rows:
        _table(body, report)
    else:
        _add(body, 'p', 'There is none.')
    for number, row in enumerate(report.rows, 1):
        _finding(body, number, row)
    return '<!DOCTYPE html>\n' + ElementTree.tostring(
        root, 'unicode', method='html') + '\n'
