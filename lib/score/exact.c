/* Exact match of texts and of JSON values. */
#include "score/exact.h"

#include "score/spaces.h"

#include <math.h>
#include <strings.h>

static tn_span trimmed(tn_span text)
{
    return without_leading_spaces(without_trailing_spaces(text));
}

tn_status tn_texts_match(tn_lowercaser *lowercaser, tn_span a, tn_span b, bool *match)
{
    if (utf8_valid_size(a) < a.size || utf8_valid_size(b) < b.size)
        return tn_fail(TN_ERROR_DATA, "the text is not UTF-8; convert it with iconv");
    *match = tn_span_equal(trimmed(a), trimmed(b));
    if (*match || !lowercaser)
        return TN_OK;
    TN_SCOPED(tn_ids) first = {0}, second = {0};
    TN_TRY(tn_lowercase(lowercaser, trimmed(a), &first));
    TN_TRY(tn_lowercase(lowercaser, trimmed(b), &second));
    *match = first.count == second.count &&
             memcmp(first.data, second.data, first.count * sizeof *first.data) == 0;
    return TN_OK;
}

/* Past 2^53 a double cannot tell neighbouring integers apart, so their digits decide. */
static tn_status numbers_match(const tn_json *a, const tn_json *b, bool *match)
{
    *match = json_number_value(a) == json_number_value(b);
    if (!*match || fabs(json_number_value(a)) < 0x1p53)
        return TN_OK;
    TN_SCOPED(tn_buffer) first = {0}, second = {0};
    TN_TRY(tn_json_write(&first, a, TN_JSON_COMPACT));
    TN_TRY(tn_json_write(&second, b, TN_JSON_COMPACT));
    bool are_integers = !strpbrk(first.data, ".eE") && !strpbrk(second.data, ".eE");
    *match = !are_integers || strcmp(first.data, second.data) == 0;
    return TN_OK;
}

static tn_status string_matches(tn_lowercaser *lowercaser, tn_span text, const tn_json *value,
                                bool *match)
{
    text = trimmed(text);
    if (json_is_boolean(value)) { /* Python writes True in a table, and a spreadsheet TRUE */
        const char *word = json_is_true(value) ? "true" : "false";
        *match = text.size == strlen(word) && strncasecmp(text.data, word, text.size) == 0;
        return TN_OK;
    }
    TN_OWNED(tn_json) *parsed = NULL;
    tn_status status = tn_json_parse(text, NULL, &parsed);
    *match = false;
    if (status == TN_ERROR_DATA)
        return TN_OK;
    TN_TRY(status);
    return json_is_string(parsed) ? TN_OK : tn_values_match(lowercaser, parsed, value, match);
}

static tn_status arrays_match(tn_lowercaser *lowercaser, const tn_json *a, const tn_json *b,
                              bool *match)
{
    *match = json_array_size(a) == json_array_size(b);
    for (size_t i = 0; *match && i < json_array_size(a); i++)
        TN_TRY(tn_values_match(lowercaser, json_array_get(a, i), json_array_get(b, i), match));
    return TN_OK;
}

static tn_status objects_match(tn_lowercaser *lowercaser, const tn_json *a, const tn_json *b,
                               bool *match)
{
    *match = json_member_count(a) == json_member_count(b);
    for (json_member member = json_members(a); *match && json_next(&member);) {
        *match = json_has(b, member.key);
        if (*match)
            TN_TRY(tn_values_match(lowercaser, member.value, json_at(b, member.key), match));
    }
    return TN_OK;
}

tn_status tn_values_match(tn_lowercaser *lowercaser, const tn_json *a, const tn_json *b,
                          bool *match)
{
    if (json_is_string(a) && json_is_string(b))
        return tn_texts_match(lowercaser, json_span(a), json_span(b), match);
    if (json_is_string(a))
        return string_matches(lowercaser, json_span(a), b, match);
    if (json_is_string(b))
        return string_matches(lowercaser, json_span(b), a, match);
    if (json_is_number(a) && json_is_number(b))
        return numbers_match(a, b, match);
    if (json_is_array(a) && json_is_array(b))
        return arrays_match(lowercaser, a, b, match);
    if (json_is_object(a) && json_is_object(b))
        return objects_match(lowercaser, a, b, match);
    *match = json_object_equal((tn_json *)a, (tn_json *)b);
    return TN_OK;
}
