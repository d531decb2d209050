/* Jinja's filters, with transformers' tojson. Where Jinja's returns a generator, so does ours: one
 * is always true, has no length, and can be iterated over once. */
#include "jinja/builtins.h"
#include "jinja/operators.h"
#include "jinja/print.h"
#include "jinja/strings.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>

static jinja_value given_or(jinja_value value, jinja_value otherwise)
{
    return value.kind == JINJA_ABSENT ? otherwise : value;
}

static tn_status yield_generator(jinja_call *call, jinja_list items)
{
    call->result.kind = JINJA_GENERATOR;
    TN_TRY(JINJA_ALLOC(call->run, call->result.shared, 1));
    *call->result.shared = items;
    return TN_OK;
}

/* Single values. */

/* The signature does the work. The variant says whether the result is safe. */
static tn_status converted(jinja_call *call)
{
    call->result = call->arg[0];
    call->result.is_safe |= call->variant;
    return TN_OK;
}

static tn_status or_default(jinja_call *call)
{
    bool is_missing = call->arg[0].kind == JINJA_UNDEFINED ||
                      (jinja_is_true(&call->arg[2]) && !jinja_is_true(&call->arg[0]));
    call->result = is_missing ? given_or(call->arg[1], call->result) : call->arg[0];
    return TN_OK;
}

static tn_status length(jinja_call *call)
{
    const jinja_value *value = &call->arg[0];
    size_t count = 0;
    if (value->kind == JINJA_STRING)
        count = jinja_count_characters(value->text);
    else if (value->kind >= JINJA_LIST && value->kind <= JINJA_DICT)
        count = value->list.count / (value->kind == JINJA_DICT ? 2 : 1);
    else if (value->kind != JINJA_UNDEFINED)
        return jinja_misused(value, "given to 'length'");
    call->result = jinja_integer((int64_t)count);
    return jinja_spend(call->run, value->kind == JINJA_STRING ? count / 8 : 0);
}

/* Replaces a string by the number that it spells, if any. */
static tn_status read_number(jinja_run *run, bool may_be_integer, jinja_value *value)
{
    TN_TRY(jinja_spend(run, value->text.size));
    jinja_text text = jinja_strip_spaces(value->text, JINJA_LEFT | JINJA_RIGHT);
    char digits[400] = {0}, *end;
    for (size_t at = 0; at < text.size; at++) {
        char c = text.data[at];
        if (isascii(c) && (!c || !strchr("0123456789+-._eEinfatyINFATY", c)))
            return TN_OK;
        if (!isascii(c) || c == '_' || at + 1 == sizeof digits)
            return jinja_refuse("reading '%.*s' as a number", JINJA_SHOWN(text));
        digits[at] = c;
    }
    errno = 0;
    jinja_value number = jinja_integer(strtoll(digits, &end, 10));
    if (*end || errno || !may_be_integer)
        number = jinja_float(strtod(digits, &end));
    if (!*end && text.size > 0)
        *value = number;
    return TN_OK;
}

/* The variant is the kind. */
static tn_status to_number(jinja_call *call)
{
    jinja_value value = call->arg[0];
    bool wants_float = call->variant == JINJA_FLOAT;
    if (value.kind == JINJA_UNDEFINED)
        return jinja_misused(&value, "used as a number");
    if (value.kind == JINJA_STRING)
        TN_TRY(read_number(call->run, !wants_float, &value));
    if (!jinja_is_number(&value) || (!wants_float && isnan(jinja_real(&value))))
        call->result = given_or(call->arg[1], wants_float ? jinja_float(0) : jinja_integer(0));
    else if (wants_float)
        call->result = jinja_float(jinja_real(&value));
    else if (value.kind == JINJA_FLOAT && fabs(value.real) >= 0x1p63)
        return jinja_refuse("an integer beyond 64 bits");
    else
        call->result =
            jinja_integer(value.kind == JINJA_FLOAT ? (int64_t)value.real : value.integer);
    return TN_OK;
}

static tn_status absolute(jinja_call *call)
{
    if (!jinja_is_number(&call->arg[0]))
        return jinja_misused(&call->arg[0], "used as a number");
    jinja_value sign = jinja_integer(signbit(jinja_real(&call->arg[0])) ? -1 : 1);
    return jinja_operate(call->run, JINJA_MULTIPLY, call->arg[0], sign, &call->result);
}

/* A string stands for itself, and an integer for so many spaces. */
static tn_status indentation(jinja_run *run, jinja_value width, jinja_text *text)
{
    if (width.kind != JINJA_STRING && !jinja_is_integer(&width))
        return jinja_refuse("indenting by %s", jinja_kind_name(width.kind));
    if (width.kind != JINJA_STRING)
        TN_TRY(jinja_operate(run, JINJA_MULTIPLY, jinja_word(" "), width, &width));
    *text = width.text;
    return TN_OK;
}

static tn_status indent(jinja_call *call)
{
    jinja_text prefix, *out = &call->result.text;
    jinja_list lines = {0};
    TN_TRY(indentation(call->run, given_or(call->arg[1], jinja_integer(4)), &prefix));
    TN_TRY(jinja_append_word(call->run, &call->arg[0].text, "\n"));
    TN_TRY(jinja_split_lines(call->run, call->arg[0].text, &lines));
    for (size_t i = 0; i < lines.count; i++) {
        jinja_text line = lines.items[i].text;
        TN_TRY(jinja_append_word(call->run, out, i > 0 ? "\n" : ""));
        if (i == 0 ? jinja_is_true(&call->arg[2]) : line.size > 0 || jinja_is_true(&call->arg[3]))
            TN_TRY(jinja_append(call->run, out, prefix));
        TN_TRY(jinja_append(call->run, out, line));
    }
    return TN_OK;
}

static tn_status to_json(jinja_call *call)
{
    jinja_json_style style = {jinja_is_true(&call->arg[1]), jinja_is_true(&call->arg[4]),
                              call->arg[2].kind != JINJA_ABSENT && call->arg[2].kind != JINJA_NONE};
    style.comma = jinja_word(style.is_indented ? "," : ", ").text;
    style.colon = jinja_word(": ").text;
    if (style.is_indented)
        TN_TRY(indentation(call->run, call->arg[2], &style.indent));
    if (call->arg[3].kind > JINJA_NONE) {
        jinja_list pair;
        TN_TRY(jinja_items(call->run, &call->arg[3], &pair));
        if (pair.count != 2 || pair.items[0].kind != JINJA_STRING ||
            pair.items[1].kind != JINJA_STRING)
            return jinja_fail("tojson: the separators are not two strings");
        style.comma = pair.items[0].text;
        style.colon = pair.items[1].text;
    }
    return jinja_print_json(call->run, &call->result.text, &call->arg[0], &style);
}

/* Sequences. */

/* Replaces an item by its attribute, which may be an index or a path such as "function.name". */
static tn_status follow(jinja_run *run, const jinja_value *path, const jinja_value *otherwise,
                        jinja_value *item)
{
    if (path->kind <= JINJA_NONE)
        return TN_OK;
    tn_span text = path->kind == JINJA_STRING ? jinja_span(path->text) : tn_span_of("");
    TN_TRY(jinja_spend(run, 1 + text.size));
    for (size_t start = 0, end; start <= text.size; start = end + 1) {
        const char *dot = memchr(text.data + start, '.', text.size - start);
        end = dot ? (size_t)(dot - text.data) : text.size;
        jinja_value key = text.size > 0 ? jinja_string(jinja_slice(path->text, start, end)) : *path;
        if (end > start && isdigit((uint8_t)text.data[start]))
            TN_TRY(read_number(run, true, &key));
        TN_TRY(jinja_subscript(run, *item, key, item));
        if (item->kind == JINJA_UNDEFINED && otherwise && otherwise->kind > JINJA_NONE)
            *item = *otherwise;
    }
    return TN_OK;
}

/* What the items are compared by. */
static tn_status keys_of(jinja_run *run, jinja_list items, const jinja_value *is_case_sensitive,
                         const jinja_value *path, jinja_list *keys)
{
    *keys = (jinja_list){0};
    if (path->kind == JINJA_STRING && memchr(jinja_span(path->text).data, ',', path->text.size))
        return jinja_refuse("comparing by several attributes");
    for (size_t i = 0; i < items.count; i++) {
        jinja_value key = items.items[i];
        TN_TRY(follow(run, path, NULL, &key));
        if (key.kind == JINJA_STRING && !jinja_is_true(is_case_sensitive))
            TN_TRY(jinja_recase(run, key.text, JINJA_LOWER, &key.text));
        TN_TRY(jinja_push(run, keys, key));
    }
    return TN_OK;
}

/* Binary insertion. Equal keys need not have an order, as undefined ones have none. */
tn_status jinja_sort(jinja_run *run, jinja_list *items, jinja_list keys, bool is_reversed)
{
    size_t *order;
    TN_TRY(JINJA_ALLOC(run, order, keys.count));
    for (size_t i = 0; i < keys.count; i++) {
        size_t low = 0;
        for (size_t high = i; low < high;) {
            size_t middle = (low + high) / 2;
            jinja_value is_before = jinja_boolean(false), *other = &keys.items[order[middle]];
            bool is_equal;
            TN_TRY(jinja_equal(run, &keys.items[i], other, &is_equal));
            if (!is_equal)
                TN_TRY(jinja_operate(run, is_reversed ? JINJA_GREATER : JINJA_LESS, keys.items[i],
                                     *other, &is_before));
            if (is_before.integer)
                high = middle;
            else
                low = middle + 1;
        }
        TN_TRY(jinja_spend(run, (i - low) / 16));
        memmove(order + low + 1, order + low, (i - low) * sizeof *order);
        order[low] = i;
    }
    jinja_list sorted = {0};
    for (size_t i = 0; i < keys.count; i++)
        TN_TRY(jinja_push(run, &sorted, items->items[order[i]]));
    *items = sorted;
    return TN_OK;
}

static tn_status sort(jinja_call *call)
{
    jinja_list keys;
    call->result = call->arg[0];
    TN_TRY(keys_of(call->run, call->result.list, &call->arg[2], &call->arg[3], &keys));
    return jinja_sort(call->run, &call->result.list, keys, jinja_is_true(&call->arg[1]));
}

static tn_status sort_dict(jinja_call *call)
{
    if (call->arg[0].kind != JINJA_DICT)
        return jinja_misused(&call->arg[0], "given to 'dictsort'");
    jinja_value column = jinja_integer(jinja_says(&call->arg[2], "value"));
    jinja_list keys;
    call->result.kind = JINJA_LIST;
    TN_TRY(jinja_dict_pairs(call->run, call->arg[0].list, &call->result.list));
    TN_TRY(keys_of(call->run, call->result.list, &call->arg[1], &column, &keys));
    return jinja_sort(call->run, &call->result.list, keys, jinja_is_true(&call->arg[3]));
}

/* The variant says whether it is the greatest. */
static tn_status extreme(jinja_call *call)
{
    jinja_list items = call->arg[0].list, keys;
    TN_TRY(keys_of(call->run, items, &call->arg[1], &call->arg[2], &keys));
    TN_TRY(jinja_sort(call->run, &items, keys, call->variant));
    call->result = items.count > 0 ? items.items[0] : jinja_undefined(tn_span_of(""));
    return TN_OK;
}

static tn_status unique(jinja_call *call)
{
    jinja_list keys, seen = {0}, kept = {0};
    TN_TRY(keys_of(call->run, call->arg[0].list, &call->arg[1], &call->arg[2], &keys));
    for (size_t i = 0; i < keys.count; i++) {
        TN_TRY(jinja_put(call->run, &seen, keys.items[i], keys.items[i]));
        if (seen.count > 2 * kept.count)
            TN_TRY(jinja_push(call->run, &kept, call->arg[0].list.items[i]));
    }
    return yield_generator(call, kept);
}

/* The variant says whether it is the last. */
static tn_status end_item(jinja_call *call)
{
    jinja_list items;
    TN_TRY(jinja_items(call->run, &call->arg[0], &items));
    call->result = items.count > 0 ? items.items[call->variant ? items.count - 1 : 0]
                                   : jinja_undefined(tn_span_of(""));
    if (call->arg[0].kind == JINJA_GENERATOR && call->variant)
        return jinja_misused(&call->arg[0], "given to 'last'");
    if (call->arg[0].kind == JINJA_GENERATOR && items.count > 0)
        *call->arg[0].shared = (jinja_list){items.items + 1, items.count - 1};
    return TN_OK;
}

/* A generator is reversed into a list, and anything else but a string into a generator. */
static tn_status reverse(jinja_call *call)
{
    const jinja_value backwards[3] = {{JINJA_NONE}, {JINJA_NONE}, jinja_integer(-1)};
    jinja_value subject = call->arg[0];
    if (subject.kind != JINJA_STRING) {
        subject.kind = JINJA_LIST;
        TN_TRY(jinja_items(call->run, &call->arg[0], &subject.list));
    }
    TN_TRY(jinja_take_slice(call->run, subject, backwards, &call->result));
    bool is_done = subject.kind == JINJA_STRING || call->arg[0].kind == JINJA_GENERATOR;
    return is_done ? TN_OK : yield_generator(call, call->result.list);
}

static tn_status dict_items(jinja_call *call)
{
    jinja_list pairs = {0};
    if (call->arg[0].kind == JINJA_DICT)
        TN_TRY(jinja_dict_pairs(call->run, call->arg[0].list, &pairs));
    else if (call->arg[0].kind != JINJA_UNDEFINED)
        return jinja_misused(&call->arg[0], "given to 'items'");
    return yield_generator(call, pairs);
}

static tn_status join(jinja_call *call)
{
    for (size_t i = 0; i < call->arg[0].list.count; i++) {
        jinja_value item = call->arg[0].list.items[i];
        TN_TRY(follow(call->run, &call->arg[2], NULL, &item));
        if (i > 0)
            TN_TRY(jinja_print(call->run, &call->result.text, &call->arg[1]));
        TN_TRY(jinja_print(call->run, &call->result.text, &item));
    }
    return jinja_spend(call->run, call->arg[0].list.count);
}

static tn_status sum(jinja_call *call)
{
    call->result = given_or(call->arg[2], jinja_integer(0));
    for (size_t i = 0; i < call->arg[0].list.count; i++) {
        jinja_value item = call->arg[0].list.items[i];
        TN_TRY(follow(call->run, &call->arg[1], NULL, &item));
        TN_TRY(jinja_operate(call->run, JINJA_ADD, call->result, item, &call->result));
    }
    return jinja_spend(call->run, call->arg[0].list.count);
}

/* Applies the filter or test that the first of the arguments names, with the others. */
static tn_status apply_named(jinja_run *run, const jinja_builtin *table, jinja_arguments arguments,
                             jinja_value *item)
{
    const char *what = table == jinja_tests ? "test" : "filter";
    if (arguments.positional.count == 0 || arguments.positional.items->kind != JINJA_STRING)
        return jinja_fail("the name of a %s is missing", what);
    tn_span name = jinja_span(arguments.positional.items++->text);
    arguments.positional.count--;
    const jinja_builtin *builtin = jinja_builtin_named(table, name);
    if (!builtin)
        return jinja_refuse("the %s '%.*s'", what, JINJA_SHOWN(name));
    TN_TRY(jinja_spend(run, 4));
    return jinja_call_builtin(run, builtin, item, arguments, item);
}

/* For map and select, whatever is false has no items, even none. */
static tn_status items_if_true(jinja_call *call, jinja_list *items)
{
    *items = (jinja_list){0};
    return jinja_is_true(&call->arg[0]) ? jinja_items(call->run, &call->arg[0], items) : TN_OK;
}

static tn_status map(jinja_call *call)
{
    jinja_value names[] = {jinja_word("attribute"), jinja_word("default")}, *path, *otherwise;
    jinja_list items, mapped = {0};
    TN_TRY(jinja_find(call->run, call->rest.keywords, &names[0], &path));
    TN_TRY(jinja_find(call->run, call->rest.keywords, &names[1], &otherwise));
    TN_TRY(items_if_true(call, &items));
    for (size_t i = 0; i < items.count; i++) {
        jinja_value item = items.items[i];
        TN_TRY(path && call->rest.positional.count == 0
                   ? follow(call->run, path, otherwise, &item)
                   : apply_named(call->run, jinja_filters, call->rest, &item));
        TN_TRY(jinja_push(call->run, &mapped, item));
    }
    return yield_generator(call, mapped);
}

/* The variant is the answer that keeps an item. */
static tn_status select_items(jinja_call *call)
{
    jinja_list items, kept = {0};
    TN_TRY(items_if_true(call, &items));
    for (size_t i = 0; i < items.count; i++) {
        jinja_value answer = items.items[i];
        TN_TRY(follow(call->run, &call->arg[1], NULL, &answer));
        if (call->rest.positional.count > 0)
            TN_TRY(apply_named(call->run, jinja_tests, call->rest, &answer));
        if (jinja_is_true(&answer) == call->variant)
            TN_TRY(jinja_push(call->run, &kept, items.items[i]));
    }
    TN_TRY(jinja_spend(call->run, items.count));
    return yield_generator(call, kept);
}

const jinja_builtin jinja_filters[] = {
    {"abs", ".x", absolute},
    {"capitalize", "~s", jinja_change_case, JINJA_CAPITALIZED},
    {"count", ".obj", length},
    {"d", ".value / .default_value .boolean", or_default},
    {"default", ".value / .default_value .boolean", or_default},
    {"dictsort", ".value / .case_sensitive $by .reverse", sort_dict},
    {"first", ".seq", end_item, false},
    {"float", ".value / .default", to_number, JINJA_FLOAT},
    {"indent", "$s / .width .first .blank", indent},
    {"int", ".value / .default", to_number, JINJA_INTEGER},
    {"items", ".value", dict_items},
    {"join", "@value / ~d .attribute", join},
    {"last", ".seq", end_item, true},
    {"length", ".obj", length},
    {"list", "@value", converted, false},
    {"lower", "~s", jinja_change_case, JINJA_LOWER},
    {"map", ".value *", map},
    {"max", "@value / .case_sensitive .attribute", extreme, true},
    {"min", "@value / .case_sensitive .attribute", extreme, false},
    {"reject", ".value *", select_items, false},
    {"rejectattr", ".value .attribute *", select_items, false},
    {"replace", "~s ~old ~new / #count", jinja_replace},
    {"reverse", ".value", reverse},
    {"safe", "~value", converted, true},
    {"select", ".value *", select_items, true},
    {"selectattr", ".value .attribute *", select_items, true},
    {"sort", "@value / .reverse .case_sensitive .attribute", sort},
    {"string", "~value", converted, false},
    {"sum", "@iterable / .attribute .start", sum},
    {"title", "~s", jinja_change_case, JINJA_TITLE_FILTER},
    {"tojson", ".x / .ensure_ascii .indent .separators .sort_keys", to_json},
    {"trim", "~value / $chars", jinja_strip, JINJA_LEFT | JINJA_RIGHT},
    {"unique", "@value / .case_sensitive .attribute", unique},
    {"upper", "~s", jinja_change_case, JINJA_UPPER},
    {NULL},
};
