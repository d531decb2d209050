/* The log of choices that affect only speed, and so would otherwise go unnoticed.
 *
 * Each distinct line is appended once to the file that LMPIPE_CUDA_LOG names, as "KIND: TEXT".
 * Without that variable a call costs one test. `make check-gpu` collects the lines. */
#ifndef CUDA_LOG_CUH
#define CUDA_LOG_CUH

#include "base/error.h"

bool cuda_is_logging();
void cuda_log(const char *kind, const char *format, ...) TN_PRINTF(2);

/* Call this wherever a slower path is taken because the fast one is refused or does not apply. */
#define cuda_log_fallback(...) cuda_log("fallback", __VA_ARGS__)

#endif
