/* Templates from source, values from JSON, and rendering. Numbers and dates use the C locale. */
#include "jinja/jinja.h"

#include "base/field.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "jinja/evaluate.h"

struct jinja_template {
    jinja_run memory; /* holds the tree and the source */
    jinja_node *statements;
    bool has_generation;
};

/* Jinja ends every line with LF, and drops the last line's. */
static tn_status normalize_lines(jinja_run *run, tn_span source, tn_span *normal)
{
    char *data;
    size_t size = 0;
    TN_TRY(JINJA_ALLOC(run, data, source.size));
    for (size_t at = 0; at < source.size; at++)
        if (source.data[at] != '\n' || at == 0 || source.data[at - 1] != '\r')
            data[size++] = source.data[at] == '\r' ? '\n' : source.data[at];
    *normal = (tn_span){data, size - (size > 0 && data[size - 1] == '\n')};
    return TN_OK;
}

tn_status jinja_parse(tn_span source, jinja_template **parsed)
{
    if (source.size > JINJA_SOURCE_LIMIT)
        return jinja_fail("it is longer than the limit of %d MiB", JINJA_SOURCE_LIMIT >> 20);
    if (utf8_valid_size(source) < source.size)
        return jinja_fail("it is not UTF-8");
    TN_OWNED(jinja_template) *made = NULL;
    TN_TRY(TN_ALLOC(made, 1));
    jinja_parser parser = {&made->memory, {&made->memory}};
    TN_TRY(normalize_lines(&made->memory, source, &parser.lexer.source));
    locale_t previous = tn_use_c_locale();
    tn_status status = jinja_parse_template(&parser, &made->statements);
    tn_restore_locale(previous);
    TN_TRY_AT(status, "line %zu", parser.current.line);
    made->has_generation = parser.has_generation;
    *parsed = TN_TAKE(made);
    return TN_OK;
}

void jinja_template_free(jinja_template *parsed)
{
    if (parsed)
        jinja_run_release(&parsed->memory);
    free(parsed);
}

bool jinja_has_generation_blocks(const jinja_template *parsed)
{
    return parsed->has_generation;
}

tn_status jinja_import_text(jinja_run *run, tn_span text, uint8_t marks, jinja_value *value)
{
    run->data_size += text.size + 2; /* with the quotes that it would have in JSON */
    *value = jinja_string((jinja_text){0});
    return jinja_append_marked(run, &value->text, text, marks);
}

static tn_status import_key(jinja_run *run, const char *key, uint8_t marks, jinja_value *value)
{
    const char *nul = strstr(key, TN_JSON_NUL_IN_KEY);
    return nul ? jinja_refuse("a key with a NUL in it")
               : jinja_import_text(run, tn_span_of(key), marks, value);
}

static tn_status import_items(jinja_run *run, const tn_json *json, uint8_t marks, jinja_list *list)
{
    jinja_value item;
    for (size_t i = 0; i < json_array_size(json); i++) {
        TN_TRY(jinja_import_json(run, json_array_get(json, i), marks, &item));
        TN_TRY(jinja_push(run, list, item));
    }
    for (json_member member = json_members(json); json_next(&member);) {
        TN_TRY(import_key(run, member.key, marks, &item));
        TN_TRY(jinja_push(run, list, item));
        TN_TRY(jinja_import_json(run, member.value, marks, &item));
        TN_TRY(jinja_push(run, list, item));
    }
    return TN_OK;
}

static jinja_value import_number(const tn_json *json)
{
    double real = json_number_value(json);
    if (json_is_integer(json) &&
        (json_integer_value(json) < INT64_MAX || json_object_get_uint64(json) == INT64_MAX))
        return jinja_integer(json_integer_value(json));
    const char *digits =
        json_is_integer(json) ? TN_JSON_HUGE_MARK : json_object_get_userdata((tn_json *)json);
    return (jinja_value){JINJA_FLOAT, .is_rounded = digits && strstr(digits, TN_JSON_HUGE_MARK),
                         .real = real};
}

tn_status jinja_import_json(jinja_run *run, const tn_json *json, uint8_t marks, jinja_value *value)
{
    if (json_is_string(json))
        return jinja_import_text(run, json_span(json), marks, value);
    run->data_size += 2;
    if (json_is_array(json) || json_is_object(json)) {
        *value = (jinja_value){json_is_array(json) ? JINJA_LIST : JINJA_DICT, .list = {0}};
        return import_items(run, json, marks, &value->list);
    }
    *value = !json                   ? (jinja_value){JINJA_NONE}
             : json_is_boolean(json) ? jinja_boolean(json_is_true(json))
                                     : import_number(json);
    return TN_OK;
}

tn_status jinja_render(const jinja_template *parsed, jinja_run *run, jinja_list variables,
                       jinja_text *output)
{
    *output = (jinja_text){0};
    run->depth = run->failed_line = 0;
    locale_t previous = tn_use_c_locale();
    tn_status status =
        jinja_execute_block(run, &(jinja_scope){NULL, variables}, parsed->statements, output);
    tn_restore_locale(previous);
    TN_TRY_AT(status, "line %zu", run->failed_line);
    return TN_OK;
}
