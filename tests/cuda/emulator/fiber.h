/* Fibers: stacks that take turns on one thread of the host. */
#ifndef EMULATOR_FIBER_H
#define EMULATOR_FIBER_H

#include <cstddef>

#ifndef __x86_64__
#include <ucontext.h>
#endif

namespace emulator
{

/* One that was never started stands for the host's own stack. */
struct Fiber {
#ifdef __x86_64__
    void *context; /* the stack pointer, with the registers pushed below it */
#else
    ucontext_t context;
#endif
    void (*body)();
    const void *stack;
    size_t stack_bytes;
};

/* Gives the fiber a stack. `body` runs at the first switch to it, and must never return. */
void start_fiber(Fiber &fiber, void (*body)());

/* Leaves `from`, which is running, and returns when something switches back to it. */
void switch_fiber(Fiber &from, Fiber &to);

} // namespace emulator

#endif
