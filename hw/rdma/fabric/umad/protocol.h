/*
 * The datagrams of libumad2sim, the client library of the ibsim simulator
 *
 * All sockets are abstract, and their names end with a NUL.  A client with
 * process ID P talks from NAME:ctlP to NAME:ctl.  Once it has been given the
 * number N there, MADs travel between NAME:inP and NAME:outN.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#ifndef HW_RDMA_FABRIC_UMAD_PROTOCOL_H
#define HW_RDMA_FABRIC_UMAD_PROTOCOL_H

#include "hw/rdma/ib/agent/smp.h"

#define UMAD_MAGIC      0xdeadbeef
#define UMAD_TIMED_OUT  110

/* The requests that the library makes, and the reply that refuses one */
enum {
    UMAD_REFUSED        = 0,
    UMAD_CONNECT        = 1,
    UMAD_DISCONNECT     = 2,
    UMAD_GET_VENDOR     = 4,
    UMAD_GET_NODE_INFO  = 7,
    UMAD_GET_PORT_INFO  = 8,
    UMAD_SET_MANAGER    = 9,
    UMAD_GET_PKEYS      = 10,
};

/* In the host's byte order.  The reply is the request, changed in place. */
typedef struct UmadControl {
    uint32_t magic;
    uint32_t client;
    uint32_t type;
    uint32_t length;
    union {
        uint8_t attribute[IB_SMP_DATA_SIZE];
        uint32_t is_manager;
        struct {
            uint32_t id;        /* P in the request, N in the reply */
            uint32_t qp;
            uint32_t is_manager;
            char node[32];
        } connect;
        struct {
            uint32_t id;
            uint32_t device;
            uint32_t revision;
            uint64_t firmware;
        } vendor;
    };
} UmadControl;

/* Big-endian, but a LID is a big-endian 16 bits in a word of the host's. */
typedef struct UmadMessage {
    uint32_t dlid;
    uint32_t slid;
    uint32_t dest_qp;
    uint32_t src_qp;
    uint32_t status;
    uint32_t padding;
    uint64_t length;
    uint8_t mad[IB_MAD_SIZE];
} UmadMessage;

QEMU_BUILD_BUG_ON(sizeof(UmadControl) != 80 || sizeof(UmadMessage) != 288);

#endif
