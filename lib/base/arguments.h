/* Checking the numbers and the options that a program passes. */
#ifndef BASE_ARGUMENTS_H
#define BASE_ARGUMENTS_H

#include "base/error.h"

#include <float.h>
#include <string.h>

#define api_refuse(...) tn_fail(TN_ERROR_ARGUMENT, __VA_ARGS__)

static inline tn_status api_check_range(const char *name, double value, double least, double most)
{
    if (value >= least && value <= most)
        return TN_OK;
    return api_refuse("%s must be from %.10g to %.10g, not %.10g", name, least, most, value);
}

static inline tn_status api_check_share(const char *name, double share)
{
    if (share >= 0 && share < 1)
        return TN_OK;
    return api_refuse("%s must be at least 0 and below 1, not %g", name, share);
}

static inline tn_status api_check_amount(const char *name, double amount)
{
    if (amount >= 0 && amount <= FLT_MAX)
        return TN_OK;
    return api_refuse("%s must be finite and at least 0, not %g", name, amount);
}

/* Copies what a program gave, which may be NULL, over the defaults in `options`. A program built
 * with an older header gives fewer members, but at least as far as `last`, the last one of the
 * first release. A struct must not end in padding, where a later member would go unnoticed. */
#define API_READ_OPTIONS(options, given, last)                                                     \
    api_read_options(&(options), sizeof(options), given,                                           \
                     offsetof(__typeof__(options), last) + sizeof((options).last))

static inline tn_status api_read_options(void *options, size_t size, const void *given,
                                         size_t least_size)
{
    if (!given)
        return TN_OK;
    size_t given_size;
    memcpy(&given_size, given, sizeof given_size);
    if (given_size < least_size)
        return tn_fail(TN_ERROR_ARGUMENT,
                       "the options have a size of %zu; start them from their _INIT macro",
                       given_size);
    if (given_size > size)
        return tn_fail(TN_ERROR_UNSUPPORTED,
                       "the options have a size of %zu: they are for a later libtensor than %s, "
                       "or were not started from their _INIT macro",
                       given_size, tn_version());
    memcpy(options, given, given_size);
    return TN_OK;
}

#endif
