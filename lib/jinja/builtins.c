/* Matching a call's arguments to a builtin's signature; the global functions; dictionaries'
 * methods. */
#include "jinja/builtins.h"

#include "jinja/print.h"

#include <stdlib.h>
#include <time.h>

enum {
    RANGE_LIMIT = 100000,    /* as in Jinja's sandbox */
    FIXED_DATE = 1735689600, /* 2025-01-01, 00:00 UTC */
    DATE_TEXT_LIMIT = 1024,
};

const jinja_builtin *jinja_builtin_named(const jinja_builtin *table, tn_span name)
{
    for (; table->name && name.size > 0; table++)
        if (*table->name == *name.data && tn_span_equal(tn_span_of(table->name), name))
            return table;
    return NULL;
}

static tn_status convert(jinja_run *run, char type, bool is_optional, jinja_value *value)
{
    if (is_optional && value->kind == JINJA_NONE && (type == '$' || type == '#'))
        value->kind = JINJA_ABSENT;
    if (value->kind == JINJA_ABSENT)
        return is_optional ? TN_OK : jinja_fail("an argument is missing");
    if (type == '$' && value->kind != JINJA_STRING)
        return jinja_misused(value, "used as a string");
    if (type == '#' && !jinja_is_integer(value))
        return jinja_misused(value, "used as an integer");
    if (type == '@') {
        jinja_list items;
        TN_TRY(jinja_items(run, value, &items));
        *value = (jinja_value){JINJA_LIST, .list = items};
    }
    return type == '~' ? jinja_make_string(run, value) : TN_OK;
}

static tn_status bind(jinja_call *call, const char *signature, const jinja_value *subject)
{
    jinja_list *positional = &call->rest.positional;
    size_t count = 0, keywords_used = 0;
    bool is_optional = false;
    for (size_t size; *signature; signature += size + (signature[size] == ' ')) {
        size = strcspn(signature, " ");
        if (*signature == '*')
            return TN_OK;
        is_optional |= *signature == '/';
        if (*signature == '/')
            continue;
        jinja_value name = jinja_string(jinja_own((tn_span){signature + 1, size - 1})),
                    *named = NULL;
        jinja_value *value = &call->arg[count++];
        if (count == 1 && subject) {
            *value = *subject;
        } else if (positional->count > 0) {
            *value = *positional->items++;
            positional->count--;
        } else {
            TN_TRY(jinja_find(call->run, call->rest.keywords, &name, &named));
        }
        if (named) {
            *value = *named;
            keywords_used++;
        }
        TN_TRY(convert(call->run, *signature, is_optional, value));
    }
    if (positional->count > 0 || 2 * keywords_used < call->rest.keywords.count)
        return jinja_fail("it has an argument that it does not take");
    return TN_OK;
}

/* A safe string's own methods return safe strings and escape their arguments, which is not done
 * here. So only these builtins take one. */
static bool takes_safe_string(const jinja_builtin *builtin)
{
    static const char *const names[] = {"safe", "string", "default", "d", "length", "tojson"};
    for (size_t i = 0; i < TN_COUNT(names); i++)
        if (strcmp(builtin->name, names[i]) == 0)
            return true;
    return false;
}

tn_status jinja_call_builtin(jinja_run *run, const jinja_builtin *builtin,
                             const jinja_value *subject, jinja_arguments arguments,
                             jinja_value *result)
{
    jinja_call call = {run, builtin->variant, .rest = arguments,
                       .result = {JINJA_STRING, .text = {0}}};
    TN_TRY(jinja_descend(run));
    TN_TRY_AT(bind(&call, builtin->signature, subject), "%s", builtin->name);
    TN_TRY(builtin->function(&call));
    run->depth--;
    if (subject && subject->is_safe && call.result.kind != JINJA_BOOLEAN &&
        !takes_safe_string(builtin))
        return jinja_refuse("'%s' on a safe string", builtin->name);
    *result = call.result;
    return TN_OK;
}

static tn_status raise_exception(jinja_call *call)
{
    tn_span message = jinja_span(call->arg[0].text);
    return jinja_fail("%.*s", (int)(message.size < 500 ? message.size : 500), message.data);
}

static tn_status read_date(struct tm *date)
{
    const char *epoch = getenv("SOURCE_DATE_EPOCH");
    char *end = "";
    time_t seconds = epoch && *epoch ? strtoll(epoch, &end, 10) : FIXED_DATE;
    if (*end || !gmtime_r(&seconds, date))
        return jinja_fail("SOURCE_DATE_EPOCH is not a number of seconds since 1970");
    return TN_OK;
}

/* Python's datetime has no time zone here, and has microseconds, so those directives differ. */
static tn_status strftime_now(jinja_call *call)
{
    jinja_text format = call->arg[0].text;
    char terminated[DATE_TEXT_LIMIT / 4] = " ", text[DATE_TEXT_LIMIT];
    uint8_t marks = 0;
    for (size_t at = 0; at < format.size; at++) {
        if (at + 2 == sizeof terminated || !format.data[at] ||
            (terminated[at] == '%' && strchr("fzZs:", format.data[at])))
            return jinja_refuse("the date format '%.*s'", JINJA_SHOWN(format));
        terminated[at + 1] = format.data[at];
        marks |= jinja_marks_at(format, at);
    }
    struct tm date;
    TN_TRY(read_date(&date));
    TN_TRY(jinja_spend(call->run, 64));
    size_t size = strftime(text, sizeof text, terminated, &date); /* 0 only if it is too long */
    if (size == 0)
        return jinja_refuse("the date format '%.*s'", JINJA_SHOWN(format));
    return jinja_append_marked(call->run, &call->result.text, (tn_span){text + 1, size - 1}, marks);
}

static tn_status range(jinja_call *call)
{
    bool has_start = call->arg[1].kind != JINJA_ABSENT;
    int64_t at = has_start ? call->arg[0].integer : 0, stop = call->arg[has_start].integer;
    int64_t step = call->arg[2].kind == JINJA_ABSENT ? 1 : call->arg[2].integer;
    if (step == 0)
        return jinja_fail("a range's step cannot be zero");
    call->result.kind = JINJA_RANGE;
    while (step > 0 ? at < stop : at > stop) {
        if (call->result.list.count == RANGE_LIMIT)
            return jinja_fail("a range is longer than the limit of %d", RANGE_LIMIT);
        TN_TRY(jinja_push(call->run, &call->result.list, jinja_integer(at)));
        if (__builtin_add_overflow(at, step, &at))
            break;
    }
    return TN_OK;
}

static tn_status put_all(jinja_run *run, jinja_list *dict, jinja_list more)
{
    for (size_t i = 0; i < more.count; i += 2)
        TN_TRY(jinja_put(run, dict, more.items[i], more.items[i + 1]));
    return TN_OK;
}

/* The variant is the kind to make. */
static tn_status dictionary(jinja_call *call)
{
    jinja_list *dict, given = call->rest.positional;
    TN_TRY(JINJA_ALLOC(call->run, dict, 1));
    *dict = (jinja_list){0};
    if (given.count > 1 || (given.count == 1 && given.items[0].kind != JINJA_DICT))
        return jinja_refuse("making a dictionary from anything but a dictionary and keywords");
    if (given.count == 1)
        TN_TRY(put_all(call->run, dict, given.items[0].list));
    TN_TRY(put_all(call->run, dict, call->rest.keywords));
    call->result = call->variant == JINJA_DICT ? (jinja_value){JINJA_DICT, .list = *dict}
                                               : (jinja_value){JINJA_NAMESPACE, .shared = dict};
    return TN_OK;
}

const jinja_builtin jinja_functions[] = {
    {"dict", "*", dictionary, JINJA_DICT},
    {"namespace", "*", dictionary, JINJA_NAMESPACE},
    {"raise_exception", "~message", raise_exception},
    {"range", "#start / #stop #step", range},
    {"strftime_now", "$format", strftime_now},
    {NULL},
};

tn_status jinja_dict_pairs(jinja_run *run, jinja_list dict, jinja_list *pairs)
{
    *pairs = (jinja_list){0};
    for (size_t i = 0; i < dict.count; i += 2) {
        jinja_value pair = {JINJA_TUPLE, .list = {dict.items + i, 2}};
        TN_TRY(jinja_push(run, pairs, pair));
    }
    return TN_OK;
}

static tn_status dict_items(jinja_call *call)
{
    call->result.kind = JINJA_VIEW;
    return jinja_dict_pairs(call->run, call->arg[0].list, &call->result.list);
}

/* The variant is 0 for the keys and 1 for the values. */
static tn_status dict_column(jinja_call *call)
{
    call->result.kind = JINJA_VIEW;
    for (size_t i = (size_t)call->variant; i < call->arg[0].list.count; i += 2)
        TN_TRY(jinja_push(call->run, &call->result.list, call->arg[0].list.items[i]));
    return TN_OK;
}

static tn_status dict_get(jinja_call *call)
{
    jinja_value *found;
    TN_TRY(jinja_find(call->run, call->arg[0].list, &call->arg[1], &found));
    call->result = found ? *found : call->arg[2];
    if (call->result.kind == JINJA_ABSENT)
        call->result.kind = JINJA_NONE;
    return TN_OK;
}

const jinja_builtin jinja_dict_methods[] = {
    {"get", ".self .key / .default", dict_get},
    {"items", ".self", dict_items},
    {"keys", ".self", dict_column, 0},
    {"values", ".self", dict_column, 1},
    {NULL},
};
