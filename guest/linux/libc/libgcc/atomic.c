/*
 * Compiler support: atomic objects that are not of 1, 2, 4 or 8 bytes
 *
 * One lock serves them all, so they are not for signal handlers or for memory
 * that processes share.  The routines also get a memory order, and ignore it.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */

#include <pthread.h>
#include <string.h>

#include "libgcc.h"

/* GCC reserves the routines' names for its built-in functions. */
#define ATOMIC(Type, name, ...) \
    ROUTINE Type locked_##name(__VA_ARGS__) __asm__("__atomic_" #name); \
    Type locked_##name(__VA_ARGS__)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void)
{
    __sync_synchronize();
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
    __sync_synchronize();
}

ATOMIC(bool, is_lock_free, size_t size, const void *object)
{
    return size <= 8 && !((size | (uintptr_t)object) & (size - 1));
}

ATOMIC(void, load, size_t size, const void *object, void *value)
{
    lock();
    memcpy(value, object, size);
    unlock();
}

ATOMIC(void, store, size_t size, void *object, const void *value)
{
    locked_load(size, value, object);
}

/* @value and @old may be the same. */
ATOMIC(void, exchange, size_t size, char *object, const char *value, char *old)
{
    lock();
    for (size_t i = 0; i < size; i++) {
        char byte = object[i];

        object[i] = value[i];
        old[i] = byte;
    }
    unlock();
}

ATOMIC(bool, compare_exchange, size_t size, void *object, void *expected,
       const void *value)
{
    bool equal;

    lock();
    equal = !memcmp(object, expected, size);
    memmove(equal ? object : expected, equal ? value : object, size);
    unlock();
    return equal;
}

ATOMIC(Uint128, load_16, const Uint128 *object)
{
    Uint128 value;

    locked_load(sizeof(value), object, &value);
    return value;
}

ATOMIC(void, store_16, Uint128 *object, Uint128 value)
{
    locked_store(sizeof(value), object, &value);
}

ATOMIC(bool, compare_exchange_16, Uint128 *object, Uint128 *expected,
       Uint128 value)
{
    return locked_compare_exchange(sizeof(value), object, expected, &value);
}

#define UPDATE(name, result) \
    ATOMIC(Uint128, name, Uint128 *object, Uint128 value) \
    { \
        Uint128 old; \
        lock(); \
        old = *object; \
        *object = (result); \
        unlock(); \
        return old; \
    }

UPDATE(exchange_16, value)
UPDATE(fetch_add_16, old + value)
UPDATE(fetch_sub_16, old - value)
UPDATE(fetch_and_16, old & value)
UPDATE(fetch_nand_16, ~(old & value))
UPDATE(fetch_or_16, old | value)
UPDATE(fetch_xor_16, old ^ value)
