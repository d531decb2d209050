/* Device memory and pinned host memory.
 *
 * Device memory is one range of addresses, readable only while the device works. Allocations lie in
 * it with gaps between them. The gaps hold NaN, are checked when their allocation is freed, and are
 * out of bounds to AddressSanitizer. */
#include "grid.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <sys/mman.h>
#include <unistd.h>

/* Null without AddressSanitizer. */
extern "C" {
__attribute__((weak)) void __asan_poison_memory_region(const volatile void *, size_t);
__attribute__((weak)) void __asan_unpoison_memory_region(const volatile void *, size_t);
}

namespace emulator
{

namespace
{

constexpr size_t alignment = 256, gap = 256, huge_page = 2 << 20;

/* The size of each allocation, by its address. */
using Allocations = std::map<const char *, size_t>;
Allocations on_device, pinned;

char *arena;
size_t arena_bytes, touched_bytes, allocated_bytes;

} // namespace

static size_t round_up(size_t bytes, size_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

/* An allocation with the gap that follows it. */
static size_t footprint(size_t bytes)
{
    return round_up(bytes, alignment) + gap;
}

static bool contains(const Allocations &allocations, const void *pointer, size_t bytes)
{
    auto after = allocations.upper_bound(static_cast<const char *>(pointer));
    if (after == allocations.begin())
        return false;
    auto [start, size] = *std::prev(after);
    size_t offset = reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(start);
    return offset <= size && bytes <= size - offset;
}

bool is_device_address(const void *pointer)
{
    return reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(arena) < arena_bytes;
}

bool is_pinned(const void *pointer, size_t bytes)
{
    return contains(pinned, pointer, bytes);
}

void require_device_range(const void *pointer, size_t bytes, const char *what)
{
    if (!contains(on_device, pointer, bytes))
        fail("%s (%zu bytes at %p) is not inside an allocation on the device", what, bytes,
             pointer);
}

/* Linux puts stacks, heaps and programs between 2^46 and 2^48, where no size or pair of small
 * numbers is likely to fall. mincore then says whether the page exists. */
void require_no_stray_pointer(uintptr_t word)
{
    void *pointer = reinterpret_cast<void *>(word);
    if (is_device_address(pointer))
        return require_device_range(pointer, 0, "a kernel's argument");
    if (word >> 46 == 0 || word >> 48 != 0 || is_pinned(pointer, 0))
        return;
    unsigned char resident;
    if (mincore(reinterpret_cast<void *>(word - word % getpagesize()), 1, &resident) == 0)
        fail("a kernel's argument points to host memory");
}

void set_device_memory_accessible(bool accessible)
{
    int protection = accessible ? PROT_READ | PROT_WRITE : PROT_NONE;
    EMULATOR_REQUIRE(!arena || mprotect(arena, touched_bytes, protection) == 0, "mprotect failed");
}

static void set_in_bounds(const char *start, size_t bytes, bool in_bounds)
{
    if (__asan_poison_memory_region)
        (in_bounds ? __asan_unpoison_memory_region : __asan_poison_memory_region)(start, bytes);
}

/* Twice the device's memory leaves room for gaps and holes. Huge pages make mprotect cheap. */
static void reserve_arena()
{
    arena_bytes = round_up(2 * settings.memory, huge_page) + huge_page;
    void *mapping = mmap(nullptr, arena_bytes + huge_page, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    EMULATOR_REQUIRE(mapping != MAP_FAILED, "no address space for the device's memory");
    arena = reinterpret_cast<char *>(round_up(reinterpret_cast<uintptr_t>(mapping), huge_page));
    madvise(arena, arena_bytes, MADV_HUGEPAGE);
}

/* The first hole that fits, or null. */
static char *find_room(size_t bytes)
{
    size_t offset = gap;
    for (auto [start, size] : on_device) {
        if (arena + offset + footprint(bytes) <= start)
            break;
        offset = start - arena + footprint(size);
    }
    return offset + footprint(bytes) <= arena_bytes ? arena + offset : nullptr;
}

} // namespace emulator

using namespace emulator;

cudaError_t cudaMalloc(void **memory, size_t bytes)
{
    if (settings.absence)
        return record_error(settings.absence);
    require_no_capture("cudaMalloc");
    if (!arena)
        reserve_arena();
    char *start = bytes <= settings.memory - allocated_bytes ? find_room(bytes) : nullptr;
    if (!start)
        return record_error(cudaErrorMemoryAllocation);

    on_device[start] = bytes;
    allocated_bytes += bytes;
    touched_bytes = std::max(touched_bytes, round_up(start - arena + footprint(bytes), huge_page));
    set_in_bounds(start, footprint(bytes), true);
    set_device_memory_accessible(true);
    memset(start, poison, footprint(bytes));
    set_device_memory_accessible(false);
    set_in_bounds(start + bytes, footprint(bytes) - bytes, false);
    *memory = start;
    return cudaSuccess;
}

cudaError_t cudaFree(void *memory)
{
    require_no_capture("cudaFree");
    if (!memory)
        return record_error(settings.absence);
    finish_all_streams();
    auto found = on_device.find(static_cast<char *>(memory));
    EMULATOR_REQUIRE(found != on_device.end(), "cudaFree of %p, which is not allocated", memory);
    auto [start, bytes] = *found;

    set_in_bounds(start, footprint(bytes), true);
    set_device_memory_accessible(true);
    for (size_t i = bytes; i < footprint(bytes); i++)
        if (static_cast<unsigned char>(start[i]) != poison)
            fail("something wrote past the end of an allocation of %zu bytes", bytes);
    set_device_memory_accessible(false);
    set_in_bounds(start, footprint(bytes), false);
    allocated_bytes -= bytes;
    on_device.erase(found);
    return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
    *free_bytes = settings.memory - allocated_bytes;
    *total_bytes = settings.memory;
    return record_error(settings.absence);
}

cudaError_t cudaMallocHost(void **memory, size_t bytes)
{
    if (settings.absence)
        return record_error(settings.absence);
    require_no_capture("cudaMallocHost");
    if (posix_memalign(memory, alignment, bytes) != 0)
        return record_error(cudaErrorMemoryAllocation);
    pinned[static_cast<char *>(*memory)] = bytes;
    return cudaSuccess;
}

cudaError_t cudaHostAlloc(void **memory, size_t bytes, unsigned)
{
    return cudaMallocHost(memory, bytes);
}

cudaError_t cudaFreeHost(void *memory)
{
    require_no_capture("cudaFreeHost");
    finish_all_streams();
    if (memory && pinned.erase(static_cast<char *>(memory)) == 0)
        fail("cudaFreeHost of %p, which is not pinned", memory);
    free(memory);
    return cudaSuccess;
}
