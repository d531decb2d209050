/* Named members of a struct, read from text and written back to it. One table of these serves
 * a tool's flags, its configuration file, and the configuration inside a checkpoint. */
#ifndef BASE_FIELD_H
#define BASE_FIELD_H

#include "base/bytes.h"

#include <locale.h>

typedef enum tn_field_type {
    TN_FIELD_FLAG,   /* bool: "true" or "false" */
    TN_FIELD_COUNT,  /* size_t or uint64_t: decimal digits, from `least` to `most` */
    TN_FIELD_REAL,   /* double: finite, from `least` to `most` */
    TN_FIELD_CHOICE, /* an enum: one of `choices`, whose index is its value */
    TN_FIELD_TEXT,   /* const char *: borrowed from the text that was parsed */
} tn_field_type;

typedef struct tn_field {
    const char *name;
    tn_field_type type;
    size_t offset;
    double least, most;         /* inclusive; `most` may be INFINITY */
    const char *const *choices; /* ends with NULL */
} tn_field;

/* clang-format off */
#define TN_FLAG_FIELD(name, type, member) \
    {name, TN_FIELD_FLAG, offsetof(type, member), 0, 0, NULL}
#define TN_COUNT_FIELD(name, type, member, least, most) \
    {name, TN_FIELD_COUNT, offsetof(type, member), least, most, NULL}
#define TN_REAL_FIELD(name, type, member, least, most) \
    {name, TN_FIELD_REAL, offsetof(type, member), least, most, NULL}
#define TN_CHOICE_FIELD(name, type, member, choices) \
    {name, TN_FIELD_CHOICE, offsetof(type, member), 0, 0, choices}
#define TN_TEXT_FIELD(name, type, member) \
    {name, TN_FIELD_TEXT, offsetof(type, member), 0, 0, NULL}
/* clang-format on */

/* The member's size in bytes. */
static inline size_t tn_field_size(const tn_field *field)
{
    static const size_t sizes[] = {[TN_FIELD_FLAG] = sizeof(bool),
                                   [TN_FIELD_COUNT] = sizeof(uint64_t),
                                   [TN_FIELD_REAL] = sizeof(double),
                                   [TN_FIELD_CHOICE] = sizeof(int),
                                   [TN_FIELD_TEXT] = sizeof(const char *)};
    return sizes[field->type];
}

/* Sets the member of `record`. A failure is TN_ERROR_ARGUMENT, and its message says what was
 * expected but not which field it was: the caller knows how the user spelled that. */
tn_status tn_field_parse(const tn_field *field, const char *text, void *record) TN_CHECKED;

/* Appends the member as the shortest text that tn_field_parse reads back exactly. */
tn_status tn_field_print(const tn_field *field, const void *record, tn_buffer *text) TN_CHECKED;

/* The same text, with no allocation. A number's is written to `digits`. */
enum {
    TN_FIELD_DIGITS = 32
};
const char *tn_field_text(const tn_field *field, const void *record, char digits[TN_FIELD_DIGITS]);

/* Between these two, the calling thread's decimal point is a point, whatever the program's locale.
 */
locale_t tn_use_c_locale(void);
void tn_restore_locale(locale_t previous);

#endif
