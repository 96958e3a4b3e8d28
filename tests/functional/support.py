# SPDX-License-Identifier: GPL-2.0-or-later
"""What the functional tests share.

TAP has no line for a subTest, so tables become tests through cases().
"""

import os
import re
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from ehca import Config, Guest, paths

EHCA_RUN = paths.BUILD / 'ehca-run'
KERNEL_FOLDER = Path(os.environ.get('EHCA_KERNELS')
                     or '~/.cache/ehca/kernels').expanduser()
KERNELS = sorted(KERNEL_FOLDER.absolute().glob('*/vmlinux'))

TROUBLE = re.compile(
    r'.*(?:EHCA_ERR|ib_mad: |BUG|Oops|Badness|WARNING: (?:at|CPU)).*')
# IPoIB in 2.6.24 asks for 16.  The driver refuses, without asking the adapter.
IPOIB_SRQ = 'no more than three SGEs supported for SRQ'
# The driver's own fault, on any adapter: it allocates an address handle with
# GFP_KERNEL, and the connection manager asks for one under a spinlock.
SLEEPS_IN_CREATE_AH = re.compile(
    r'BUG: sleeping function.*\n(?:.*\n){1,8}?.*ehca_create_ah')


def for_each_kernel(template):
    """Replace a test class with one for each kernel, or skip it."""
    if not KERNELS:
        return unittest.skip(f'no NAME/vmlinux in {KERNEL_FOLDER}')(template)
    module = sys.modules[template.__module__]
    for kernel in KERNELS:
        name = re.sub(r'\W', '_', f'{template.__name__}_{kernel.parent.name}')
        setattr(module, name, type(name, (template,), {
            'kernel': kernel, '__module__': template.__module__}))
    return None


def driver_version(kernel):
    """The number in the version of a kernel's driver; 0 if it is built in."""
    module = kernel.parent / 'ib_ehca.ko'
    found = module.exists() and re.search(rb'\0version=[A-Z_]*(\d+)',
                                          module.read_bytes())
    return int(found[1]) if found else 0


class cases:
    """Turn a method into a test for each row, whose values it takes."""

    def __init__(self, rows):
        self.rows = rows

    def __call__(self, method):
        self.method = method
        return self

    def __set_name__(self, owner, name):
        delattr(owner, name)
        for key, row in self.rows.items():
            setattr(owner, f"{name}_{key.replace('-', '_')}",
                    lambda test, row=row: self.method(test, *row))


class Test(unittest.TestCase):
    def folder(self):
        """A temporary folder whose name needs every kind of quoting."""
        return Path(self.enterContext(
            tempfile.TemporaryDirectory(prefix="ehca a,b'$c ")))

    def eventually(self, get, expected):
        deadline = time.monotonic() + 30
        while get() != expected and time.monotonic() < deadline:
            time.sleep(0.05)
        self.assertEqual(get(), expected)

    def launch(self, *args, status=0, program=EHCA_RUN, **options):
        options.setdefault('input', b'')
        result = subprocess.run([program, *args], capture_output=True,
                                timeout=180, check=False, **options)
        self.assertEqual(result.returncode, status,
                         (result.stdout + result.stderr).decode('latin-1'))
        return result

    def assert_refused(self, status, cause, *args):
        result = self.launch(*args, status=status)
        self.assertRegex(result.stderr.decode(), f'(?m)^ehca-run: .*{cause}')
        self.assertEqual(result.stdout, b'')
        return result


class SharedBoot:
    """For a class that boots in setUp() only if it has no guest."""

    def run(self, result=None):
        """A test that fails does not pass its guests on."""
        before = len(result.failures + result.errors)
        super().run(result)
        if len(result.failures + result.errors) > before:
            self.tearDownClass()


class DriverTest(Test):
    kernel = None
    guest = None

    @classmethod
    def make_guest(cls, **options):
        return Guest(Config(kernel=cls.kernel,
                            qemu_args=['-d', 'guest_errors'], **options))

    def port_states(self):
        """As the driver reports them, by adapter and port."""
        return re.findall(r': (\w+), LID', self.guest.output('ibports'))

    def resources(self):
        return [adapter['resources']
                for adapter in self.guest.qmp('query-ehca')]

    def assert_no_trouble(self, start=0):
        self.assertEqual([line for line
                          in TROUBLE.findall(self.guest.console[start:])
                          if IPOIB_SRQ not in line], [])
        self.assertEqual(self.guest.qemu_log, '')
        self.assertEqual(self.guest.warnings, [])

    def assert_mads_flow(self, source, destination, count=3):
        self.assertRegex(
            self.guest.output(
                f'mad-ping umad{source} umad{destination} {count}'),
            f': {count} answered')

    def assert_unloads(self):
        self.guest.output('rmmod ib_ehca')
        for counts in self.resources():
            self.assertEqual(counts, dict.fromkeys(counts, 0))
