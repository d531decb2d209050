/* JSON Schema to a grammar: checking keywords, following references, and combining schemas. */
#include "generate/constraint/schema.h"

#include "base/memory.h"
#include "base/utf8.h"

#include <ctype.h>

enum {
    WORK_LIMIT = 1 << 20, /* keywords visited; combining schemas can visit one many times */
    TARGET_LIMIT = 4096,
};

/* Any other keyword is ignored, as the specification says. */
static const char implemented[] =
    " $ref allOf anyOf oneOf type enum const minimum maximum exclusiveMinimum exclusiveMaximum"
    " minLength maxLength pattern items prefixItems additionalItems minItems maxItems properties"
    " required additionalProperties ";
static const char unimplemented[] =
    " not if multipleOf divisibleBy uniqueItems contains unevaluatedItems minProperties"
    " maxProperties patternProperties propertyNames unevaluatedProperties dependencies"
    " dependentRequired dependentSchemas $dynamicRef $recursiveRef extends disallow ";
/* Of those, these are no slip of the pen: the drafts' own, and OpenAPI's annotations. */
static const char known_to_be_ignored[] =
    " $schema $id id $comment $defs definitions $anchor $dynamicAnchor $recursiveAnchor $vocabulary"
    " title description default examples format deprecated readOnly writeOnly contentEncoding"
    " contentMediaType contentSchema then else minContains maxContains"
    " example discriminator externalDocs xml ";

static bool is_listed(const char *list, const char *word)
{
    size_t size = strlen(word);
    for (const char *at = list; size > 0 && (at = strstr(at + 1, word));)
        if (at[-1] == ' ' && at[size] == ' ')
            return true;
    return false;
}

/* With these values, keywords that are not implemented allow everything. */
static bool is_vacuous(const char *keyword, const tn_json *value)
{
    if (strcmp(keyword, "propertyNames") == 0)
        return json_member_count(value) == 1 && json_says(value, "type", "string");
    return strcmp(keyword, "uniqueItems") == 0 && json_is_false(value);
}

/* As many whole characters as a message has room for. */
static tn_span start_of(const char *keyword)
{
    tn_span start = {keyword, strnlen(keyword, 64)};
    start.size = utf8_valid_size(start);
    return start;
}

static bool is_unknown(const char *keyword)
{
    return !is_listed(implemented, keyword) && !is_listed(unimplemented, keyword) &&
           !is_listed(known_to_be_ignored, keyword) && strncmp(keyword, "x-", 2) != 0;
}

/* Counts those that constrain. */
static tn_status check_keywords(schema_compiler *c, const tn_json *schema, size_t *count)
{
    *count = 0;
    c->work += 1 + json_member_count(schema);
    if (c->work > WORK_LIMIT)
        return tn_fail(TN_ERROR_ARGUMENT, "too large: past the limit of %d keywords", WORK_LIMIT);
    for (json_member member = json_members(schema); json_next(&member);) {
        if (is_listed(unimplemented, member.key) && !is_vacuous(member.key, member.value))
            return tn_fail(TN_ERROR_ARGUMENT, "the keyword \"%s\" is not supported", member.key);
        *count += is_listed(implemented, member.key);
        if (c->first_unknown.size == 0 && is_unknown(member.key))
            TN_TRY(tn_json_quote(&c->first_unknown, start_of(member.key)));
    }
    return TN_OK;
}

static tn_status expect_schema(const tn_json *schema)
{
    return json_is_object(schema) || json_is_boolean(schema)
               ? TN_OK
               : tn_fail(TN_ERROR_ARGUMENT, "a schema must be an object, true or false");
}

/* Whether the schema has a keyword whose meaning would change if `key` were put beside it. */
static bool interferes(const tn_json *schema, const char *key)
{
    static const char *const groups[] = {" properties additionalProperties ",
                                         " items prefixItems additionalItems "};
    for (size_t i = 0; i < TN_COUNT(groups); i++)
        for (json_member member = json_members(schema);
             is_listed(groups[i], key) && json_next(&member);)
            if (is_listed(groups[i], member.key))
                return true;
    return false;
}

static tn_status share(tn_json *object, const char *key, tn_json *value)
{
    if (value)
        return tn_json_set(object, key, json_object_get(value));
    return json_object_object_add(object, key, NULL) == 0 ? TN_OK : tn_fail_memory();
}

static tn_status compile(schema_compiler *c, const tn_json *schema, tn_rule *rule);

/* What satisfies both `inner` and the keywords that stand beside `keyword` in `outer`. */
static tn_status compile_merged(schema_compiler *c, const tn_json *outer, const char *keyword,
                                const tn_json *inner, tn_rule *rule)
{
    TN_TRY(expect_schema(inner));
    if (json_is_false(inner))
        return compile(c, inner, rule);
    TN_OWNED(tn_json) *merged = json_object_new_object();
    if (!merged)
        return tn_fail_memory();
    for (json_member member = json_members(inner); json_next(&member);)
        TN_TRY(share(merged, member.key, member.value));
    c->work += json_member_count(outer);
    for (json_member member = json_members(outer); json_next(&member);) {
        if (strcmp(member.key, keyword) == 0 || !is_listed(implemented, member.key))
            continue;
        bool differs = json_has(inner, member.key) &&
                       !json_object_equal(json_at(inner, member.key), member.value);
        if (differs || interferes(inner, member.key))
            return tn_fail(TN_ERROR_ARGUMENT,
                           "\"%s\" beside \"%s\" is not supported where it overlaps what is inside",
                           member.key, keyword);
        TN_TRY(share(merged, member.key, member.value));
    }
    return compile(c, merged, rule);
}

/* A JSON pointer in a URI's fragment. */
static tn_status resolve(schema_compiler *c, const char *reference, tn_json **target)
{
    if (!reference || reference[0] != '#')
        return tn_fail(TN_ERROR_ARGUMENT, "\"$ref\" must be local, as in \"#/$defs/name\"");
    TN_SCOPED(tn_buffer) pointer = {0};
    for (const char *at = reference + 1; *at; at++) {
        char byte = *at;
        if (byte == '%' && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2])) {
            byte = (char)strtol((char[]){at[1], at[2], 0}, NULL, 16);
            at += 2;
        }
        TN_TRY(tn_buffer_append(&pointer, &byte, 1));
    }
    c->work += pointer.size / 64;
    if (json_pointer_get(c->document, tn_buffer_span(&pointer).data, target) != 0)
        return tn_fail(TN_ERROR_ARGUMENT, "\"$ref\" to '%.80s' leads nowhere", reference);
    return TN_OK;
}

/* A target is compiled once, and may refer to itself from within an array or an object. */
static tn_status compile_target(schema_compiler *c, const tn_json *schema, tn_rule *rule)
{
    size_t index = 0;
    while (index < c->target_count && c->targets[index].schema != schema)
        index++;
    if (index < c->target_count) {
        *rule = c->targets[index].rule;
        return c->targets[index].open_at == c->value_depth + 1
                   ? tn_fail(TN_ERROR_ARGUMENT, "\"$ref\" is circular")
                   : TN_OK;
    }
    if (index == TARGET_LIMIT)
        return tn_fail(TN_ERROR_ARGUMENT, "past the limit of %d targets of \"$ref\"", TARGET_LIMIT);
    TN_TRY(TN_RESERVE(c->targets, c->target_capacity, index + 1));
    *rule = tn_rule_declare(c->grammar);
    c->targets[c->target_count++] = (struct schema_target){schema, *rule, c->value_depth + 1};
    tn_rule definition;
    TN_TRY(compile(c, schema, &definition));
    tn_rule_define(c->grammar, *rule, definition);
    c->targets[index].open_at = 0;
    return TN_OK;
}

static tn_status resolve_branch(schema_compiler *c, const tn_json *branches, size_t index,
                                tn_json **branch)
{
    *branch = json_array_get(branches, index);
    const char *reference = json_string_value(json_at(*branch, "$ref"));
    return reference ? resolve(c, reference, branch) : TN_OK;
}

/* The constant string that every value of the schema has as its member `name`, or NULL. */
static const char *tag_of(schema_compiler *c, const tn_json *schema, const char *name)
{
    const tn_json *required = json_at(schema, "required");
    bool is_required = false;
    for (size_t i = 0; i < json_array_size(required); i++)
        is_required |= tn_span_equal(json_span(json_array_get(required, i)), tn_span_of(name));
    tn_span tag = json_span_at(json_at(json_at(schema, "properties"), name), "const");
    c->work += 1 + json_array_size(required) + (strlen(name) + tag.size) / 64;
    return is_required && json_says(schema, "type", "object") && tag.size > 0 ? tag.data : NULL;
}

/* In a discriminated union no value fits two branches, so "oneOf" means what "anyOf" does. */
static tn_status expect_discriminated(schema_compiler *c, const tn_json *branches)
{
    tn_json *first, *branch;
    TN_TRY(resolve_branch(c, branches, 0, &first));
    for (json_member member = json_members(json_at(first, "properties"));
         c->work <= WORK_LIMIT && json_next(&member);) {
        TN_OWNED(tn_json) *tags = json_object_new_object();
        if (!tags)
            return tn_fail_memory();
        for (size_t i = 0; i < json_array_size(branches); i++) {
            TN_TRY(resolve_branch(c, branches, i, &branch));
            const char *tag = tag_of(c, branch, member.key);
            if (!tag || json_has(tags, tag))
                break;
            TN_TRY(share(tags, tag, NULL));
        }
        if (json_member_count(tags) == json_array_size(branches))
            return TN_OK;
    }
    return tn_fail(TN_ERROR_ARGUMENT, "\"oneOf\" is supported only for objects that a required "
                                      "\"const\" string tells apart; use \"anyOf\"");
}

static tn_status compile_object_schema(schema_compiler *c, const tn_json *schema, tn_rule *rule)
{
    size_t keywords;
    TN_TRY(check_keywords(c, schema, &keywords));
    if (json_has(schema, "$ref")) {
        tn_json *target;
        TN_TRY(resolve(c, json_string_value(json_at(schema, "$ref")), &target));
        return keywords == 1 ? compile_target(c, target, rule)
                             : compile_merged(c, schema, "$ref", target, rule);
    }
    const char *keyword = json_has(schema, "allOf")   ? "allOf"
                          : json_has(schema, "oneOf") ? "oneOf"
                                                      : "anyOf";
    const tn_json *branches = json_at(schema, keyword);
    if (!json_has(schema, keyword))
        return compile_plain(c, schema, rule);
    if (json_array_size(branches) == 0)
        return tn_fail(TN_ERROR_ARGUMENT, "\"%s\" must be an array of schemas", keyword);
    if (json_array_size(json_at(schema, "allOf")) > 1)
        return tn_fail(TN_ERROR_ARGUMENT, "\"allOf\" is supported only with one schema");
    if (strcmp(keyword, "oneOf") == 0)
        TN_TRY(expect_discriminated(c, branches));
    *rule = TN_NOTHING;
    for (size_t i = 0; i < json_array_size(branches); i++) {
        tn_rule branch;
        TN_TRY(compile_merged(c, schema, keyword, json_array_get(branches, i), &branch));
        *rule = tn_rule_either(c->grammar, *rule, branch);
    }
    return TN_OK;
}

static tn_status compile(schema_compiler *c, const tn_json *schema, tn_rule *rule)
{
    TN_TRY(expect_schema(schema));
    *rule = json_is_false(schema) ? TN_NOTHING : c->any_value;
    if (json_member_count(schema) == 0)
        return TN_OK;
    if (++c->depth > TN_CONSTRAINT_DEPTH_LIMIT)
        return tn_fail(TN_ERROR_ARGUMENT, "nested deeper than the limit of %d",
                       TN_CONSTRAINT_DEPTH_LIMIT);
    TN_TRY(compile_object_schema(c, schema, rule));
    c->depth--;
    return c->grammar->status;
}

tn_status compile_child(schema_compiler *c, const char *name, const tn_json *schema, tn_rule *rule)
{
    c->value_depth++;
    tn_status status = compile(c, schema, rule);
    c->value_depth--;
    if (status != TN_OK && !c->has_place) {
        tn_prefix_error("in \"%.64s\"", name);
        c->has_place = true;
    }
    return status;
}

/* An example of the output, or an API's wrapper around a schema, would allow any value. */
static tn_status expect_schema_document(schema_compiler *c)
{
    static const char annotations[] =
        " $schema $id $comment $defs definitions title description default examples format ";
    size_t keywords;
    TN_TRY(check_keywords(c, c->document, &keywords));
    for (json_member member = json_members(c->document); keywords == 0 && json_next(&member);)
        if (!is_listed(annotations, member.key))
            return tn_fail(
                TN_ERROR_ARGUMENT,
                "not a JSON Schema: its top level has \"%.64s\", and no keyword such as \"type\"",
                member.key);
    return TN_OK;
}

static void schema_compiler_release(schema_compiler *c)
{
    tn_json_free(c->document);
    free(c->targets);
    tn_buffer_release(&c->first_unknown);
}

tn_status tn_compile_schema(tn_grammar *grammar, tn_span schema)
{
    if (schema.size > TN_CONSTRAINT_TEXT_LIMIT)
        return tn_fail(TN_ERROR_ARGUMENT, "past the limit of %d bytes", TN_CONSTRAINT_TEXT_LIMIT);
    tn_span_skip(&schema, tn_span_of("\xef\xbb\xbf")); /* a byte order mark */
    TN_SCOPED(schema_compiler) c = {grammar};
    tn_json_parsing how = {0};
    tn_status status = tn_json_parse(schema, &how, &c.document);
    TN_TRY_AT(status == TN_ERROR_DATA ? TN_ERROR_ARGUMENT : status, "line %zu", how.line);
    TN_TRY(expect_schema_document(&c));

    /* The only white space is one optional space after each of these, so it cannot run on. */
    tn_rule space = tn_rule_optional(grammar, tn_rule_text(grammar, " "));
    c.comma = tn_rule_then(grammar, tn_rule_text(grammar, ","), space);
    c.colon = tn_rule_then(grammar, tn_rule_text(grammar, ":"), space);
    c.character = tn_rule_characters(grammar, 0, UTF8_CODE_POINTS - 1, TN_SPELL_JSON);
    c.any_value = tn_rule_declare(grammar);
    tn_rule any_value;
    TN_TRY(compile_plain(&c, NULL, &any_value));
    tn_rule_define(grammar, c.any_value, any_value);
    TN_TRY(compile_target(&c, c.document, &grammar->root));
    if (grammar->status == TN_OK && c.first_unknown.size > 0)
        tn_warn("the schema has %s, which is not a JSON Schema keyword and is ignored",
                c.first_unknown.data);
    return grammar->status;
}
