/* Strings' methods. */
#include "jinja/strings.h"

#include "base/utf8.h"
#include "jinja/print.h"

#include <utf8proc.h>

enum {
    DOTTED_CAPITAL_I = 0x130,
    CAPITAL_SIGMA = 0x3a3,
    FINAL_SIGMA = 0x3c2,
};

size_t jinja_count_characters(jinja_text text)
{
    size_t count = 0;
    uint32_t code;
    for (size_t at = 0; at < text.size; count++)
        at += jinja_character(text, at, &code);
    return count;
}

static bool is_line_break(uint32_t code)
{
    return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 ||
           code == 0x2028 || code == 0x2029;
}

static bool is_space(uint32_t code)
{
    return code == '\t' || code == 0x1f || is_line_break(code) ||
           utf8proc_category((int32_t)code) == UTF8PROC_CATEGORY_ZS;
}

/* Whether the character at `at` is in the set, or is whitespace if there is no set. */
static bool is_strippable(jinja_text text, size_t at, const jinja_text *set, size_t *size)
{
    uint32_t code;
    *size = jinja_character(text, at, &code);
    return set ? memmem(jinja_span(*set).data, set->size, text.data + at, *size) != NULL
               : is_space(code);
}

static jinja_text strip(jinja_text text, const jinja_text *set, int sides)
{
    size_t start = 0, end = text.size, size;
    while ((sides & JINJA_LEFT) && start < end && is_strippable(text, start, set, &size))
        start += size;
    while ((sides & JINJA_RIGHT) && start < end) {
        size_t last = end - 1;
        while (last > start && end - last < 4 && utf8_is_continuation(text.data[last]))
            last--;
        if (!is_strippable(text, last, set, &size) || last + size != end)
            break;
        end = last;
    }
    return jinja_slice(text, start, end);
}

jinja_text jinja_strip_spaces(jinja_text text, int sides)
{
    return strip(text, NULL, sides);
}

/* The variant is the sides. */
tn_status jinja_strip(jinja_call *call)
{
    jinja_text text = call->arg[0].text, set = call->arg[1].text;
    bool has_set = call->arg[1].kind == JINJA_STRING;
    /* A large set is paid for beforehand, as if every character were looked up in it. */
    TN_TRY(jinja_spend(call->run, has_set ? text.size * (set.size / 64) : 0));
    call->result.text = strip(text, has_set ? &set : NULL, call->variant);
    return jinja_spend(call->run, text.size - call->result.text.size);
}

tn_status jinja_append_character(jinja_run *run, jinja_text *text, uint32_t code, uint8_t marks)
{
    utf8proc_uint8_t bytes[4];
    size_t size = (size_t)utf8proc_encode_char((int32_t)code, bytes);
    return jinja_append_marked(run, text, (tn_span){(const char *)bytes, size}, marks);
}

static bool is_cased(uint32_t code)
{
    utf8proc_category_t category = utf8proc_category((int32_t)code);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

static bool is_raised(jinja_case wanted, size_t at, uint32_t previous)
{
    if (wanted == JINJA_LOWER || wanted == JINJA_UPPER)
        return wanted == JINJA_UPPER;
    if (wanted == JINJA_TITLE_METHOD)
        return !is_cased(previous);
    bool is_break =
        is_space(previous) || (previous > 0 && previous < 0x80 && strchr("-({[<", (int)previous));
    return at == 0 || (wanted == JINJA_TITLE_FILTER && is_break);
}

/* A few letters become several, as U+00DF becomes SS. Those are the ones that fold into several. */
static tn_status append_recased(jinja_run *run, jinja_text *result, uint32_t code,
                                jinja_case wanted, uint8_t marks)
{
    int32_t codes[4] = {(int32_t)code}, folded[4];
    size_t count = 1;
    bool is_capital = utf8proc_category((int32_t)code) == UTF8PROC_CATEGORY_LU;
    if (wanted == JINJA_LOWER ? code == DOTTED_CAPITAL_I : !is_capital) {
        utf8proc_ssize_t size =
            utf8proc_decompose_char(codes[0], folded, 4, UTF8PROC_CASEFOLD, NULL);
        count = size > 1 ? (size_t)size : 1;
        memcpy(codes, folded, count > 1 ? count * sizeof *codes : 0);
    }
    for (size_t i = 0; i < count; i++) {
        int32_t mapped = wanted == JINJA_UPPER            ? utf8proc_toupper(codes[i])
                         : wanted == JINJA_LOWER || i > 0 ? utf8proc_tolower(codes[i])
                                                          : utf8proc_totitle(codes[i]);
        TN_TRY(jinja_append_character(run, result, (uint32_t)mapped, marks));
    }
    return TN_OK;
}

tn_status jinja_recase(jinja_run *run, jinja_text text, jinja_case wanted, jinja_text *result)
{
    *result = (jinja_text){0};
    TN_TRY(jinja_spend(run, 2 * text.size));
    uint32_t previous = 0, code;
    for (size_t at = 0, size; at < text.size; at += size, previous = code) {
        size = jinja_character(text, at, &code);
        uint32_t next = 0;
        if (code == CAPITAL_SIGMA && at + size < text.size)
            jinja_character(text, at + size, &next);
        jinja_case here = !is_raised(wanted, at, previous) ? JINJA_LOWER
                          : wanted == JINJA_TITLE_FILTER   ? JINJA_UPPER
                                                           : wanted;
        bool is_final =
            here == JINJA_LOWER && code == CAPITAL_SIGMA && is_cased(previous) && !is_cased(next);
        TN_TRY(append_recased(run, result, is_final ? FINAL_SIGMA : code, here,
                              jinja_marks_at(text, at)));
    }
    return TN_OK;
}

/* The variant is the case. */
tn_status jinja_change_case(jinja_call *call)
{
    return jinja_recase(call->run, call->arg[0].text, (jinja_case)call->variant,
                        &call->result.text);
}

tn_status jinja_search(jinja_run *run, jinja_text text, jinja_text part, size_t start, size_t *at)
{
    const char *data = jinja_span(text).data;
    const char *found = memmem(data + start, text.size - start, jinja_span(part).data, part.size);
    *at = found ? (size_t)(found - data) : SIZE_MAX;
    return jinja_spend(run, 1 + ((found ? *at + part.size : text.size) - start) / 8);
}

/* How many times at most; a negative count is no limit. */
static uint64_t most_times(const jinja_value *count)
{
    return count->kind == JINJA_ABSENT || count->integer < 0 ? UINT64_MAX
                                                             : (uint64_t)count->integer;
}

/* An empty string is found before each character, and at the end. */
tn_status jinja_replace(jinja_call *call)
{
    jinja_text text = call->arg[0].text, old = call->arg[1].text, *out = &call->result.text;
    size_t done = 0, start = 0, at;
    uint32_t code;
    for (uint64_t left = most_times(&call->arg[3]); left > 0 && start <= text.size; left--) {
        TN_TRY(jinja_search(call->run, text, old, start, &at));
        if (at == SIZE_MAX)
            break;
        TN_TRY(jinja_append(call->run, out, jinja_slice(text, done, at)));
        TN_TRY(jinja_append(call->run, out, call->arg[2].text));
        start = done = at + old.size;
        if (old.size == 0)
            start += at < text.size ? jinja_character(text, at, &code) : 1;
    }
    return jinja_append(call->run, out, jinja_slice(text, done, text.size));
}

static tn_status split_at_spaces(jinja_run *run, jinja_text rest, uint64_t cuts, jinja_list *words)
{
    TN_TRY(jinja_spend(run, rest.size));
    for (; (rest = jinja_strip_spaces(rest, JINJA_LEFT)).size > 0; cuts--) {
        size_t end = cuts > 0 ? 0 : rest.size, size;
        while (end < rest.size && !is_strippable(rest, end, NULL, &size))
            end += size;
        TN_TRY(jinja_push(run, words, jinja_string(jinja_slice(rest, 0, end))));
        rest = jinja_slice(rest, end, rest.size);
    }
    return TN_OK;
}

static tn_status split(jinja_call *call)
{
    jinja_text text = call->arg[0].text, separator = call->arg[1].text;
    uint64_t cuts = most_times(&call->arg[2]);
    call->result.kind = JINJA_LIST;
    if (call->arg[1].kind == JINJA_ABSENT)
        return split_at_spaces(call->run, text, cuts, &call->result.list);
    if (separator.size == 0)
        return jinja_fail("split: the separator is empty");
    size_t done = 0, at;
    for (; cuts > 0; cuts--, done = at + separator.size) {
        TN_TRY(jinja_search(call->run, text, separator, done, &at));
        if (at == SIZE_MAX)
            break;
        TN_TRY(
            jinja_push(call->run, &call->result.list, jinja_string(jinja_slice(text, done, at))));
    }
    return jinja_push(call->run, &call->result.list,
                      jinja_string(jinja_slice(text, done, text.size)));
}

tn_status jinja_split_lines(jinja_run *run, jinja_text text, jinja_list *lines)
{
    size_t start = 0;
    uint32_t code;
    for (size_t at = 0, size; at < text.size; at += size) {
        size = jinja_character(text, at, &code);
        if (!is_line_break(code))
            continue;
        TN_TRY(jinja_push(run, lines, jinja_string(jinja_slice(text, start, at))));
        size += code == '\r' && at + 1 < text.size && text.data[at + 1] == '\n';
        start = at + size;
    }
    if (start < text.size)
        TN_TRY(jinja_push(run, lines, jinja_string(jinja_slice(text, start, text.size))));
    return jinja_spend(run, text.size / 4);
}

static tn_status split_lines(jinja_call *call)
{
    call->result.kind = JINJA_LIST;
    return jinja_split_lines(call->run, call->arg[0].text, &call->result.list);
}

/* The variant is the side. The argument is a string or a tuple of them. */
static tn_status has_affix(jinja_call *call)
{
    jinja_text text = call->arg[0].text;
    jinja_list affixes =
        call->arg[1].kind == JINJA_TUPLE ? call->arg[1].list : (jinja_list){&call->arg[1], 1};
    call->result = jinja_boolean(false);
    for (size_t i = 0; i < affixes.count && !call->result.integer; i++) {
        if (affixes.items[i].kind != JINJA_STRING)
            return jinja_misused(&affixes.items[i], "a prefix or a suffix");
        tn_span affix = jinja_span(affixes.items[i].text);
        size_t start =
            call->variant == JINJA_RIGHT && text.size > affix.size ? text.size - affix.size : 0;
        call->result.integer =
            tn_span_starts_with(jinja_span(jinja_slice(text, start, text.size)), affix);
        TN_TRY(jinja_spend(call->run, 1 + affix.size / 64));
    }
    return TN_OK;
}

static tn_status find(jinja_call *call)
{
    size_t at;
    TN_TRY(jinja_search(call->run, call->arg[0].text, call->arg[1].text, 0, &at));
    call->result = jinja_integer(
        at == SIZE_MAX ? -1
                       : (int64_t)jinja_count_characters(jinja_slice(call->arg[0].text, 0, at)));
    return TN_OK;
}

static tn_status count(jinja_call *call)
{
    if (call->arg[1].text.size == 0)
        return jinja_refuse("counting an empty string");
    TN_TRY(split(call));
    call->result = jinja_integer((int64_t)call->result.list.count - 1);
    return TN_OK;
}

static tn_status join(jinja_call *call)
{
    jinja_list items = call->arg[1].list;
    for (size_t i = 0; i < items.count; i++) {
        if (items.items[i].kind != JINJA_STRING)
            return jinja_misused(&items.items[i], "joined as a string");
        TN_TRY(jinja_append(call->run, &call->result.text,
                            i > 0 ? call->arg[0].text : (jinja_text){0}));
        TN_TRY(jinja_append(call->run, &call->result.text, items.items[i].text));
    }
    return jinja_spend(call->run, items.count);
}

static tn_status format(jinja_call *call)
{
    jinja_text text = call->arg[0].text, *out = &call->result.text;
    size_t used = 0;
    for (size_t at = 0; at < text.size; at++) {
        char c = text.data[at], next = at + 1 < text.size ? text.data[at + 1] : '\0';
        bool is_brace = c == '{' || c == '}';
        if (!is_brace || next == c)
            TN_TRY(jinja_append(call->run, out, jinja_slice(text, at, at + 1)));
        else if (c == '{' && next == '}' && used < call->rest.positional.count)
            TN_TRY(jinja_print(call->run, out, &call->rest.positional.items[used++]));
        else
            return jinja_refuse("a field of 'format' other than {} with an argument");
        at += is_brace;
    }
    return jinja_spend(call->run, text.size);
}

const jinja_builtin jinja_string_methods[] = {
    {"capitalize", "$self", jinja_change_case, JINJA_CAPITALIZED},
    {"count", "$self $sub", count},
    {"endswith", "$self .suffix", has_affix, JINJA_RIGHT},
    {"find", "$self $sub", find},
    {"format", "$self *", format},
    {"join", "$self @iterable", join},
    {"lower", "$self", jinja_change_case, JINJA_LOWER},
    {"lstrip", "$self / $chars", jinja_strip, JINJA_LEFT},
    {"replace", "$self $old $new / #count", jinja_replace},
    {"rstrip", "$self / $chars", jinja_strip, JINJA_RIGHT},
    {"split", "$self / $sep #maxsplit", split},
    {"splitlines", "$self", split_lines},
    {"startswith", "$self .prefix", has_affix, JINJA_LEFT},
    {"strip", "$self / $chars", jinja_strip, JINJA_LEFT | JINJA_RIGHT},
    {"title", "$self", jinja_change_case, JINJA_TITLE_METHOD},
    {"upper", "$self", jinja_change_case, JINJA_UPPER},
    {NULL},
};
