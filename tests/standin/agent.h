/*
 * The protocol of guest/linux/programs/ehca-agent.c, for a bare-metal guest
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef AGENT_H
#define AGENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The terminals */
enum { CONSOLE = 0x30000000, AGENT = 0x30001000, FILES = 0x30002000 };

/* Whether the launcher has asked to hold a command's output back */
extern bool agent_paused;

void agent_put(uint32_t terminal, const char *data, size_t size);

/* With @data, @number is its size. */
void agent_reply(char letter, unsigned number, const char *data);

/*
 * The next byte from the launcher, or 0.  This also notes a pause or resume,
 * and answers the request for files at the end of a run.
 */
char agent_poll_input(void);

/* The same, but sleep until there is a byte. */
char agent_next_byte(void);

/* Decode one request into a string, which is cut to fit @size. */
void agent_read_request(char *request, size_t size, char (*next_byte)(void));

#endif
