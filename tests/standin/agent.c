/*
 * The protocol of guest/linux/programs/ehca-agent.c, for a bare-metal guest
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include "agent.h"
#include "machine.h"

#define GET_TERM_CHAR   0x54
#define PUT_TERM_CHAR   0x58

bool agent_paused;

void agent_put(uint32_t terminal, const char *data, size_t size)
{
    for (size_t at = 0; at < size; at += 16) {
        uint64_t regs[HCA_HCALL_REGS] = { terminal };

        regs[1] = size - at < 16 ? size - at : 16;
        memcpy(&regs[2], data + at, regs[1]);
        hcall(PUT_TERM_CHAR, regs);
    }
}

void agent_reply(char letter, unsigned number, const char *data)
{
    char header[5] = { letter };

    for (int i = 0; i < 4; i++) {
        header[4 - i] = "0123456789abcdef"[number >> 4 * i & 15];
    }
    agent_put(AGENT, header, sizeof(header));
    agent_put(AGENT, data, data ? number : 0);
}

char agent_poll_input(void)
{
    static char buffer[16];
    static unsigned next, count;
    uint64_t files[HCA_HCALL_REGS] = { FILES };

    if (next == count) {
        uint64_t regs[HCA_HCALL_REGS] = { AGENT };

        next = 0;
        count = hcall(GET_TERM_CHAR, regs) ? 0 : regs[0];
        memcpy(buffer, &regs[1], sizeof(buffer));
    }
    if (!hcall(GET_TERM_CHAR, files) && files[0]) {
        agent_put(FILES, "\n:done\n", 7);
    }
    if (next == count) {
        return 0;
    }
    if (buffer[next] == '-' || buffer[next] == '+') {
        agent_paused = buffer[next++] == '-';
        print(agent_paused ? "paused\n" : "resumed\n");
        return 0;
    }
    return buffer[next++];
}

char agent_next_byte(void)
{
    char c;

    while (!(c = agent_poll_input())) {
        sleep_before(deadline_in(1));
    }
    return c;
}

void agent_read_request(char *request, size_t size, char (*next_byte)(void))
{
    size_t digits = 0;
    char c;

    while ((c = next_byte()) != '\n') {
        if (digits < 2 * (size - 1)) {
            request[digits / 2] = request[digits / 2] << 4 |
                                  (c <= '9' ? c - '0' : c - 'a' + 10);
            digits++;
        }
    }
    request[digits / 2] = 0;
}
