# SPDX-License-Identifier: GPL-2.0-or-later
"""A guest that reaches a server on the host's loopback through ib-gateway."""

import contextlib
import hashlib
import http.server
import random
import subprocess
import threading

import pytest

from ehca import Cluster, Config, paths
from real_driver import assert_no_trouble, port_states
from support import eventually, named

HOST = '10.77.0.254'
FILE = random.Random(1).randbytes(3_000_001)
DIGEST = hashlib.sha256(FILE).hexdigest()
NETDEV = 'netdev=n'
# Take away the guest's router and its name server.
ISOLATE = 'ip route del default && rm /etc/resolv.conf'
# A new gateway learns of a guest from its next ARP probe.
PROBE_SOON = ('cd /proc/sys/net/ipv4/neigh/ib0 && '
              'echo 1 >base_reachable_time && echo 1 >delay_first_probe_time')


class Handler(http.server.BaseHTTPRequestHandler):
    """GET gives the file, and POST the digest of what was posted."""

    def answer(self, body):
        self.send_response(200)
        self.send_header('Content-Length', len(body))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.answer(FILE)

    def do_POST(self):
        body = self.rfile.read(int(self.headers['Content-Length']))
        self.answer(hashlib.sha256(body).hexdigest().encode())

    def log_message(self, *_):
        pass


class TestOptions:
    @pytest.mark.parametrize('properties, message', named({
        'no-netdev': ('', "'netdev' must name"),
        'small-mtu': (f'{NETDEV},mtu=575', "'mtu' must be from 576 to 4092"),
        'large-mtu': (f'{NETDEV},mtu=4093', "'mtu' must be from 576 to 4092"),
        'high-guid': (f'{NETDEV},guid=0x{"f" * 16}', "'guid' is too high"),
        'used-guid': (f'{NETDEV},guid=0x525400ffff000000', 'already in use'),
    }))
    def test_refuses(self, properties, message):
        result = subprocess.run(
            [paths.QEMU, '-M', 'none', '-display', 'none',
             '-netdev', 'hubport,id=n,hubid=0',
             '-device', f'ib-gateway,{properties}'],
            capture_output=True, text=True, timeout=60, check=False)
        assert result.returncode == 1
        assert message in result.stderr


@pytest.fixture(scope='module')
def port():
    """The port of a server on the host's loopback."""
    with http.server.ThreadingHTTPServer(('127.0.0.1', 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@contextlib.contextmanager
def boot(kernel, nodes=1):
    """Yield the cluster, and the routes that node 1 got from DHCP."""
    config = Config(kernel=kernel, gateway=True,
                    qemu_args=['-d', 'guest_errors'])
    with Cluster(config, nodes) as cluster:
        routes = cluster.guests[0].output('ip route')
        for guest in cluster.guests:
            guest.output(ISOLATE)
        yield cluster, routes


@pytest.fixture
def guest(shared_boot):
    cluster, _ = shared_boot(boot)
    yield cluster.guests[0]
    assert_no_trouble(cluster.guests[0])


@pytest.fixture
def routes(shared_boot):
    _, routes = shared_boot(boot)
    return routes


@pytest.fixture
def cluster(kernel):
    with boot(kernel, nodes=2) as (cluster, _):
        yield cluster
        assert_no_trouble(cluster.guests[0])


def assert_fetches(guest, port):
    assert guest.output(f'wget -q -O /tmp/file http://{HOST}:{port}/ && '
                        'sha256sum </tmp/file', 120) == f'{DIGEST}  -\n'


def await_host(guest):
    guest.output(f'until ping -c 1 -W 1 {HOST}; do sleep 0.1; done', 120)


def dropped(guest, cause):
    children = guest.qmp('qom-list', path='/machine/peripheral-anon')
    path, = (child['name'] for child in children
             if child['type'] == 'child<ib-gateway>')
    return guest.qmp('qom-get', property=f'dropped-{cause}',
                     path=f'/machine/peripheral-anon/{path}')


def assert_streams(guest, port):
    """Download and upload the file, with no segment dropped as too long."""
    before = dropped(guest, 'too-long')
    assert_fetches(guest, port)
    head = rf'POST / HTTP/1.0\r\nContent-Length: {len(FILE)}\r\n\r\n'
    reply = guest.output(
        f"(printf '{head}'; cat /tmp/file) | nc -n {HOST} {port}", 120)
    assert reply.split()[-1] == DIGEST
    assert dropped(guest, 'too-long') == before


def use(guest, mode):
    result = guest.run(
        f'echo mode={mode} >>/etc/ipoib && start-ipoib && {ISOLATE}')
    if 'no connected mode' in result.stderr:
        pytest.skip(result.stderr.strip())
    assert result.status == 0, result.stderr


class TestOneGuest:
    def test_lease(self, guest, routes):
        assert 'inet 10.77.0.100/24' in guest.output('ip address show ib0')
        assert f'default via {HOST} dev ib0' in routes

    def test_cable_pull(self, guest, port):
        guest.qmp('ehca-set-link', port=1, up=False)
        eventually(lambda: port_states(guest), ['DOWN', 'ACTIVE'])
        guest.qmp('ehca-set-link', port=1, up=True)
        await_host(guest)
        assert_fetches(guest, port)

    def test_fetch(self, guest, port):
        assert_streams(guest, port)

    def test_fetch_in_connected_mode(self, guest, port, cleanup):
        cleanup.callback(use, guest, 'datagram')
        use(guest, 'connected')
        assert guest.output('cat /sys/class/net/ib0/mode') == 'connected\n'
        assert_streams(guest, port)

    # libslirp answers these pings itself.
    @pytest.mark.parametrize('size', named({'short': 56, 'fragmented': 20000}))
    def test_ping(self, guest, size):
        # IPoIB holds only three packets while it asks for a path.
        await_host(guest)
        assert (' 1 packets received'
                in guest.output(f'ping -c 1 -s {size} {HOST}'))

    # The guest remembers the path's MTU, so this test comes last.
    def test_too_long(self, guest):
        before = dropped(guest, 'too-long')
        assert ('2 packets transmitted, 1 packets received'
                in guest.output(f'ping -c 2 -W 2 -s 2000 {HOST}'))
        assert dropped(guest, 'too-long') == before + 1


class TestTwoGuests:
    """The gateway is in the switch's process."""

    def test_fetch_before_and_after_a_restart(self, cluster, port):
        for guest in cluster.guests:
            guest.output(PROBE_SOON)
            assert_fetches(guest, port)
        cluster.stop_switch(kill=True)
        cluster.start_switch()
        for guest in cluster.guests:
            await_host(guest)
            assert_fetches(guest, port)
