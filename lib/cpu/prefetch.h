/* Software prefetch: memory that a thread will need soon is fetched a few cache lines at a time
 * while it multiplies.
 *
 * Packing and elementwise loops do too little with each number to hide a wait for main memory or
 * for another core's cache, whereas the micro-kernel leaves the memory system nearly idle. So a
 * task lists what comes after its GEMM, and the micro-kernel works through the list. This is only a
 * hint: no result depends on it, and the addresses need not be valid. */
#ifndef CPU_PREFETCH_H
#define CPU_PREFETCH_H

#include <stdbool.h>
#include <stddef.h>

enum {
    CPU_CACHE_LINE_BYTES = 64,
    CPU_PREFETCH_LINES = 4, /* fetched at a time */
    CPU_PREFETCH_REGIONS = 8,
};

typedef struct cpu_region {
    const char *start;
    size_t rows, bytes, stride; /* the last two are of a row, in bytes */
    bool is_written;
} cpu_region;

typedef struct cpu_prefetcher {
    cpu_region *region, *end; /* the one being fetched, less its finished rows; the list's end */
    size_t done;              /* bytes of its first row */
    cpu_region list[CPU_PREFETCH_REGIONS];
} cpu_prefetcher;

static inline void cpu_prefetch_clear(cpu_prefetcher *prefetcher)
{
    prefetcher->region = prefetcher->end = prefetcher->list;
    prefetcher->done = 0;
}

/* Adds to the list, if there is room. */
static inline void cpu_prefetch_later(cpu_prefetcher *prefetcher, cpu_region region)
{
    if (region.start && region.rows && prefetcher->end < prefetcher->list + CPU_PREFETCH_REGIONS)
        *prefetcher->end++ = region;
}

/* Fetches the next few lines, or says that there are none. */
static inline __attribute__((always_inline)) bool cpu_prefetch_next(cpu_prefetcher *prefetcher)
{
    cpu_region *region = prefetcher->region;
    if (region == prefetcher->end)
        return false;
    const char *next = region->start + prefetcher->done;
    if (region->is_written)
        _Pragma("GCC unroll 8") for (size_t i = 0; i < CPU_PREFETCH_LINES; i++)
            __builtin_prefetch(next + i * CPU_CACHE_LINE_BYTES, 1, 2);
    else
        _Pragma("GCC unroll 8") for (size_t i = 0; i < CPU_PREFETCH_LINES; i++)
            __builtin_prefetch(next + i * CPU_CACHE_LINE_BYTES, 0, 2);
    prefetcher->done += CPU_PREFETCH_LINES * CPU_CACHE_LINE_BYTES;
    if (prefetcher->done < region->bytes)
        return true;
    prefetcher->done = 0;
    region->start += region->stride;
    if (--region->rows == 0)
        prefetcher->region++;
    return true;
}

#endif
