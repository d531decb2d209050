/* The scheduler. Blocks run one after another, with a fiber for each thread.
 *
 * A warp runs all the way to its next block barrier before another starts, and a lane all the way
 * to its next warp instruction. That is the widest skew that a GPU could show, so in one order or
 * its reverse a missing barrier makes some thread read too early or write too soon. */
#include "grid.h"

#include "fiber.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>

uint3 threadIdx, blockIdx;
dim3 blockDim, gridDim;

namespace emulator
{

namespace
{

constexpr unsigned block_limit = 1024;
constexpr size_t chunk_bytes = 16;

enum class Stop {
    warp_instruction,
    block_barrier,
    end,
};

struct Copy {
    void *to;
    char bytes[chunk_bytes];
    int group;
};

struct Thread {
    Fiber fiber;
    Thread *successor; /* the next lane to run, if any */
    uint3 index;
    Stop stop; /* why it last stopped, and where */
    Site site;
    Instruction instruction;
    void *operands;
    std::vector<Copy> copies; /* in flight, oldest first */
    int committed_groups;
};

Thread threads[block_limit];
Thread *running;
Fiber scheduler;
const Launch *current;
char *shared;

} // namespace

bool is_kernel_running()
{
    return current;
}

void print_running_thread()
{
    if (is_kernel_running())
        fprintf(stderr, " (launched at %s:%d, block %u,%u,%u, thread %u,%u,%u)", current->site.file,
                current->site.line, blockIdx.x, blockIdx.y, blockIdx.z, threadIdx.x, threadIdx.y,
                threadIdx.z);
}

static void resume(Fiber &from, Thread &thread)
{
    running = &thread;
    threadIdx = thread.index;
    switch_fiber(from, thread.fiber);
}

static void stop_at(Stop stop, Site site)
{
    Thread &self = *running;
    self.stop = stop;
    self.site = site;
    if (self.successor)
        resume(self.fiber, *self.successor);
    else
        switch_fiber(self.fiber, scheduler);
}

/* A fiber serves the same thread of every block, and never exits. */
static void serve_blocks()
{
    for (;;) {
        current->body();
        EMULATOR_REQUIRE(running->copies.empty(), "a thread ended with copies in flight");
        stop_at(Stop::end, Site("the kernel's end", 0));
    }
}

/* 0 to count - 1, in the order that the settings ask for. */
static std::vector<unsigned> turns(size_t count)
{
    static std::minstd_rand generator(settings.seed);
    std::vector<unsigned> order(count);
    std::iota(order.begin(), order.end(), 0);
    if (settings.order == Order::reverse)
        std::reverse(order.begin(), order.end());
    if (settings.order == Order::shuffle)
        std::shuffle(order.begin(), order.end(), generator);
    return order;
}

static uint3 unflatten(unsigned index, dim3 shape)
{
    return {index % shape.x, index / shape.x % shape.y, index / shape.x / shape.y};
}

static void require_same_stop(const Thread &a, const Thread &b, const char *what)
{
    if (a.stop != b.stop || a.site.line != b.site.line ||
        (a.site.file != b.site.file && strcmp(a.site.file, b.site.file) != 0))
        fail("divergent %s: thread %td is at %s:%d, but thread %td at %s:%d", what, &a - threads,
             a.site.file, a.site.line, &b - threads, b.site.file, b.site.line);
}

/* Runs a warp until it reaches a block barrier or the end. Each lane hands over to the next. */
static void run_warp(Thread *lanes)
{
    Thread *first = nullptr, **link = &first;
    for (unsigned lane : turns(warp_lanes)) {
        *link = &lanes[lane];
        link = &lanes[lane].successor;
    }
    *link = nullptr;
    for (;;) {
        resume(scheduler, *first);
        void *operands[warp_lanes];
        for (int lane = 0; lane < warp_lanes; lane++) {
            require_same_stop(lanes[0], lanes[lane], "warp");
            operands[lane] = lanes[lane].operands;
        }
        if (lanes[0].stop != Stop::warp_instruction)
            return;
        lanes[0].instruction(operands);
    }
}

static void run_block(unsigned warps)
{
    memset(shared, poison, current->shared_bytes);
    do {
        for (unsigned warp : turns(warps))
            run_warp(&threads[warp * warp_lanes]);
        for (unsigned warp = 1; warp < warps; warp++)
            require_same_stop(threads[0], threads[warp * warp_lanes], "__syncthreads");
    } while (threads[0].stop != Stop::end);
}

static void run_grid(const Launch &launch)
{
    current = &launch;
    gridDim = launch.grid;
    blockDim = launch.block;
    counts.launches++;
    for (uintptr_t word : launch.words)
        require_no_stray_pointer(word);

    unsigned block_threads = blockDim.x * blockDim.y * blockDim.z;
    for (unsigned i = 0; i < block_threads; i++) {
        if (!threads[i].fiber.body)
            start_fiber(threads[i].fiber, serve_blocks);
        threads[i].index = unflatten(i, blockDim);
    }

    /* From the heap, at its exact size, so that AddressSanitizer sees an overrun. */
    void *memory = nullptr;
    EMULATOR_REQUIRE(posix_memalign(&memory, 128, launch.shared_bytes) == 0, "out of memory");
    shared = static_cast<char *>(memory);
    for (unsigned block : turns(size_t{gridDim.x} * gridDim.y * gridDim.z)) {
        blockIdx = unflatten(block, gridDim);
        run_block(block_threads / warp_lanes);
    }
    free(memory);
    current = nullptr;
}

void launch_grid(cudaStream_t stream, Launch launch)
{
    auto [file, line] = launch.site;
    dim3 grid = launch.grid, block = launch.block;
    size_t block_threads = size_t{block.x} * block.y * block.z;
    if (block_threads == 0 || block_threads > block_limit || block.z > 64 ||
        block_threads % warp_lanes != 0)
        fail("%s:%d: a block of %u x %u x %u is not 1 to 32 whole warps", file, line, block.x,
             block.y, block.z);
    if (grid.x == 0 || grid.y == 0 || grid.z == 0 || grid.x > INT32_MAX || grid.y > 65535 ||
        grid.z > 65535)
        fail("%s:%d: a grid of %u x %u x %u is out of range", file, line, grid.x, grid.y, grid.z);
    size_t granted = shared_memory_granted(launch.kernel);
    if (launch.shared_bytes > granted)
        fail("%s:%d: %zu bytes of shared memory, but the kernel has opted in to only %zu", file,
             line, launch.shared_bytes, granted);
    enqueue(stream, "a launch", [launch = std::move(launch)] { run_grid(launch); });
}

void *shared_memory()
{
    return shared;
}

void require_shared_chunk(const void *chunk, const char *what)
{
    size_t offset = reinterpret_cast<uintptr_t>(chunk) - reinterpret_cast<uintptr_t>(shared);
    if (offset >= current->shared_bytes || current->shared_bytes - offset < chunk_bytes)
        fail("%s is outside shared memory", what);
    EMULATOR_REQUIRE(offset % chunk_bytes == 0, "%s is misaligned", what);
}

static bool is_skipped(Site site)
{
    bool skipped = site.line == settings.skipped_line && site.file == settings.skipped_file;
    counts.skipped_barriers += skipped;
    return skipped;
}

void block_barrier(Site site)
{
    if (!is_skipped(site))
        stop_at(Stop::block_barrier, site);
}

void warp_barrier(Site site)
{
    if (!is_skipped(site))
        execute_in_warp([](void *const *) {}, nullptr, site);
}

void execute_in_warp(Instruction instruction, void *operands, Site site)
{
    running->instruction = instruction;
    running->operands = operands;
    stop_at(Stop::warp_instruction, site);
}

/* The copy may land at any time up to the wait. So the old contents are lost at once, and the new
 * ones arrive at the last moment. */
void start_copy(void *to, const void *from, bool from_is_valid)
{
    require_shared_chunk(to, "the destination of cp.async");
    EMULATOR_REQUIRE(is_aligned(from, chunk_bytes), "the source of cp.async is misaligned");
    Copy copy = {to, {}, running->committed_groups};
    if (from_is_valid) {
        require_device_range(from, chunk_bytes, "the source of cp.async");
        memcpy(copy.bytes, from, chunk_bytes);
    }
    memset(to, poison, chunk_bytes);
    running->copies.push_back(copy);
}

void commit_copies()
{
    running->committed_groups++;
}

void wait_copies(int groups_left)
{
    std::vector<Copy> &copies = running->copies;
    auto copy = copies.begin();
    for (; copy != copies.end() && copy->group < running->committed_groups - groups_left; ++copy)
        memcpy(copy->to, copy->bytes, chunk_bytes);
    copies.erase(copies.begin(), copy);
}

} // namespace emulator
