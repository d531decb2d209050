/* The grammar of each JSON type under a schema's keywords, and of enum and const. */
#include "base/memory.h"
#include "base/utf8.h"
#include "generate/constraint/schema.h"

#include <math.h>

enum {
    KEY_LIMIT = 1024 /* bytes in a property's name */
};

typedef enum value_type {
    NULL_TYPE,
    BOOLEAN,
    INTEGER,
    NUMBER,
    STRING,
    ARRAY,
    OBJECT,
    TYPE_COUNT
} value_type;

static const char *const type_names[TYPE_COUNT] = {"null",   "boolean", "integer", "number",
                                                   "string", "array",   "object"};

#define DATE                                                                                       \
    "([1-9]\\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])" \
    "-31)|([1-9]\\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00)-02-29)"
#define HOUR_MINUTE "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME HOUR_MINUTE ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" HOUR_MINUTE ")"

static const struct {
    const char *name, *pattern;
} formats[] = {
    {"date", "^" DATE "$"},
    {"time", "^" TIME "$"},
    {"date-time", "^" DATE "T" TIME "$"},
    {"uuid", "^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"},
};

static tn_rule enclose(tn_grammar *g, const char *open, tn_rule inside, const char *close)
{
    tn_rule rest = tn_rule_then(g, inside, tn_rule_text(g, close));
    return tn_rule_then(g, tn_rule_text(g, open), rest);
}

/* Returns its size. A key spells NUL as two bytes that are not UTF-8. */
static size_t character_at(tn_span text, size_t at, uint32_t *code)
{
    size_t size = utf8_decode(text, at, code);
    if (size == 0)
        *code = 0;
    return size ? size : tn_min(strlen(TN_JSON_NUL_IN_KEY), text.size - at);
}

static tn_rule quoted(tn_grammar *g, tn_span text)
{
    tn_rule rule = TN_EMPTY;
    for (size_t at = 0; at < text.size && g->status == TN_OK;) {
        uint32_t code;
        at += character_at(text, at, &code);
        rule = tn_rule_then(g, rule, tn_rule_characters(g, code, code, TN_SPELL_JSON));
    }
    return enclose(g, "\"", rule, "\"");
}

static tn_rule member_rule(schema_compiler *c, tn_rule key, tn_rule value)
{
    return tn_rule_then(c->grammar, key, tn_rule_then(c->grammar, c->colon, value));
}

/* Leaves *count as it is if the keyword is absent. */
static tn_status read_count(const tn_json *schema, const char *keyword, uint32_t *count)
{
    const tn_json *value = json_at(schema, keyword);
    double number = json_number_value(value);
    if (value && (!json_is_number(value) || number < 0 || number != floor(number)))
        return tn_fail(TN_ERROR_ARGUMENT, "\"%s\" must be an integer of at least 0", keyword);
    if (value)
        *count = (uint32_t)fmin(number, TN_UNBOUNDED - 1);
    return TN_OK;
}

static tn_status compile_string(schema_compiler *c, const tn_json *schema, tn_rule *rule)
{
    uint32_t least = 0, most = TN_UNBOUNDED;
    TN_TRY(read_count(schema, "minLength", &least));
    TN_TRY(read_count(schema, "maxLength", &most));
    const tn_json *given = json_at(schema, "pattern");
    if (given && !json_is_string(given))
        return tn_fail(TN_ERROR_ARGUMENT, "\"pattern\" must be a string");
    tn_span pattern = json_span(given);
    for (size_t i = 0; i < TN_COUNT(formats); i++)
        if (!given && least == 0 && most == TN_UNBOUNDED &&
            json_says(schema, "format", formats[i].name))
            pattern = tn_span_of(formats[i].pattern);
    tn_rule inside = tn_rule_repeat(c->grammar, c->character, least, most);
    if (pattern.size > 0)
        TN_TRY_AT(tn_compile_string_pattern(c->grammar, pattern, least, most, &inside),
                  "\"pattern\"");
    *rule = enclose(c->grammar, "\"", inside, "\"");
    return TN_OK;
}

static tn_status compile_or_any(schema_compiler *c, const tn_json *schema, const char *keyword,
                                tn_rule *rule)
{
    *rule = c->any_value;
    return json_has(schema, keyword) ? compile_child(c, keyword, json_at(schema, keyword), rule)
                                     : TN_OK;
}

/* Built from the end: the items after the prefix, and then each of the prefix's before them. */
static tn_status compile_array(schema_compiler *c, const tn_json *schema, tn_rule *rule)
{
    tn_grammar *g = c->grammar;
    uint32_t least = 0, most = TN_UNBOUNDED;
    TN_TRY(read_count(schema, "minItems", &least));
    TN_TRY(read_count(schema, "maxItems", &most));
    bool is_draft_7 = json_is_array(json_at(schema, "items")) && !json_has(schema, "prefixItems");
    const tn_json *prefix = json_at(schema, is_draft_7 ? "items" : "prefixItems");
    if (prefix && !json_is_array(prefix))
        return tn_fail(TN_ERROR_ARGUMENT, "\"prefixItems\" must be an array of schemas");
    tn_rule other;
    TN_TRY(compile_or_any(c, schema, is_draft_7 ? "additionalItems" : "items", &other));

    uint32_t leading = (uint32_t)tn_min(tn_max(json_array_size(prefix), 1), most);
    tn_rule items =
        tn_rule_repeat(g, tn_rule_then(g, c->comma, other), least > leading ? least - leading : 0,
                       most == TN_UNBOUNDED ? most : most - leading);
    for (size_t i = leading; i-- > 0 && g->status == TN_OK;) {
        tn_rule item = other;
        if (i < json_array_size(prefix))
            TN_TRY(compile_child(c, "prefixItems", json_array_get(prefix, i), &item));
        items = tn_rule_then(g, i > 0 ? c->comma : TN_EMPTY, tn_rule_then(g, item, items));
        if (i >= least)
            items = tn_rule_optional(g, items);
    }
    *rule = enclose(g, "[", items, "]");
    return TN_OK;
}

typedef struct property {
    const char *name;
    tn_rule value;
    bool is_required;
} property;

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const property *)a)->name, ((const property *)b)->name);
}

/* The rest of any name but these, which are sorted and agree in their first `at` bytes. */
static tn_status other_name(schema_compiler *c, const property *list, size_t count, size_t at,
                            tn_rule *rule)
{
    tn_grammar *g = c->grammar;
    bool ends_here = count > 0 && list[0].name[at] == '\0';
    *rule = ends_here ? TN_NOTHING : TN_EMPTY;
    TN_SCOPED(tn_charset) next = {0};
    for (size_t i = ends_here, end; i < count; i = end) {
        uint32_t code;
        size_t size = character_at(tn_span_of(list[i].name), at, &code);
        for (end = i; end < count && strncmp(list[end].name + at, list[i].name + at, size) == 0;)
            end++;
        tn_rule rest;
        TN_TRY(other_name(c, list + i, end - i, at + size, &rest));
        rest = tn_rule_then(g, tn_rule_characters(g, code, code, TN_SPELL_JSON), rest);
        *rule = tn_rule_either(g, *rule, rest);
        TN_TRY(tn_charset_add(&next, code, code));
    }
    TN_TRY(tn_charset_invert(&next));
    tn_rule differs = tn_rule_charset(g, &next, TN_SPELL_JSON);
    tn_rule anything = tn_rule_repeat(g, c->character, 0, TN_UNBOUNDED);
    *rule = tn_rule_either(g, *rule, tn_rule_then(g, differs, anything));
    return g->status;
}

/* Those of "properties", then any others that are required, whose values are `other`. */
static tn_status list_properties(schema_compiler *c, const tn_json *schema, tn_rule other,
                                 property *list, size_t *count)
{
    const tn_json *properties = json_at(schema, "properties");
    const tn_json *required = json_at(schema, "required");
    TN_OWNED(tn_json) *names = json_object_new_object();
    for (size_t i = 0; i < json_array_size(required); i++) {
        tn_json *name = json_array_get(required, i);
        if (!json_is_string(name) || strlen(json_string_value(name)) != json_span(name).size)
            return tn_fail(TN_ERROR_ARGUMENT, "\"required\" must list names, without NUL");
        TN_TRY(tn_json_set(names, json_string_value(name), json_object_get(name)));
    }
    c->work += json_array_size(required);
    for (json_member member = json_members(properties); json_next(&member); ++*count) {
        list[*count] = (property){member.key, .is_required = json_has(names, member.key)};
        TN_TRY(compile_child(c, member.key, member.value, &list[*count].value));
    }
    for (json_member member = json_members(names); json_next(&member);)
        if (!json_has(properties, member.key))
            list[(*count)++] = (property){json_span(member.value).data, other, true};
    for (size_t i = 0; i < *count; i++)
        if (strlen(list[i].name) > KEY_LIMIT)
            return tn_fail(TN_ERROR_ARGUMENT, "a name is past the limit of %d bytes", KEY_LIMIT);
    return TN_OK;
}

/* Members come in the schema's order. Others follow only if "additionalProperties" invites them, or
 * there is no "properties": the default would let a model make up keys without end. */
static tn_status compile_object(schema_compiler *c, const tn_json *schema, tn_rule *rule)
{
    tn_grammar *g = c->grammar;
    const tn_json *properties = json_at(schema, "properties");
    const tn_json *required = json_at(schema, "required");
    if ((properties && !json_is_object(properties)) || (required && !json_is_array(required)))
        return tn_fail(TN_ERROR_ARGUMENT,
                       "\"properties\" must be an object, and \"required\" an array");
    tn_rule other;
    TN_TRY(compile_or_any(c, schema, "additionalProperties", &other));
    TN_FREED property *list = NULL;
    size_t count = 0;
    TN_TRY(TN_ALLOC(list, json_member_count(properties) + json_array_size(required)));
    TN_TRY(list_properties(c, schema, other, list, &count));

    /* The members from the i-th on: as the object's first, and after some other. */
    tn_rule extra = tn_rule_declare(g);
    tn_rule later = tn_rule_repeat(g, tn_rule_then(g, c->comma, extra), 0, TN_UNBOUNDED);
    tn_rule first = tn_rule_optional(g, tn_rule_then(g, extra, later));
    for (size_t i = count; i-- > 0;) {
        tn_rule member = member_rule(c, quoted(g, tn_span_of(list[i].name)), list[i].value);
        tn_rule from_here = tn_rule_then(g, member, later);
        first = tn_rule_either(g, from_here, list[i].is_required ? TN_NOTHING : first);
        later = tn_rule_either(g, tn_rule_then(g, c->comma, from_here),
                               list[i].is_required ? TN_NOTHING : later);
    }
    *rule = enclose(g, "{", first, "}");
    if (other == TN_NOTHING || (properties && !json_has(schema, "additionalProperties")))
        return TN_OK;
    qsort(list, count, sizeof *list, compare_names);
    tn_rule name;
    TN_TRY(other_name(c, list, count, 0, &name));
    tn_rule_define(g, extra, member_rule(c, enclose(g, "\"", name, "\""), other));
    return TN_OK;
}

static tn_status compile_literal(schema_compiler *c, const tn_json *value, tn_rule *rule)
{
    tn_grammar *g = c->grammar;
    if (json_is_string(value)) {
        *rule = quoted(g, json_span(value));
        return g->status;
    }
    if (!json_is_array(value) && !json_is_object(value)) {
        if (!isfinite(json_number_value(value)))
            return tn_fail(TN_ERROR_ARGUMENT, "a number of \"enum\" or \"const\" is not finite");
        TN_SCOPED(tn_buffer) text = {0};
        TN_TRY(tn_json_write(&text, value, TN_JSON_COMPACT));
        *rule = tn_rule_text(g, text.data);
        return g->status;
    }
    tn_rule inside = TN_EMPTY;
    json_member member = json_members(value);
    for (size_t i = 0; json_next(&member) || i < json_array_size(value); i++) {
        tn_rule item;
        TN_TRY(compile_literal(c, member.key ? member.value : json_array_get(value, i), &item));
        if (member.key)
            item = member_rule(c, quoted(g, tn_span_of(member.key)), item);
        inside = tn_rule_then(g, inside, tn_rule_then(g, i > 0 ? c->comma : TN_EMPTY, item));
    }
    *rule = json_is_array(value) ? enclose(g, "[", inside, "]") : enclose(g, "{", inside, "}");
    return g->status;
}

static value_type type_of(const tn_json *value)
{
    if (json_is_number(value))
        return json_number_value(value) == floor(json_number_value(value)) ? INTEGER : NUMBER;
    return json_is_boolean(value)  ? BOOLEAN
           : json_is_string(value) ? STRING
           : json_is_array(value)  ? ARRAY
           : value                 ? OBJECT
                                   : NULL_TYPE;
}

/* Whether a value of "enum" or "const" passes the keywords beside it, but for "type". */
static tn_status check_literal(const tn_json *schema, const tn_json *value, bool *passes)
{
    static const char *const unchecked[TYPE_COUNT][5] = {
        [STRING] = {"pattern"},
        [ARRAY] = {"items", "prefixItems", "minItems", "maxItems"},
        [OBJECT] = {"properties", "required", "additionalProperties"},
    };
    for (const char *const *keyword = unchecked[type_of(value)]; *keyword; keyword++)
        if (json_has(schema, *keyword))
            return tn_fail(TN_ERROR_ARGUMENT,
                           "\"%s\" beside \"enum\" or \"const\" is not supported", *keyword);
    uint32_t least = 0, most = TN_UNBOUNDED, length = 0;
    TN_TRY(read_count(schema, "minLength", &least));
    TN_TRY(read_count(schema, "maxLength", &most));
    tn_span text = json_span(value);
    for (size_t at = 0; at < text.size; at++)
        length += !utf8_is_continuation(text.data[at]);
    *passes = json_is_number(value) ? tn_is_within_bounds(schema, value)
                                    : !json_is_string(value) || (length >= least && length <= most);
    if (json_has(schema, "const") && !json_object_equal(json_at(schema, "const"), (tn_json *)value))
        *passes = false;
    return TN_OK;
}

static tn_status compile_enum(schema_compiler *c, const tn_json *schema, const bool *types,
                              tn_rule *rule)
{
    const tn_json *values = json_at(schema, "enum");
    if (json_has(schema, "enum") && !json_is_array(values))
        return tn_fail(TN_ERROR_ARGUMENT, "\"enum\" must be an array");
    c->work += json_array_size(values);
    for (size_t i = 0; i < (values ? json_array_size(values) : 1); i++) {
        const tn_json *value = values ? json_array_get(values, i) : json_at(schema, "const");
        bool passes = types[type_of(value)];
        if (passes)
            TN_TRY(check_literal(schema, value, &passes));
        tn_rule literal = TN_NOTHING;
        if (passes)
            TN_TRY(compile_literal(c, value, &literal));
        *rule = tn_rule_either(c->grammar, *rule, literal);
    }
    return TN_OK;
}

static tn_status read_types(const tn_json *schema, bool types[TYPE_COUNT])
{
    const tn_json *given = json_at(schema, "type");
    bool has_type = json_has(schema, "type");
    for (int type = 0; type < TYPE_COUNT; type++)
        types[type] = !has_type;
    for (size_t i = 0; i < (json_is_array(given) ? json_array_size(given) : has_type); i++) {
        tn_span name = json_span(json_is_array(given) ? json_array_get(given, i) : given);
        int type = 0;
        while (type < TYPE_COUNT && !tn_span_equal(name, tn_span_of(type_names[type])))
            type++;
        if (type == TYPE_COUNT)
            return tn_fail(TN_ERROR_ARGUMENT, "'%.40s' is not a \"type\" of JSON", name.data);
        types[type] = true;
    }
    types[INTEGER] |= types[NUMBER];
    return TN_OK;
}

tn_status compile_plain(schema_compiler *c, const tn_json *schema, tn_rule *rule)
{
    tn_grammar *g = c->grammar;
    bool types[TYPE_COUNT];
    TN_TRY(read_types(schema, types));
    *rule = TN_NOTHING;
    if (json_has(schema, "enum") || json_has(schema, "const"))
        return compile_enum(c, schema, types, rule);
    tn_rule rules[TYPE_COUNT] = {0};
    if (types[NULL_TYPE])
        rules[NULL_TYPE] = tn_rule_text(g, "null");
    if (types[BOOLEAN])
        rules[BOOLEAN] = tn_rule_either(g, tn_rule_text(g, "true"), tn_rule_text(g, "false"));
    if (types[INTEGER])
        TN_TRY(tn_compile_number(g, schema, !types[NUMBER], &rules[NUMBER]));
    if (types[STRING])
        TN_TRY(compile_string(c, schema, &rules[STRING]));
    if (types[ARRAY])
        TN_TRY(compile_array(c, schema, &rules[ARRAY]));
    if (types[OBJECT])
        TN_TRY(compile_object(c, schema, &rules[OBJECT]));
    for (int type = 0; type < TYPE_COUNT; type++)
        *rule = tn_rule_either(g, *rule, rules[type]);
    return TN_OK;
}
