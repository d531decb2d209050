/* A thread's floating-point mode: the rounding direction, traps, and flush-to-zero. */
#ifndef BASE_FLOAT_MODE_H
#define BASE_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)
enum {
    TN_FLUSH_TO_ZERO = 0x9fc0 /* MXCSR: flush results and inputs, round to nearest, no traps */
};

static inline uint64_t tn_float_mode(void)
{
    return __builtin_ia32_stmxcsr();
}

static inline void tn_set_float_mode(uint64_t mode)
{
    __builtin_ia32_ldmxcsr((unsigned)mode);
}
#elif defined(__aarch64__)
enum {
    TN_FLUSH_TO_ZERO = 1 << 24 /* FPCR: the same */
};

static inline uint64_t tn_float_mode(void)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void tn_set_float_mode(uint64_t mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
enum {
    TN_FLUSH_TO_ZERO
};

static inline uint64_t tn_float_mode(void)
{
    return 0;
}

static inline void tn_set_float_mode(uint64_t mode)
{
    (void)mode;
}
#endif

#endif
