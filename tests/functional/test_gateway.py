# SPDX-License-Identifier: GPL-2.0-or-later
"""A guest that reaches a server on the host's loopback through ib-gateway."""

import hashlib
import http.server
import random
import subprocess
import threading

from ehca import Cluster, Config, paths
from support import DriverTest, Test, cases, for_each_kernel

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


class Options(Test):
    @cases({
        'no-netdev': ('', "'netdev' must name"),
        'small-mtu': (f'{NETDEV},mtu=575', "'mtu' must be from 576 to 4092"),
        'large-mtu': (f'{NETDEV},mtu=4093', "'mtu' must be from 576 to 4092"),
        'high-guid': (f'{NETDEV},guid=0x{"f" * 16}', "'guid' is too high"),
        'used-guid': (f'{NETDEV},guid=0x525400ffff000000', 'already in use'),
    })
    def test_refuses(self, properties, message):
        result = subprocess.run(
            [paths.QEMU, '-M', 'none', '-display', 'none',
             '-netdev', 'hubport,id=n,hubid=0',
             '-device', f'ib-gateway,{properties}'],
            capture_output=True, text=True, timeout=60, check=False)
        self.assertEqual(result.returncode, 1)
        self.assertIn(message, result.stderr)


class GatewayTest(DriverTest):
    nodes = 1

    @classmethod
    def setUpClass(cls):
        server = cls.enterClassContext(
            http.server.ThreadingHTTPServer(('127.0.0.1', 0), Handler))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        cls.addClassCleanup(server.shutdown)
        cls.port = server.server_port
        cls.cluster = cls.enterClassContext(Cluster(
            Config(kernel=cls.kernel, gateway=True,
                   qemu_args=['-d', 'guest_errors']), cls.nodes))
        cls.guest = cls.cluster.guests[0]
        cls.routes = cls.guest.output('ip route')
        for guest in cls.cluster.guests:
            guest.output(ISOLATE)

    def tearDown(self):
        self.assert_no_trouble()

    def assert_fetches(self, guest):
        self.assertEqual(
            guest.output(f'wget -q -O /tmp/file http://{HOST}:{self.port}/ && '
                         'sha256sum </tmp/file', 120), f'{DIGEST}  -\n')

    def await_host(self, guest):
        guest.output(f'until ping -c 1 -W 1 {HOST}; do sleep 0.1; done', 120)


@for_each_kernel
class OneGuest(GatewayTest):
    def dropped(self, cause):
        path, = (child['name'] for child in self.guest.qmp(
            'qom-list', path='/machine/peripheral-anon')
            if child['type'] == 'child<ib-gateway>')
        return self.guest.qmp('qom-get', property=f'dropped-{cause}',
                              path=f'/machine/peripheral-anon/{path}')

    def assert_streams(self):
        """Both ways, and without any segment that is too long."""
        before = self.dropped('too-long')
        self.assert_fetches(self.guest)
        head = rf'POST / HTTP/1.0\r\nContent-Length: {len(FILE)}\r\n\r\n'
        reply = self.guest.output(
            f"(printf '{head}'; cat /tmp/file) | nc -n {HOST} {self.port}",
            120)
        self.assertEqual(reply.split()[-1], DIGEST)
        self.assertEqual(self.dropped('too-long'), before)

    def use(self, mode):
        result = self.guest.run(
            f'echo mode={mode} >>/etc/ipoib && start-ipoib && {ISOLATE}')
        if 'no connected mode' in result.stderr:
            self.skipTest(result.stderr.strip())
        self.assertEqual(result.status, 0, result.stderr)

    def test_lease(self):
        self.assertIn('inet 10.77.0.100/24',
                      self.guest.output('ip address show ib0'))
        self.assertIn(f'default via {HOST} dev ib0', self.routes)

    def test_fetch(self):
        self.assert_streams()

    def test_fetch_in_connected_mode(self):
        self.addCleanup(self.use, 'datagram')
        self.use('connected')
        self.assertEqual(self.guest.output('cat /sys/class/net/ib0/mode'),
                         'connected\n')
        self.assert_streams()

    # libslirp answers these itself.
    @cases({'short': [56], 'fragmented': [20000]})
    def test_ping(self, size):
        # IPoIB holds only three packets while it asks for a path.
        self.await_host(self.guest)
        self.assertIn(' 1 packets received',
                      self.guest.output(f'ping -c 1 -s {size} {HOST}'))

    # The guest remembers the path's MTU, so this comes last.
    def test_too_long(self):
        before = self.dropped('too-long')
        self.assertIn('2 packets transmitted, 1 packets received',
                      self.guest.output(f'ping -c 2 -W 2 -s 2000 {HOST}'))
        self.assertEqual(self.dropped('too-long'), before + 1)

    def test_cable_pull(self):
        self.guest.qmp('ehca-set-link', port=1, up=False)
        self.eventually(self.port_states, ['DOWN', 'ACTIVE'])
        self.guest.qmp('ehca-set-link', port=1, up=True)
        self.await_host(self.guest)
        self.assert_fetches(self.guest)


@for_each_kernel
class TwoGuests(GatewayTest):
    """The gateway is in the switch's process."""

    nodes = 2

    def test_fetch_before_and_after_a_restart(self):
        for guest in self.cluster.guests:
            guest.output(PROBE_SOON)
            self.assert_fetches(guest)
        self.cluster.stop_switch(kill=True)
        self.cluster.start_switch()
        for guest in self.cluster.guests:
            self.await_host(guest)
            self.assert_fetches(guest)
