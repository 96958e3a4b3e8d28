# SPDX-License-Identifier: GPL-2.0-or-later
"""Run a server on node 1 and its client on node 2."""

import re
import time

from ..fabric import network
from .case import Run

# How the clients of rdma-core and perftest say that no server listens
_TOO_EARLY = re.compile(r"Couldn't connect to|_REJECTED, error:? 8\b|"
                        r'_UNREACHABLE, error: 1\b')


def start_server(run: Run, command: str) -> None:
    run.sh(f'rm -f /tmp/status; ({command}; echo $? >/tmp/status) '
           '</dev/null >/tmp/server 2>&1 &')


def server_status(run: Run) -> str:
    """The server's exit status, or '' while it runs."""
    return run.sh('cat /tmp/status 2>/dev/null; true').strip()


def finish_server(run: Run, command: str) -> str:
    """Wait for the server to succeed, and return its output."""
    run.eventually(f'whether {command!r} has ended',
                   lambda: bool(server_status(run)), True)
    output = run.sh('cat /tmp/server')
    run.check((status := server_status(run)) == '0',
              f'{command!r} exited with status {status}:\n{output}')
    return output


def exchange(run: Run, server: str, client: str) -> tuple[str, str]:
    """Return both outputs.  In the commands, {server} is node 1's address."""
    server, client = (command.replace('{server}', network.address(1))
                      for command in (server, client))
    start_server(run, server)
    deadline = time.monotonic() + run.timeout
    while True:
        result = run.guests[1].run(f'({client}) 2>&1', run.timeout)
        if not result.status:
            return finish_server(run, server), result.stdout
        run.check(_TOO_EARLY.search(result.stdout) and not server_status(run)
                  and time.monotonic() < deadline,
                  f'{client!r} exited with status {result.status}:\n'
                  f"{result.stdout}The server:\n{run.sh('cat /tmp/server')}")
