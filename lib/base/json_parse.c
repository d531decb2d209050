/* Parsing JSON with json-c, in its strict mode.
 *
 * One pass over the text comes first. It holds the text to the limits before any memory is spent,
 * and respells the three things that json-c 0.16 would change without a word:
 *   - a NUL in a key, where it ends the key;
 *   - a surrogate pair for U+xD800 to U+xDFFF, which it takes for half a pair;
 *   - an integer past 64 bits, which it clamps. */
#include "base/json.h"

#include "base/memory.h"
#include "base/utf8.h"

#include <ctype.h>

enum {
    ESCAPE_SIZE = 6,   /* of \uXXXX */
    VALUE_BYTES = 192, /* the most that json-c needs for a value, beside its text */
};

typedef struct survey {
    tn_span text;
    size_t values, objects, members, depth;
    tn_buffer respelled; /* stands for the first `copied` bytes of the text */
    size_t copied;
} survey;

static void survey_release(survey *found)
{
    tn_buffer_release(&found->respelled);
}

static tn_status respell(survey *found, size_t at, size_t size, tn_span spelling)
{
    TN_TRY(
        tn_buffer_append(&found->respelled, found->text.data + found->copied, at - found->copied));
    found->copied = at + size;
    return tn_buffer_append(&found->respelled, spelling.data, spelling.size);
}

/* The value of the \uXXXX at text[at], or -1. */
static long escaped_unit(tn_span text, size_t at)
{
    if (text.size - at < ESCAPE_SIZE || text.data[at] != '\\' || text.data[at + 1] != 'u')
        return -1;
    long unit = 0;
    for (size_t i = 2; i < ESCAPE_SIZE; i++) {
        int digit = (uint8_t)text.data[at + i];
        if (!isxdigit(digit))
            return -1;
        unit = unit * 16 + (digit <= '9' ? digit - '0' : (digit | 0x20) - 'a' + 10);
    }
    return unit;
}

static tn_status survey_escape(survey *found, size_t at, bool is_key)
{
    long high = escaped_unit(found->text, at);
    if (high == 0 && is_key)
        return respell(found, at, ESCAPE_SIZE, tn_span_of(TN_JSON_NUL_IN_KEY));
    long low = high >> 10 == 0xd800 >> 10 ? escaped_unit(found->text, at + ESCAPE_SIZE) : -1;
    if (low >> 10 != 0xdc00 >> 10)
        return TN_OK;
    long code = 0x10000 + ((high & 0x3ff) << 10) + (low & 0x3ff);
    char bytes[] = {(char)(0xf0 | code >> 18), (char)(0x80 | (code >> 12 & 0x3f)),
                    (char)(0x80 | (code >> 6 & 0x3f)), (char)(0x80 | (code & 0x3f))};
    return respell(found, at, 2 * (size_t)ESCAPE_SIZE, (tn_span){bytes, sizeof bytes});
}

/* Moves from the opening quote to the closing one. */
static tn_status survey_string(survey *found, size_t *at, bool is_key)
{
    tn_span text = found->text;
    size_t end = *at + 1;
    for (; end < text.size && text.data[end] != '"'; end++)
        if (text.data[end] == '\\')
            TN_TRY(survey_escape(found, end++, is_key));
    *at = end;
    return TN_OK;
}

/* Moves from a number's first digit to its last character. */
static tn_status survey_number(survey *found, size_t *at)
{
    static const char largest[] = "9223372036854775807";
    tn_span text = found->text;
    size_t start = *at, end = start;
    bool is_integer = true;
    for (; end < text.size; end++) {
        char next = text.data[end];
        if (next == '.' || next == 'e' || next == 'E' || next == '+' || next == '-')
            is_integer = false;
        else if (next < '0' || next > '9')
            break;
    }
    *at = end - 1;
    size_t digits = end - start, most = sizeof largest - 1;
    bool fits = digits < most || (digits == most && memcmp(text.data + start, largest, most) <= 0);
    return is_integer && !fits ? respell(found, end, 0, tn_span_of(TN_JSON_HUGE_MARK)) : TN_OK;
}

/* Checks no syntax, which is left to json-c. */
static tn_status survey_text(survey *found, size_t value_limit)
{
    bool is_object[TN_JSON_DEPTH_LIMIT + 1];
    bool key_is_next = is_object[0] = false;
    size_t depth = 0, object_limit = value_limit / TN_JSON_VALUES_PER_OBJECT;
    for (size_t at = 0; at < found->text.size; at++) {
        char next = found->text.data[at];
        if (next == ' ')
            continue;
        if (next == '"') {
            TN_TRY(survey_string(found, &at, key_is_next));
        } else if (next >= '0' && next <= '9') {
            TN_TRY(survey_number(found, &at));
        } else if (next == ':') {
            found->members++;
            key_is_next = false;
        } else if (next == ']' || next == '}') {
            depth -= depth > 0;
        } else if (next == ',' || next == '[' || next == '{') {
            if (next != ',' && depth == TN_JSON_DEPTH_LIMIT)
                return tn_fail(TN_ERROR_DATA, "nested deeper than the limit of %zu", depth);
            if (next != ',')
                is_object[++depth] = next == '{';
            found->depth = tn_max(found->depth, depth);
            key_is_next = is_object[depth];
            found->objects += next == '{';
            if (++found->values > value_limit || found->objects > object_limit)
                return tn_fail(TN_ERROR_DATA, "past the limit of %zu JSON values, or %zu objects",
                               value_limit, object_limit);
        }
    }
    return found->copied > 0 ? respell(found, found->text.size, 0, tn_span_of("")) : TN_OK;
}

/* json-c 0.16 overlooks some failed allocations, and goes on with a string cut short or a member
 * missing. So it starts only if the most that it can need is there. */
static tn_status check_memory(const survey *found)
{
    size_t values = found->values + found->objects * (TN_JSON_VALUES_PER_OBJECT / 4);
    void *volatile trial = malloc(values * VALUE_BYTES + 4 * found->text.size + 1);
    tn_status status = trial ? TN_OK : tn_fail_memory();
    free(trial);
    return status;
}

static size_t count_members(const tn_json *value)
{
    size_t count = json_member_count(value);
    for (json_member member = json_members(value); json_next(&member);)
        count += count_members(member.value);
    for (size_t i = 0; i < json_array_size(value); i++)
        count += count_members(json_array_get(value, i));
    return count;
}

static tn_status refuse(tn_span text, size_t at, const char *cause, tn_json_parsing *how)
{
    for (size_t i = 0; i < at; i++)
        how->line += text.data[i] == '\n';
    return tn_fail(TN_ERROR_DATA, "not valid JSON: %s", cause);
}

static tn_status parse_surveyed(const survey *found, tn_json_parsing *how, tn_json **value)
{
    tn_span text = found->copied > 0 ? tn_buffer_span(&found->respelled) : found->text;
    json_tokener *parser = json_tokener_new_ex((int)found->depth + 2);
    if (!parser)
        return tn_fail_memory();
    json_tokener_set_flags(parser, JSON_TOKENER_STRICT);
    *value = json_tokener_parse_ex(parser, text.data, (int)text.size);
    size_t end = json_tokener_get_parse_end(parser);
    bool wants_more = json_tokener_get_error(parser) == json_tokener_continue;
    if (wants_more) /* only a NUL tells it that a bare number has ended */
        *value = json_tokener_parse_ex(parser, "", 1);
    enum json_tokener_error error = json_tokener_get_error(parser);
    json_tokener_free(parser);
    how->is_cut_short = wants_more && error != json_tokener_success;
    if (error == json_tokener_success)
        return TN_OK;
    return refuse(text, end, how->is_cut_short ? "it ends early" : json_tokener_error_desc(error),
                  how);
}

tn_status tn_json_parse(tn_span text, tn_json_parsing *how, tn_json **result)
{
    tn_json_parsing usual = {0};
    how = how ? how : &usual;
    how->line = 1;
    how->is_cut_short = false;
    if (text.size > INT32_MAX / 2)
        return tn_fail(TN_ERROR_DATA, "past the limit of 1 GiB of JSON");
    size_t valid = utf8_valid_size(text);
    if (valid < text.size)
        return refuse(text, valid, "a byte is not UTF-8; save the file as UTF-8", how);
    const char *nul = memchr(text.data, '\0', text.size);
    if (nul)
        return refuse(text, (size_t)(nul - text.data), "a NUL byte", how);
    TN_SCOPED(survey) found = {text};
    TN_OWNED(tn_json) *value = NULL;
    TN_TRY(survey_text(&found, how->value_limit ? how->value_limit : TN_JSON_VALUE_LIMIT));
    TN_TRY(check_memory(&found));
    TN_TRY(parse_surveyed(&found, how, &value));
    if (how->unique_keys && count_members(value) != found.members)
        return tn_fail(TN_ERROR_DATA, "duplicate object key");
    *result = TN_TAKE(value);
    return TN_OK;
}
