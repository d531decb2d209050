/* Fibers. A kernel switches at every warp instruction, so on x86-64 the switch is a few pushes and
 * pops. Other processors use swapcontext, which adds a system call. */
#include "fiber.h"

#include "emulator.h"

#include <sys/mman.h>
#include <unistd.h>

/* AddressSanitizer must be told of each change of stack. Without it these are null. */
extern "C" {
__attribute__((weak)) void __sanitizer_start_switch_fiber(void **, const void *, size_t);
__attribute__((weak)) void __sanitizer_finish_switch_fiber(void *, const void **, size_t *);
}

namespace emulator
{

static Fiber *leaving, *entering;

static void finish_switch(void *sanitizer_state)
{
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(sanitizer_state, &leaving->stack, &leaving->stack_bytes);
}

static void enter_fiber()
{
    finish_switch(nullptr);
    entering->body();
}

#ifdef __x86_64__

/* Pushes the six registers that a call must preserve, changes stacks, and pops the other's. */
extern "C" void emulator_swap_context(void **from, void *const *to);
asm(R"(
    .pushsection .text
    .type emulator_swap_context, @function
emulator_swap_context:
    .irp register, rbp, rbx, r12, r13, r14, r15
    push %\register
    .endr
    mov %rsp, (%rdi)
    mov (%rsi), %rsp
    .irp register, r15, r14, r13, r12, rbx, rbp
    pop %\register
    .endr
    ret
    .popsection
)");

/* From the top: a null return address for enter_fiber, its own address, and six null registers. */
static void make_context(Fiber &fiber, char *stack)
{
    void **top = reinterpret_cast<void **>(stack + fiber.stack_bytes);
    top[-2] = reinterpret_cast<void *>(enter_fiber);
    fiber.context = top - 8;
}

#else

#define emulator_swap_context swapcontext

static void make_context(Fiber &fiber, char *stack)
{
    getcontext(&fiber.context);
    fiber.context.uc_stack.ss_sp = stack;
    fiber.context.uc_stack.ss_size = fiber.stack_bytes;
    makecontext(&fiber.context, enter_fiber, 0);
}

#endif

void start_fiber(Fiber &fiber, void (*body)())
{
    constexpr size_t mapped_bytes = 256 << 10;
    void *mapping = mmap(nullptr, mapped_bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    size_t guard_bytes = getpagesize();
    EMULATOR_REQUIRE(mapping != MAP_FAILED && mprotect(mapping, guard_bytes, PROT_NONE) == 0,
                     "no memory for a thread's stack");

    /* The tops are staggered, or every lane's frame would compete for the same cache sets. */
    static size_t started;
    size_t stagger = started++ % 32 * 1152;
    char *stack = static_cast<char *>(mapping) + guard_bytes;
    fiber.body = body;
    fiber.stack = stack;
    fiber.stack_bytes = mapped_bytes - guard_bytes - stagger;
    make_context(fiber, stack);
}

void switch_fiber(Fiber &from, Fiber &to)
{
    void *sanitizer_state = nullptr;
    leaving = &from;
    entering = &to;
    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(&sanitizer_state, to.stack, to.stack_bytes);
    emulator_swap_context(&from.context, &to.context);
    finish_switch(sanitizer_state);
}

} // namespace emulator
