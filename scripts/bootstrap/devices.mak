# SPDX-License-Identifier: GPL-2.0-or-later
#
# The devices built into the emulator: the adapter, what a pseries machine
# creates by default, and disks.  Other boards would double the build time.

CONFIG_PSERIES=y
CONFIG_EHCA=y
CONFIG_VGA_PCI=y
CONFIG_USB_XHCI_NEC=y
CONFIG_USB_HID=y
CONFIG_VIRTIO_PCI=y
CONFIG_VIRTIO_BLK=y
