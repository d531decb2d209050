/* The one way to report errors, and the one way to clean up.
 *
 * A function that can fail returns a tn_status. The failure is described once, where it happens,
 * by tn_fail; callers pass it up with TN_TRY. What a function owns is declared with TN_OWNED and
 * released on every way out of its scope, so an early return never leaks. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <stddef.h>
#include <tensor/status.h>

#define TN_PRINTF(position) __attribute__((format(printf, position, (position) + 1)))
#define TN_CHECKED __attribute__((warn_unused_result))
#define TN_COUNT(array) (sizeof(array) / sizeof((array)[0]))

void tn_set_error(const char *format, ...) TN_PRINTF(1);
void tn_prefix_error(const char *format, ...) TN_PRINTF(1);
void tn_set_system_error(const char *format, ...) TN_PRINTF(1);

/* Hands a warning to the program's handler. It reads like an error, and leaves the error message
 * alone. */
void tn_warn(const char *format, ...) TN_PRINTF(1);

/* A format names a setting between backquotes, as in "use a smaller `batch`". After this call,
 * which a tool makes once, that is shown as the flag: "use a smaller --batch"; and `output` as
 * -o. Only formats are rewritten, never their arguments. */
void tn_show_settings_as_flags(void);

/* Sets the message and yields `status`. A message reads "file:line: cause; remedy". These are
 * macros so that the compiler and the analyser see which status comes back. */
#define tn_fail(status, ...) (tn_set_error(__VA_ARGS__), (status))

/* Likewise, with ": " and the description of errno appended. */
#define tn_fail_errno(...) (tn_set_system_error(__VA_ARGS__), TN_ERROR_SYSTEM)

/* For bad usage. In a tool, the message ends by pointing at --help. */
#define tn_fail_usage(...) (tn_set_error(__VA_ARGS__), tn_point_to_help(), TN_ERROR_ARGUMENT)
void tn_point_to_help(void);

#define tn_fail_memory() tn_fail(TN_ERROR_MEMORY, "out of memory")

/* For a setting read from a file: what would be bad usage on a command line is bad data there. */
static inline tn_status tn_as_bad_data(tn_status status)
{
    return status == TN_ERROR_ARGUMENT ? TN_ERROR_DATA : status;
}

#define TN_TRY(call)                                                                               \
    do {                                                                                           \
        tn_status tried_ = (call);                                                                 \
        if (tried_ != TN_OK)                                                                       \
            return tried_;                                                                         \
    } while (0)

/* TN_TRY, putting a place ("file:line") and a colon before the message of a failure. */
#define TN_TRY_AT(call, ...)                                                                       \
    do {                                                                                           \
        tn_status tried_ = (call);                                                                 \
        if (tried_ != TN_OK) {                                                                     \
            tn_prefix_error(__VA_ARGS__);                                                          \
            return tried_;                                                                         \
        }                                                                                          \
    } while (0)

/* TN_OWNED(tn_vocab) *vocab = NULL; calls tn_vocab_free(vocab) at the end of the scope.
 * A type makes that possible with TN_OWNABLE beside its free function, which accepts NULL. */
#define TN_OWNED(type) __attribute__((cleanup(type##_cleanup))) type
#define TN_OWNABLE(type)                                                                           \
    static inline void type##_cleanup(type **owner)                                                \
    {                                                                                              \
        type##_free(*owner);                                                                       \
    }                                                                                              \
    struct type

/* The same for a struct held by value: TN_SCOPED(tn_buffer) text = {0}; */
#define TN_SCOPED(type) __attribute__((cleanup(type##_release))) type

/* Hands an owned pointer on: *result = TN_TAKE(vocab); */
#define TN_TAKE(owner)                                                                             \
    __extension__({                                                                                \
        __typeof__(owner) taken_ = (owner);                                                        \
        (owner) = NULL;                                                                            \
        taken_;                                                                                    \
    })

#endif
