/* Hashes: a thorough one for random numbers and digests, and quick ones for tables in memory. */
#ifndef BASE_HASH_H
#define BASE_HASH_H

#include "base/bytes.h"

/* SplitMix64's output function (Steele, Lea and Flood, 2014): a bijection in which every bit of
 * the input reaches every bit of the output. Shards' digests depend on it. */
static inline uint64_t tn_split_mix(uint64_t x)
{
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
}

static inline uint64_t hash_mix(uint64_t value)
{
    value *= 0x9e3779b97f4a7c15;
    return value ^ value >> 32;
}

static inline uint64_t hash_span(tn_span text)
{
    uint64_t hash = text.size, tail = 0;
    size_t at = 0;
    for (; at + 8 <= text.size; at += 8)
        hash = hash_mix(hash ^ tn_load_u64(text.data + at));
    for (; at < text.size; at++)
        tail = tail << 8 | (uint8_t)text.data[at];
    return hash_mix(hash_mix(hash) ^ tail);
}

static inline uint64_t hash_pair(uint32_t left, uint32_t right)
{
    return hash_mix((uint64_t)left << 24 ^ right) >> 32;
}

/* The size of a hash table for `count` entries. */
static inline size_t hash_table_size(size_t count)
{
    size_t size = 2;
    while (size < 2 * count)
        size *= 2;
    return size;
}

#endif
