/* Stands in for the compiler's <cpuid.h>, which is asked only about AVX-VNNI. */
#ifndef AVX512_CPUID_H
#define AVX512_CPUID_H

/* NOLINTNEXTLINE(bugprone-reserved-identifier): this is the name being stood in for. */
#define __get_cpuid_count(leaf, subleaf, a, b, c, d) (*(a) = *(b) = *(c) = *(d) = ~0u)

#endif
