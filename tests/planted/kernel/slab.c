/*
 * The toy kernel: small objects, with the checks of slub_debug=FZP
 *
 * As in SLUB, a cache hands out the object that was freed last.
 *
 * SPDX-License-Identifier: GPL-2.0-or-later
 */
#include "kernel.h"

#define ARENA_SIZE 0x20000
#define ALIGNMENT 16
#define RED_ZONE_SIZE 16
#define RED_ACTIVE 0xcc

#define OBJECT_IN_USE 0x75736564
#define OBJECT_FREE 0x66726565

typedef struct Object Object;
struct Object {
    KmemCache *cache;
    Object *next_free;
    uint64_t state;
    size_t size;                /* as requested; the red zone follows */
    uint8_t bytes[];
};

struct KmemCache {
    char name[24];
    size_t size;                /* 0 if the slot has never been used */
    Object *free;
    unsigned in_use;
};

#define KMALLOC_CACHES 4

static KmemCache caches[KMALLOC_CACHES + 4] = {
    { "kmalloc-64", 64 }, { "kmalloc-256", 256 }, { "kmalloc-1024", 1024 },
    { "kmalloc-4096", 4096 },
};

static uint8_t arena[ARENA_SIZE] __attribute__((aligned(ALIGNMENT)));
static size_t arena_used;

static void slab_report(const char *cache, const char *problem,
                        const void *address)
{
    print("BUG %s (Not tainted): %s\nINFO: Object 0x%016lx\n", cache, problem,
          (uintptr_t)address);
    dump_stack();
}

/* Report and repair any other byte than @expected, from @first up to @end. */
static void slab_check_bytes(Object *object, size_t first, size_t end,
                             uint8_t expected, const char *problem)
{
    for (size_t i = first; i < end; i++) {
        if (object->bytes[i] != expected) {
            slab_report(object->cache->name, problem, object->bytes);
            memset(object->bytes + i, expected, end - i);
        }
    }
}

static void slab_check_poison(Object *object)
{
    slab_check_bytes(object, 0, object->cache->size, POISON_FREE,
                     "Poison overwritten");
}

void slab_check(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(caches); i++) {
        for (Object *each = caches[i].free; each; each = each->next_free) {
            slab_check_poison(each);
        }
    }
}

static Object *slab_take(KmemCache *cache)
{
    size_t size = round_up(sizeof(Object) + cache->size + RED_ZONE_SIZE,
                           ALIGNMENT);
    Object *object = cache->free;

    if (object) {
        cache->free = object->next_free;
        slab_check_poison(object);
    } else if (size <= ARENA_SIZE - arena_used) {
        object = (Object *)(arena + arena_used);
        object->cache = cache;
        arena_used += size;
    }
    return object;
}

static void *slab_alloc(KmemCache *cache, size_t size, unsigned flags)
{
    Object *object;
    uint64_t msr;

    if (flags & GFP_KERNEL) {
        might_sleep();
    }
    msr = msr_clear(MSR_EE);
    object = slab_take(cache);
    if (object) {
        object->state = OBJECT_IN_USE;
        object->size = size;
        memset(object->bytes, flags & GFP_ZERO ? 0 : POISON_FREE, size);
        memset(object->bytes + size, RED_ACTIVE, RED_ZONE_SIZE);
        cache->in_use++;
    }
    msr_set(msr);
    return object ? object->bytes : NULL;
}

/* With a NULL @cache, the object may be of any. */
static void slab_free(const KmemCache *cache, const void *address)
{
    Object *object = (Object *)address - 1;
    uint64_t msr = msr_clear(MSR_EE);

    if ((uintptr_t)object - (uintptr_t)arena >= arena_used ||
        (object->state != OBJECT_IN_USE && object->state != OBJECT_FREE) ||
        (cache && cache != object->cache)) {
        slab_report(cache ? cache->name : "kmalloc", "Invalid object pointer",
                    address);
    } else if (object->state == OBJECT_FREE) {
        slab_report(object->cache->name, "Object already free", address);
    } else {
        slab_check_bytes(object, object->size, object->size + RED_ZONE_SIZE,
                         RED_ACTIVE, "Redzone overwritten");
        memset(object->bytes, POISON_FREE, object->cache->size);
        object->state = OBJECT_FREE;
        object->next_free = object->cache->free;
        object->cache->free = object;
        object->cache->in_use--;
    }
    msr_set(msr);
}

HOOKED void *__kmalloc(size_t size, unsigned flags)
{
    for (size_t i = 0; i < KMALLOC_CACHES; i++) {
        if (size <= caches[i].size) {
            return slab_alloc(&caches[i], size, flags);
        }
    }
    return NULL;
}

HOOKED void kfree(const void *object)
{
    if (object) {
        slab_free(NULL, object);
    }
}

HOOKED void *kmem_cache_alloc(KmemCache *cache, unsigned flags)
{
    return slab_alloc(cache, cache->size, flags);
}

HOOKED void kmem_cache_free(KmemCache *cache, void *object)
{
    slab_free(cache, object);
}

/* The arena takes nothing back, so a reloaded module gets its old cache. */
KmemCache *kmem_cache_create(const char *name, size_t size)
{
    for (size_t i = KMALLOC_CACHES; i < ARRAY_SIZE(caches); i++) {
        KmemCache *cache = &caches[i];

        if (!cache->size) {
            cache->size = size;
            for (size_t at = 0; name[at] && at + 1 < sizeof(cache->name);
                 at++) {
                cache->name[at] = name[at];
            }
        }
        if (cache->size == size && !strcmp(cache->name, name)) {
            return cache;
        }
    }
    return NULL;
}

void kmem_cache_destroy(KmemCache *cache)
{
    if (cache && cache->in_use) {
        print("kmem_cache_destroy %s: Slab cache still has objects\n",
              cache->name);
        dump_stack();
    }
}
