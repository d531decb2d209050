/* Which instruction sets this processor can run. */
#include "cpu/isa.h"

#include "cpu/cpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

static bool always(void)
{
    return true;
}

#ifdef __x86_64__
/* The compiler's test also asks whether the system saves the registers. Every processor with AVX2
 * has F16C. */
static bool has_avx2(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

/* Older compilers have no name for it. */
static bool has_avx_vnni(void)
{
    unsigned eax, ebx, ecx, edx;
    return has_avx2() && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && eax & 1 << 4;
}

static bool has_avx512(void)
{
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

static bool has_avx512_vnni(void)
{
    return has_avx512() && __builtin_cpu_supports("avx512vnni");
}

static bool has_avx512_bf16(void)
{
    return has_avx512_vnni() && __builtin_cpu_supports("avx512bf16");
}
#endif

#ifdef __aarch64__
static bool has_dotprod(void)
{
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
}
#endif

/* Best first. */
static const cpu_isa isas[] = {
#ifdef __x86_64__
    {"avx512-bf16", has_avx512_bf16, &cpu_avx512_kernels, &cpu_avx512_vnni_int8_kernels,
     &cpu_avx512_bf16_gemm_kernels, .faster_than_blas = true, .vnni = &cpu_avx512_vnni_kernels,
     .int8_width = 384},
    {"avx512-vnni", has_avx512_vnni, &cpu_avx512_kernels, &cpu_avx512_vnni_int8_kernels,
     .faster_than_blas = true, .vnni = &cpu_avx512_vnni_kernels, .int8_width = 384},
    {"avx512", has_avx512, &cpu_avx512_kernels, &cpu_avx2_int8_kernels, .faster_than_blas = true},
    {"avx-vnni", has_avx_vnni, &cpu_avx2_kernels, &cpu_avx_vnni_int8_kernels,
     .faster_than_blas = true, .int8_width = 384},
    {"avx2", has_avx2, &cpu_avx2_kernels, &cpu_avx2_int8_kernels, .faster_than_blas = true},
#endif
#ifdef __aarch64__
    {"neon-dotprod", has_dotprod, &cpu_neon_kernels, &cpu_neon_dotprod_int8_kernels},
    {"neon", always, &cpu_neon_kernels, &cpu_portable_int8_kernels},
#endif
    {"portable", always, &cpu_portable_kernels, &cpu_portable_int8_kernels},
};

const char *tn_cpu_instruction_set(size_t index)
{
    for (size_t i = 0; i < TN_COUNT(isas); i++)
        if (isas[i].is_available() && index-- == 0)
            return isas[i].name;
    return NULL;
}

tn_status cpu_choose_isa(const cpu_isa **isa)
{
    const char *wanted = getenv("LMPIPE_ISA");
    char choices[80] = "";
    for (size_t i = 0; i < TN_COUNT(isas); i++) {
        if (!isas[i].is_available())
            continue;
        if (!wanted || !*wanted || strcmp(wanted, isas[i].name) == 0) {
            *isa = &isas[i];
            return TN_OK;
        }
        size_t length = strlen(choices);
        snprintf(choices + length, sizeof choices - length, "%s%s", length ? ", " : "",
                 isas[i].name);
    }
    return tn_fail(TN_ERROR_DEVICE,
                   "LMPIPE_ISA: '%s' is not an instruction set of this processor; use one of: %s",
                   wanted, choices);
}
