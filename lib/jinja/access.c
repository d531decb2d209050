/* Attributes, subscripts and slices. */
#include "jinja/builtins.h"
#include "jinja/evaluate.h"
#include "jinja/operators.h"
#include "jinja/strings.h"

/* Python's other attributes. They matter even if they are never called: they are defined, and hide
 * a dictionary's items of the same name. */
static const char *const unsupported_attributes[JINJA_FUNCTION + 1] = {
    [JINJA_BOOLEAN] = "real imag numerator denominator conjugate bit_length to_bytes",
    [JINJA_INTEGER] = "real imag numerator denominator conjugate bit_length to_bytes",
    [JINJA_FLOAT] = "real imag conjugate hex is_integer",
    [JINJA_STRING] =
        ("casefold center encode expandtabs format_map index isalnum isalpha isascii "
         "isdecimal isdigit isidentifier islower isnumeric isprintable isspace istitle "
         "isupper ljust maketrans partition removeprefix removesuffix rfind rindex "
         "rjust rpartition rsplit swapcase translate zfill"),
    [JINJA_LIST] = "copy count index",
    [JINJA_TUPLE] = "count index",
    [JINJA_RANGE] = "count index start step stop",
    [JINJA_DICT] = "copy fromkeys",
};

static bool is_listed(const char *words, tn_span name)
{
    while (words && *words) {
        size_t size = strcspn(words, " ");
        if (tn_span_equal((tn_span){words, size}, name))
            return true;
        words += size + (words[size] == ' ');
    }
    return false;
}

/* Leaves the result absent if Python's object has no such attribute. */
static tn_status python_attribute(jinja_run *run, const jinja_value *subject,
                                  const jinja_value *name, jinja_value *result)
{
    tn_span word = jinja_span(name->text);
    *result = (jinja_value){JINJA_ABSENT};
    if (subject->kind == JINJA_LOOP)
        return jinja_loop_attribute(run, subject->loop, name, result);
    if (subject->kind == JINJA_NAMESPACE) {
        jinja_value *found;
        TN_TRY(jinja_find(run, *subject->shared, name, &found));
        *result = found ? *found : *result;
        return TN_OK;
    }
    /* transformers' sandbox hides the methods that would change a value. */
    if (subject->kind == JINJA_DICT && is_listed("clear pop popitem setdefault update", word))
        *result = jinja_undefined(word);

    const jinja_builtin *method =
        subject->kind == JINJA_STRING ? jinja_builtin_named(jinja_string_methods, word)
        : subject->kind == JINJA_DICT ? jinja_builtin_named(jinja_dict_methods, word)
                                      : NULL;
    if (method || is_listed(unsupported_attributes[subject->kind], word)) {
        jinja_value *kept;
        TN_TRY(JINJA_ALLOC(run, kept, 1));
        *kept = *subject;
        *result = (jinja_value){JINJA_FUNCTION, .function = {method, kept, word}};
    }
    return TN_OK;
}

/* Leaves the result absent if there is no such item. */
static tn_status python_item(jinja_run *run, const jinja_value *subject, const jinja_value *key,
                             jinja_value *result)
{
    *result = (jinja_value){JINJA_ABSENT};
    if (subject->kind == JINJA_DICT && (key->kind < JINJA_LIST || key->kind == JINJA_TUPLE)) {
        jinja_value *found;
        TN_TRY(jinja_find(run, subject->list, key, &found));
        *result = found ? *found : *result;
    } else if (jinja_is_integer(key) && subject->kind == JINJA_STRING) {
        jinja_value bounds[3] = {*key, {JINJA_NONE}, {JINJA_NONE}};
        if (key->integer != -1 && key->integer != INT64_MAX)
            bounds[1] = jinja_integer(key->integer + 1);
        TN_TRY(jinja_take_slice(run, *subject, bounds, result));
        result->kind = result->text.size > 0 ? JINJA_STRING : JINJA_ABSENT;
    } else if (jinja_is_integer(key) && jinja_is_array(subject)) {
        size_t index = (size_t)key->integer + (key->integer < 0 ? subject->list.count : 0);
        if (index < subject->list.count)
            *result = subject->list.items[index];
    }
    return TN_OK;
}

static tn_status look_up(jinja_run *run, const jinja_value *subject, const jinja_value *key,
                         bool item_first, jinja_value *result)
{
    bool is_name = key->kind == JINJA_STRING;
    if (subject->kind == JINJA_UNDEFINED)
        return jinja_misused(subject, "looked into");
    *result = (jinja_value){JINJA_ABSENT};
    if (item_first)
        TN_TRY(python_item(run, subject, key, result));
    if (result->kind == JINJA_ABSENT && is_name)
        TN_TRY(python_attribute(run, subject, key, result));
    if (result->kind == JINJA_ABSENT && !item_first)
        TN_TRY(python_item(run, subject, key, result));
    if (result->kind == JINJA_ABSENT)
        *result = jinja_undefined(is_name ? jinja_span(key->text) : tn_span_of(""));
    return TN_OK;
}

tn_status jinja_attribute(jinja_run *run, jinja_value subject, jinja_value name,
                          jinja_value *result)
{
    return look_up(run, &subject, &name, false, result);
}

tn_status jinja_subscript(jinja_run *run, jinja_value subject, jinja_value key, jinja_value *result)
{
    return look_up(run, &subject, &key, true, result);
}

/* A negative bound counts from the end. Going backwards, -1 is the place before the first item. */
static int64_t clamp(const jinja_value *bound, bool is_stop, int64_t count, bool is_backwards)
{
    int64_t least = -(int64_t)is_backwards, most = count - is_backwards;
    if (bound->kind == JINJA_NONE)
        return is_stop != is_backwards ? most : least;
    int64_t index = bound->integer + (bound->integer < 0 ? count : 0);
    return index < least ? least : index > most ? most : index;
}

static tn_status slice_characters(jinja_run *run, const jinja_value bounds[2], jinja_text *text)
{
    size_t count = jinja_count_characters(*text), offsets[2] = {0};
    int64_t start = clamp(&bounds[0], false, (int64_t)count, false);
    int64_t stop = clamp(&bounds[1], true, (int64_t)count, false);
    uint32_t code;
    for (int64_t i = 0; i < stop; i++) {
        offsets[1] += jinja_character(*text, offsets[1], &code);
        offsets[0] = i < start ? offsets[1] : offsets[0];
    }
    TN_TRY(jinja_spend(run, text->size / 4));
    *text = jinja_slice(*text, offsets[0], offsets[1]);
    return TN_OK;
}

tn_status jinja_take_slice(jinja_run *run, jinja_value subject, const jinja_value bounds[3],
                           jinja_value *result)
{
    if (subject.kind != JINJA_STRING && !jinja_is_array(&subject))
        return jinja_misused(&subject, "sliced");
    for (size_t i = 0; i < 3; i++)
        if (!jinja_is_integer(&bounds[i]) && bounds[i].kind != JINJA_NONE)
            return jinja_misused(&bounds[i], "a slice's bound");
    int64_t step = bounds[2].kind == JINJA_NONE ? 1 : bounds[2].integer;
    if (step == 0)
        return jinja_fail("a slice's step cannot be zero");
    *result = subject;
    if (step == 1 && subject.kind == JINJA_STRING)
        return slice_characters(run, bounds, &result->text);

    jinja_list items;
    TN_TRY(jinja_items(run, &subject, &items));
    int64_t at = clamp(&bounds[0], false, (int64_t)items.count, step < 0);
    int64_t stop = clamp(&bounds[1], true, (int64_t)items.count, step < 0);
    if (step == 1 && at < stop) {
        result->list = (jinja_list){items.items + at, (size_t)(stop - at), items.room};
        return TN_OK;
    }
    result->text = (jinja_text){0};
    while (step < 0 ? at > stop : at < stop) {
        TN_TRY(subject.kind == JINJA_STRING ? jinja_append(run, &result->text, items.items[at].text)
                                            : jinja_push(run, &result->list, items.items[at]));
        if (__builtin_add_overflow(at, step, &at))
            break;
    }
    return TN_OK;
}
