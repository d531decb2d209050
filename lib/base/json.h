/* Small conveniences over Jansson. Each accepts NULL for a value that is absent. */
#ifndef BASE_JSON_H
#define BASE_JSON_H

#include "base/bytes.h"

#include <jansson.h>

static inline bool json_is_absent(const json_t *value)
{
    return !value || json_is_null(value);
}

/* Empty unless the value is a string. */
static inline tn_span json_span(const json_t *value)
{
    return json_is_string(value) ? (tn_span){json_string_value(value), json_string_length(value)}
                                 : (tn_span){"", 0};
}

static inline tn_span json_span_at(const json_t *object, const char *key)
{
    return json_span(json_object_get(object, key));
}

static inline bool json_says(const json_t *object, const char *key, const char *text)
{
    return tn_span_equal(json_span_at(object, key), tn_span_of(text));
}

static inline bool json_true_at(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

#endif
