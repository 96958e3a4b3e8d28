/*
 * getaddrinfo() for librdmacm
 *
 * ucma_convert_to_rai() looks for AI_PASSIVE in a result.  glibc copies the
 * hints' flags there and musl does not, so no server would find its address.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include <netdb.h>

int getaddrinfo_with_flags(const char *node, const char *service,
                           const struct addrinfo *hints,
                           struct addrinfo **results)
{
    int error = getaddrinfo(node, service, hints, results);

    if (!error && hints) {
        for (struct addrinfo *each = *results; each; each = each->ai_next) {
            each->ai_flags = hints->ai_flags;
        }
    }
    return error;
}
