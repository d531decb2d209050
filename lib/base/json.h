/* JSON values, held by json-c: parsing, looking inside, building and writing.
 *
 * JSON's null is NULL. Whatever looks inside a value accepts NULL and a value of another type, and
 * then finds nothing, so lookups can be chained. Members keep their order; of two with one key,
 * the last stands. Strings are UTF-8, may hold NUL, and have a NUL after their end. */
#ifndef BASE_JSON_H
#define BASE_JSON_H

#include "base/bytes.h"

#include <json-c/json.h>

enum {
    TN_JSON_DEPTH_LIMIT = 2048,
    TN_JSON_VALUE_LIMIT = 1 << 24,
    TN_JSON_VALUES_PER_OBJECT = 16, /* an object takes about that many times a number's memory */
};

/* Keys are C strings, in which a NUL is spelled thus, as in Java's modified UTF-8. */
#define TN_JSON_NUL_IN_KEY "\xc0\x80"
/* Follows the digits of an integer past 64 bits, which is held as a double and as its text. */
#define TN_JSON_HUGE_MARK "e-000"

typedef json_object tn_json;

static inline void tn_json_free(tn_json *value)
{
    json_object_put(value);
}
TN_OWNABLE(tn_json);

/* Parsing. The text is JSON as Python writes it: NaN, Infinity and integers of any size are
 * numbers, and half a surrogate pair is U+FFFD. */

typedef struct tn_json_parsing {
    size_t value_limit; /* 0 means TN_JSON_VALUE_LIMIT */
    bool unique_keys;   /* refuses an object that has a key twice */
    size_t line;        /* after a failure: where it is, from 1 */
    bool is_cut_short;  /* after a failure: the text ended within the value */
} tn_json_parsing;

/* `how` may be NULL. */
tn_status tn_json_parse(tn_span text, tn_json_parsing *how, tn_json **value) TN_CHECKED;

/* Looking inside. */

static inline bool json_is_object(const tn_json *value)
{
    return json_object_is_type(value, json_type_object);
}

static inline bool json_is_array(const tn_json *value)
{
    return json_object_is_type(value, json_type_array);
}

static inline bool json_is_string(const tn_json *value)
{
    return json_object_is_type(value, json_type_string);
}

static inline bool json_is_boolean(const tn_json *value)
{
    return json_object_is_type(value, json_type_boolean);
}

static inline bool json_is_integer(const tn_json *value)
{
    return json_object_is_type(value, json_type_int);
}

static inline bool json_is_number(const tn_json *value)
{
    return json_is_integer(value) || json_object_is_type(value, json_type_double);
}

static inline bool json_is_true(const tn_json *value)
{
    return json_is_boolean(value) && json_object_get_boolean(value);
}

static inline bool json_is_false(const tn_json *value)
{
    return json_is_boolean(value) && !json_object_get_boolean(value);
}

static inline int64_t json_integer_value(const tn_json *value)
{
    return json_is_integer(value) ? json_object_get_int64(value) : 0;
}

static inline double json_number_value(const tn_json *value)
{
    return json_is_number(value) ? json_object_get_double(value) : 0;
}

static inline const char *json_string_value(const tn_json *value)
{
    return json_is_string(value) ? json_object_get_string((tn_json *)value) : NULL;
}

/* Empty unless the value is a string. */
static inline tn_span json_span(const tn_json *value)
{
    const char *text = json_string_value(value);
    return text ? (tn_span){text, (size_t)json_object_get_string_len(value)} : (tn_span){"", 0};
}

static inline size_t json_array_size(const tn_json *array)
{
    return json_is_array(array) ? json_object_array_length(array) : 0;
}

static inline tn_json *json_array_get(const tn_json *array, size_t index)
{
    return json_is_array(array) ? json_object_array_get_idx(array, index) : NULL;
}

static inline size_t json_member_count(const tn_json *object)
{
    return json_is_object(object) ? (size_t)json_object_object_length(object) : 0;
}

/* NULL if the member is absent or null; json_has tells those apart. */
static inline tn_json *json_at(const tn_json *object, const char *key)
{
    return json_object_object_get(object, key);
}

static inline bool json_has(const tn_json *object, const char *key)
{
    return json_object_object_get_ex(object, key, NULL);
}

static inline tn_span json_span_at(const tn_json *object, const char *key)
{
    return json_span(json_at(object, key));
}

static inline bool json_says(const tn_json *object, const char *key, const char *text)
{
    return tn_span_equal(json_span_at(object, key), tn_span_of(text));
}

static inline bool json_true_at(const tn_json *object, const char *key)
{
    return json_is_true(json_at(object, key));
}

/* for (json_member member = json_members(object); json_next(&member);) */
typedef struct json_member {
    const char *key;
    tn_json *value;
    const struct lh_entry *next;
} json_member;

static inline json_member json_members(const tn_json *object)
{
    return (json_member){.next =
                             json_is_object(object) ? json_object_get_object(object)->head : NULL};
}

static inline bool json_next(json_member *member)
{
    const struct lh_entry *entry = member->next;
    if (entry)
        *member = (json_member){lh_entry_k(entry), lh_entry_v(entry), entry->next};
    return entry;
}

/* Building, from json-c's json_object_new_* and json_object_get, which shares a value. These take
 * the value over even when they fail, and a NULL for either argument means that memory ran out. */

tn_status tn_json_set(tn_json *object, const char *key, tn_json *value) TN_CHECKED;
tn_status tn_json_append(tn_json *array, tn_json *value) TN_CHECKED;

static inline tn_json *json_string_of(tn_span text)
{
    return text.size < INT32_MAX ? json_object_new_string_len(text.data, (int)text.size) : NULL;
}

/* Writing. Each appends to `text`. */

typedef enum tn_json_style {
    TN_JSON_COMPACT,  /* {"a":[1,2]} */
    TN_JSON_SPACED,   /* {"a": [1, 2]} */
    TN_JSON_INDENTED, /* an item on each line, by two spaces */
} tn_json_style;

/* A number that was parsed keeps its digits. */
tn_status tn_json_write(tn_buffer *text, const tn_json *value, tn_json_style style) TN_CHECKED;
/* A string as it is, without quotes or escapes, and any other value as spaced JSON. */
tn_status tn_json_append_text(tn_buffer *text, const tn_json *value) TN_CHECKED;
/* A string, in its quotes. A byte that is not UTF-8 becomes U+FFFD. */
tn_status tn_json_quote(tn_buffer *text, tn_span string) TN_CHECKED;
/* As tn_buffer_print, but each ' in the format is a ". The arguments are not escaped. */
tn_status tn_json_print(tn_buffer *text, const char *format, ...) TN_PRINTF(2) TN_CHECKED;
/* The JSON of `source`, indented and ended by a newline. A repeated key is refused. */
tn_status tn_json_indent(tn_buffer *text, tn_span source) TN_CHECKED;

#endif
