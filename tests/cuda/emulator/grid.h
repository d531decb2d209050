/* Running a kernel: launches, barriers and the instructions that a warp executes together. */
#ifndef EMULATOR_GRID_H
#define EMULATOR_GRID_H

#include "emulator.h"

#include <vector>

extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;

namespace emulator
{

constexpr int warp_lanes = 32;

struct Launch {
    const void *kernel;
    std::function<void()> body; /* calls the kernel, with its own copy of the arguments */
    dim3 grid, block;
    size_t shared_bytes;
    std::vector<uintptr_t> words; /* whatever in the arguments could be a pointer */
    Site site;
};

/* Checks the launch against the device's limits, and queues it. */
void launch_grid(cudaStream_t stream, Launch launch);

/* memory.cpp: fails if the word is the address of host memory, or of freed device memory. */
void require_no_stray_pointer(uintptr_t word);

void *shared_memory();
void require_shared_chunk(const void *chunk, const char *what);

void block_barrier(Site site);
void warp_barrier(Site site);

/* Waits for the warp's other lanes. `instruction` then runs once, on the operands of all. */
using Instruction = void (*)(void *const operands[warp_lanes]);
void execute_in_warp(Instruction instruction, void *operands, Site site);

/* A thread's asynchronous copies into shared memory. */
void start_copy(void *to, const void *from, bool from_is_valid);
void commit_copies();
void wait_copies(int groups_left);

/* warp.cpp */
uint64_t shuffle(unsigned mask, uint64_t value, int source_lane, Site site);
unsigned ballot(unsigned mask, bool vote, Site site);
void multiply_fragments(float sums[4], const uint32_t a[4], uint32_t b0, uint32_t b1, Site site);
void load_fragments(uint32_t fragments[4], const void *row, bool transposed, Site site);

} // namespace emulator

#endif
