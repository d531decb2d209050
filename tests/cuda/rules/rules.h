/* Tests of the emulator itself. Each runs in a process of its own, since most must end it. */
#ifndef RULES_RULES_H
#define RULES_RULES_H

#include "emulated_simt.h"

#include <vector>

/* Registers a test. `message` is part of what the emulator must fail with, or null. */
int add_test(const char *name, const char *message, void (*body)());

#define REFUSES(name, message)                                                                     \
    static void name();                                                                            \
    static int name##_added = add_test(#name, message, name);                                      \
    static void name()

#define TEST(name) REFUSES(name, nullptr)

#define EXPECT(...) EMULATOR_REQUIRE((__VA_ARGS__), "line %d: %s", __LINE__, #__VA_ARGS__)

/* Made before each test, which is waited for afterwards. */
extern cudaStream_t stream;

template <typename T>
T *allocate(size_t count)
{
    T *memory;
    EXPECT(cudaMalloc(&memory, count * sizeof(T)) == cudaSuccess);
    return memory;
}

template <typename T>
T *upload(const std::vector<T> &values)
{
    T *memory = allocate<T>(values.size());
    cudaMemcpyAsync(memory, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice,
                    stream);
    return memory;
}

template <typename T>
std::vector<T> download(const T *memory, size_t count)
{
    std::vector<T> values(count);
    cudaMemcpyAsync(values.data(), memory, count * sizeof(T), cudaMemcpyDeviceToHost, stream);
    cudaStreamSynchronize(stream);
    return values;
}

#endif
