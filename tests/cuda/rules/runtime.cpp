/* The rules of the emulated runtime: memory, streams and graphs. */
#include "rules.h"

static void add(float *to, float amount)
{
    if (threadIdx.x == 0)
        *to += amount;
}

static void begin_capture()
{
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
}

static cudaGraphExec_t capture_addition(float *to, float amount)
{
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    begin_capture();
    launch(add, 1, 32, 0, stream, to, amount);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiateWithFlags(&executable, graph, 0);
    cudaGraphDestroy(graph);
    return executable;
}

REFUSES(the_host_reading_device_memory, "touched by the host")
{
    EXPECT(*allocate<float>(1) == 0);
}

REFUSES(a_copy_past_the_end, "not inside an allocation")
{
    download(allocate<float>(3), 4);
}

REFUSES(a_copy_in_the_wrong_direction, "not host memory")
{
    cudaMemcpyAsync(allocate<char>(1), allocate<char>(1), 1, cudaMemcpyHostToDevice, stream);
}

extern "C" __attribute__((weak)) void __asan_init();

REFUSES(a_write_past_the_end, __asan_init ? "AddressSanitizer" : "past the end")
{
    float *memory = allocate<float>(1);
    launch(
        +[](float *to) { to[1] = 0; }, 1, 32, 0, stream, memory);
    cudaFree(memory);
}

REFUSES(freeing_twice, "not allocated")
{
    float *memory = allocate<float>(1);
    cudaFree(memory);
    cudaFree(memory);
}

TEST(a_failed_allocation_is_blamed_on_the_next_launch_unless_fetched)
{
    void *memory;
    EXPECT(cudaMalloc(&memory, emulator::settings.memory + 1) == cudaErrorMemoryAllocation);
    EXPECT(launch(
               +[] {}, 1, 32, 0, stream) == cudaErrorMemoryAllocation);
    EXPECT(launch(
               +[] {}, 1, 32, 0, stream) == cudaSuccess);
}

TEST(a_copy_reads_pinned_memory_late_and_pageable_memory_at_once)
{
    float *pinned, pageable = 1, *memory = allocate<float>(2);
    cudaMallocHost(&pinned, sizeof *pinned);
    *pinned = 1;
    cudaMemcpyAsync(memory, pinned, sizeof(float), cudaMemcpyHostToDevice, stream);
    cudaMemcpyAsync(memory + 1, &pageable, sizeof(float), cudaMemcpyHostToDevice, stream);
    *pinned = pageable = 2;
    EXPECT(download(memory, 2) == std::vector<float>{2, 1});
}

REFUSES(the_default_stream, "default stream")
{
    launch(
        +[] {}, 1, 32, 0, cudaStream_t{});
}

TEST(capture_runs_nothing_and_each_replay_has_the_captured_arguments)
{
    float *total = upload<float>({0});
    cudaGraphExec_t graph = capture_addition(total, 3);
    EXPECT(download(total, 1)[0] == 0);
    cudaGraphLaunch(graph, stream);
    cudaGraphLaunch(graph, stream);
    EXPECT(download(total, 1)[0] == 6);
}

REFUSES(replaying_a_graph_whose_memory_was_freed, "not inside an allocation")
{
    float *total = allocate<float>(1);
    cudaGraphExec_t graph = capture_addition(total, 3);
    cudaFree(total);
    cudaGraphLaunch(graph, stream);
}

REFUSES(allocating_during_capture, "cudaMalloc during capture")
{
    begin_capture();
    allocate<float>(1);
}

REFUSES(freeing_during_capture, "cudaFree during capture")
{
    float *memory = allocate<float>(1);
    begin_capture();
    cudaFree(memory);
}

REFUSES(waiting_during_capture, "cudaStreamSynchronize during capture")
{
    begin_capture();
    cudaStreamSynchronize(stream);
}

REFUSES(copying_pageable_memory_during_capture, "pageable memory during capture")
{
    float *memory = allocate<float>(1);
    begin_capture();
    download(memory, 1);
}
