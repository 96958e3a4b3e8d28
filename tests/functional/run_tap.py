# SPDX-License-Identifier: GPL-2.0-or-later
"""Run the tests that the arguments name, as unittest does, and print TAP."""

import sys
import unittest
from pathlib import Path

import pycotap

if __name__ == '__main__':
    sys.path.insert(0, str(Path(__file__).resolve().parents[2] / 'python'))
    unittest.main(module=None, testRunner=pycotap.TAPTestRunner(
        message_log=pycotap.LogMode.LogToError,
        test_output_log=pycotap.LogMode.LogToError))
