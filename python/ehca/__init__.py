# SPDX-License-Identifier: GPL-2.0-or-later
"""Boot and drive guests with InfiniBand adapters; see docs/testing.rst."""

from .cluster import Cluster
from .config import Config
from .coverage import Coverage
from .errors import Error, Status
from .findings import Finding
from .guest import Guest, Result
from .journal import Journal
from .kernel import Kernel
from .machine import Machine
from .rerun import Rerun

__all__ = ['Cluster', 'Config', 'Coverage', 'Error', 'Finding', 'Guest',
           'Journal', 'Kernel', 'Machine', 'Rerun', 'Result', 'Status']
