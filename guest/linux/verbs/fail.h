/*
 * Verbs tests: saying what failed, and in which step
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#ifndef FAIL_H
#define FAIL_H

enum { EXIT_FAILED = 1, EXIT_USAGE = 2, EXIT_SKIPPED = 77 };

/* From the outermost to the innermost */
typedef enum Level { AT_TEST, AT_RUN, AT_MESSAGE, LEVELS } Level;

/* Set the context that fail() prints at @level, and clear the inner levels. */
void __attribute__((format(printf, 2, 3)))
set_context(Level level, const char *format, ...);

/* Print all levels and the message, and exit.  The kernel cleans up. */
void __attribute__((format(printf, 1, 2), noreturn))
fail(const char *format, ...);

#endif
