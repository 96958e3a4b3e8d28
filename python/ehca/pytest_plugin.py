# SPDX-License-Identifier: GPL-2.0-or-later
"""pytest's fixtures `guest` and `cluster`; see docs/testing.rst."""

import dataclasses
import os
import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, TypeVar

import pytest

from . import findings, outputs, paths
from .cluster import Cluster
from .config import Config
from .coverage import Coverage
from .errors import Error, Status
from .guest import Guest
from .hardware import CARDS, EHCA, STOCK

_Run = TypeVar('_Run', Guest, Cluster)
_CLUSTER_ARGUMENTS = ('nodes', 'switches', 'ipoib')
_ATTACHED_LINES = 400

# Each option that has a list in the ini file too, with the name there
_LISTS = {
    '--ehca-kernel': ('ehca_kernels', 'PATH', 'run the tests on this kernel'),
    '--ehca-debuginfo': ('ehca_debuginfo', 'PATH',
                         'debug information of one of the kernels'),
    '--ehca-with-module': ('ehca_with_modules', 'FILE',
                           'load this module in place of any of its name'),
    '--ehca-allow': ('ehca_allow', 'REGEX', 'accept the reports that match'),
    '--ehca-cover': ('ehca_cover', 'MODULE',
                     'with --ehca-coverage, measure this module'),
}


@dataclasses.dataclass
class _Test:
    """A test's machines, and the findings that it has already shown."""

    runs: list[Guest | Cluster] = dataclasses.field(default_factory=list)
    shown: set[tuple[str, str]] = dataclasses.field(default_factory=set)

    def new_findings(self, run: Guest | Cluster) -> list[findings.Finding]:
        new = [each for each in run.findings()
               if (each.node, each.title) not in self.shown]
        self.shown.update((each.node, each.title) for each in new)
        return new

    def verify(self, run: Guest | Cluster) -> None:
        config = run.config if isinstance(run, Guest) else run.subnet.config
        if config.strict and run.late_failure:
            pytest.fail(str(run.late_failure), pytrace=False)
        if config.strict and (new := self.new_findings(run)):
            pytest.fail(findings.summary(new), pytrace=False)


_TEST = pytest.StashKey[_Test]()
# An ordered set of the notes of all guests
_NOTES = pytest.StashKey[dict[str, None]]()
_COVERAGE = pytest.StashKey[Coverage]()


def _test(item: pytest.Item) -> _Test:
    return item.stash.setdefault(_TEST, _Test())


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup('ehca', 'guests with InfiniBand adapters')
    group.addoption('--ehca-card', choices=CARDS,
                    help="the card of each test whose marker names none; with "
                         "ipath and no kernel, the tests run on Debian's")
    parser.addini('ehca_card', 'like --ehca-card', default=EHCA.name)
    for option, (name, metavar, text) in _LISTS.items():
        group.addoption(option, dest=name, metavar=metavar, action='append',
                        default=[], help=f'{text}; repeat for more')
        parser.addini(name, f'like {option}, one on each line',
                      type='linelist')
    group.addoption('--ehca-no-strict', action='store_true',
                    help='pass despite kernel warnings, broken rules and '
                         'faults that never fired')
    group.addoption('--ehca-out', metavar='DIR',
                    help="keep each test's console, logs and /out below DIR")
    group.addoption('--ehca-coverage', metavar='FILE',
                    help="write the driver's coverage over all tests, in "
                         "lcov's format")


def pytest_configure(config: pytest.Config) -> None:
    notes: dict[str, None] = {}
    config.stash[_NOTES] = notes
    if config.getoption('ehca_coverage'):
        config.stash[_COVERAGE] = Coverage()
        try:
            outputs.check_writable(_coverage_file(config))
        except Error as error:
            raise pytest.UsageError(f'--ehca-coverage: {error}') from error
    config.addinivalue_line(
        'markers', 'ehca(**fields): fields of the ehca.Config of the guest '
        "or the cluster, and a cluster's nodes, switches and ipoib")


def _coverage_file(config: pytest.Config) -> Path:
    return config.invocation_params.dir / Path(
        config.getoption('ehca_coverage')).expanduser()


def pytest_sessionfinish(session: pytest.Session) -> None:
    config = session.config
    coverage = config.stash.get(_COVERAGE, None)
    if coverage and (summary := coverage.summary()):
        config.stash[_NOTES][summary.rstrip()] = None
        try:
            coverage.write(_coverage_file(config))
        except Error as error:
            config.stash[_NOTES][str(error)] = None
            session.exitstatus = (session.exitstatus
                                  or pytest.ExitCode.TESTS_FAILED)


def pytest_terminal_summary(terminalreporter: Any,
                            config: pytest.Config) -> None:
    for note in config.stash[_NOTES]:
        terminalreporter.write_line(f'ehca: {findings.printable(note)}')


def _paths(config: pytest.Config, name: str) -> list[Path]:
    """The command line's paths, or else those of the ini file."""
    return ([config.invocation_params.dir / Path(text).expanduser()
             for text in config.getoption(name)]
            or [(config.inipath.parent if config.inipath else config.rootpath)
                / Path(text).expanduser() for text in config.getini(name)])


def _kernel_folder() -> Path:
    return Path(os.environ.get('EHCA_KERNELS')
                or paths.cache() / 'kernels').expanduser().absolute()


def _card(config: pytest.Config) -> str:
    return str(config.getoption('ehca_card') or config.getini('ehca_card'))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if 'ehca_kernel' not in metafunc.fixturenames:
        return
    card = next((marker.kwargs['card'] for marker
                 in metafunc.definition.iter_markers('ehca')
                 if 'card' in marker.kwargs), _card(metafunc.config))
    kernels = _paths(metafunc.config, 'ehca_kernels')
    if card != EHCA.name and not kernels:
        metafunc.parametrize('ehca_kernel', [paths.STOCK_KERNEL], ids=[STOCK])
        return
    kernels = kernels or sorted(_kernel_folder().glob('*/vmlinux'))
    metafunc.parametrize('ehca_kernel', [
        pytest.param(path, id=path.parent.name if path.name == 'vmlinux'
                     else path.name) for path in kernels
    ] or [pytest.param(None, id='no-kernel', marks=pytest.mark.skip(
        f'no --ehca-kernel, and no NAME/vmlinux in {_kernel_folder()}'))])


def _marked(node: pytest.Item) -> dict[str, Any]:
    """The markers' fields; the nearest wins, but all add to `allow`."""
    fields: dict[str, Any] = {'allow': []}
    for marker in reversed(list(node.iter_markers('ehca'))):
        if marker.args:
            raise Error(Status.USAGE, 'the marker ehca takes only keywords')
        allow = marker.kwargs.get('allow', ())
        fields |= {**marker.kwargs, 'allow': [
            *fields['allow'], *([allow] if isinstance(allow, str) else allow)]}
    return fields


@pytest.fixture
def ehca_config(request: pytest.FixtureRequest, ehca_kernel: Path) -> Config:
    """The Config of `guest` and `cluster`, from the options and markers."""
    config = request.config
    fields = {name: value for name, value in _marked(request.node).items()
              if name not in _CLUSTER_ARGUMENTS}
    fields['allow'] += [*config.getini('ehca_allow'),
                        *config.getoption('ehca_allow')]
    out = config.getoption('ehca_out')
    coverage = config.stash.get(_COVERAGE, None)
    cover = config.getoption('ehca_cover') or config.getini('ehca_cover')
    return dataclasses.replace(Config(
        card=fields.pop('card', _card(config)),
        kernel=ehca_kernel, debuginfo=_paths(config, 'ehca_debuginfo'),
        with_modules=_paths(config, 'ehca_with_modules'),
        coverage=coverage, cover=cover if coverage else (),
        strict=not config.getoption('ehca_no_strict'),
        out=out and config.invocation_params.dir / out / re.sub(
            r'[^\w.-]+', '_', request.node.nodeid)[-200:].strip('._')),
        **fields)


def _serve(item: pytest.Item, run: _Run) -> Iterator[_Run]:
    _test(item).runs.append(run)
    try:
        run.start()
    except Error as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    finally:
        for machine in _machines(run):
            item.config.stash[_NOTES].update(dict.fromkeys(machine.notes))
    try:
        yield run
    finally:
        run.close()
    _test(item).verify(run)
    if run.output_failures:
        pytest.fail('\n'.join(run.output_failures), pytrace=False)


@pytest.fixture
def guest(request: pytest.FixtureRequest,
          ehca_config: Config) -> Iterator[Guest]:
    """A booted ehca.Guest; the test runs once for each kernel."""
    yield from _serve(request.node, Guest(ehca_config))


@pytest.fixture
def cluster(request: pytest.FixtureRequest,
            ehca_config: Config) -> Iterator[Cluster]:
    """A booted ehca.Cluster; the test runs once for each kernel."""
    yield from _serve(request.node, Cluster(ehca_config, **{
        name: value for name, value in _marked(request.node).items()
        if name in _CLUSTER_ARGUMENTS}))


def pytest_runtest_call(item: pytest.Item) -> None:
    """This follows a test that has passed, so a finding is its failure."""
    for run in _test(item).runs:
        _test(item).verify(run)


def _machines(run: Guest | Cluster) -> list[Guest]:
    return [run] if isinstance(run, Guest) else run.guests


def _sections(run: Guest | Cluster) -> Iterator[tuple[str, str]]:
    for machine in _machines(run):
        for title, text in (('console', machine.console),
                            ("QEMU's log", machine.qemu_log)):
            if lines := text.splitlines()[-_ATTACHED_LINES:]:
                yield (f"{title} of {machine.name or 'the guest'}",
                       findings.printable('\n'.join(lines)))
    if found := run.findings():
        yield 'findings', findings.summary(found)


def pytest_runtest_makereport(
        item: pytest.Item,
        call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
    runs = _test(item).runs
    if call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception):
        # Captured output also goes into a JUnit report, with junit_logging.
        item.add_report_section(call.when, 'stdout', ''.join(
            f'--- {title} ---\n{text}\n'
            for run in runs for title, text in _sections(run)))
        for run in runs:
            _test(item).new_findings(run)
    if call.when == 'teardown':
        runs.clear()
    yield


# These are no decorators, as older versions of pluggy have no types for them.
pytest.hookimpl(trylast=True)(pytest_runtest_call)
pytest.hookimpl(hookwrapper=True)(pytest_runtest_makereport)
