/* What the parts of the GPU emulator share.
 *
 * The emulator lets the sources in cuda/ run where there is no GPU. It stands in for the compiler's
 * built-ins, the runtime and cuBLASLt, behind the toolkit's own headers, and is as unhelpful as
 * CUDA's rules allow: threads run in extreme orders, work waits until someone synchronises, and
 * memory that nothing wrote holds NaN. A broken rule ends the process with status 70 and a message,
 * even where CUDA would return an error, so that no fallback can hide it.
 *
 * It cannot see a race between blocks that all three orders survive, a mistake inside the PTX of
 * cuda/simt.cuh, or speed. The environment sets it up:
 *
 *     EMULATED_CUDA_ORDER         of threads and blocks: forward, reverse, shuffle, shuffle:SEED
 *     EMULATED_CUDA_DEVICE        sm_86 (the tightest), sm_75, sm_80, sm_90, none, no-driver
 *     EMULATED_CUDA_COUNT         how many devices there are, of which a process may use one
 *     EMULATED_CUDA_MEMORY        the device's memory in bytes
 *     EMULATED_CUDA_EPILOGUES     none: cuBLASLt finds no algorithm for a fused epilogue or a batch
 *     EMULATED_CUDA_SKIP_BARRIER  FILE:LINE of a __syncthreads or __syncwarp to ignore
 *     EMULATED_CUDA_REPORT        a file to which the counts below are appended at exit */
#ifndef EMULATOR_EMULATOR_H
#define EMULATOR_EMULATOR_H

#include <cuda_runtime.h>

#include <cstdint>
#include <functional>
#include <string>

namespace emulator
{

/* A place in the source. As a default argument, it is the place of the call. */
struct Site {
    const char *file;
    int line;

    Site(const char *in_file = __builtin_FILE(), int at_line = __builtin_LINE())
        : file(in_file), line(at_line)
    {
    }
};

enum class Order {
    forward,
    reverse,
    shuffle,
};

struct Settings {
    Order order = Order::forward;
    unsigned seed = 1;
    cudaError_t absence = cudaSuccess; /* what calls return when there is no device to use */
    int capability = 86;
    int device_count = 1;
    size_t memory = size_t{4} << 30;
    bool epilogues = true;
    std::string skipped_file;
    int skipped_line = 0;
};

extern const Settings settings;

struct Counts {
    size_t gemms; /* calls of cublasLtMatmul that have run; `launches` are our own kernels */
    size_t launches, graph_launches, matrix_loads, bank_conflicts, skipped_barriers;
    size_t direct_launches; /* kernels, GEMMs and memsets that are in no graph */
    size_t downloads, downloaded_bytes;
};

extern Counts counts;

/* In either float or bf16, bytes of this value are a NaN; as an index, they are -1. */
constexpr int poison = 0xff;

[[noreturn]] void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define EMULATOR_REQUIRE(condition, ...) ((condition) ? (void)0 : ::emulator::fail(__VA_ARGS__))

inline bool is_aligned(const void *pointer, size_t alignment)
{
    return reinterpret_cast<uintptr_t>(pointer) % alignment == 0;
}

/* runtime.cpp */
cudaError_t record_error(cudaError_t error);
size_t shared_memory_limit();
size_t shared_memory_granted(const void *kernel);

/* memory.cpp */
bool is_device_address(const void *pointer);
bool is_pinned(const void *pointer, size_t bytes);
void require_device_range(const void *pointer, size_t bytes, const char *what);
void set_device_memory_accessible(bool accessible);

/* streams.cpp */
void enqueue(cudaStream_t stream, const char *what, std::function<void()> work);
void require_no_capture(const char *what);
void finish_all_streams();
void set_hung(cudaStream_t stream, bool is_hung); /* its work never ends, and nobody may wait */

/* grid.cpp */
bool is_kernel_running();
void print_running_thread();

} // namespace emulator

#endif
