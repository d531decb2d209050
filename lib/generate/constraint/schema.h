/* The inside of the JSON Schema compiler. schema.c handles what refers to or combines schemas, and
 * schema_types.c the keywords of each type. */
#ifndef GENERATE_CONSTRAINT_SCHEMA_H
#define GENERATE_CONSTRAINT_SCHEMA_H

#include "generate/constraint/compile.h"

typedef struct schema_compiler {
    tn_grammar *grammar;
    tn_json *document;
    tn_rule character, comma, colon, any_value;
    struct schema_target {
        const tn_json *schema;
        tn_rule rule;
        size_t open_at; /* 1 + the value_depth at which it is being compiled; then 0 */
    } * targets;        /* of references */
    size_t target_count, target_capacity;
    size_t depth, value_depth; /* in subschemas, and in arrays and objects */
    size_t work;
    tn_buffer first_unknown; /* keyword, quoted */
    bool has_place;          /* the error message says where in the schema it arose */
} schema_compiler;

/* The schema of an item or of a member's value. `name` is for messages. */
tn_status compile_child(schema_compiler *c, const char *name, const tn_json *schema,
                        tn_rule *rule) TN_CHECKED;

/* A schema with no $ref, anyOf, oneOf or allOf. */
tn_status compile_plain(schema_compiler *c, const tn_json *schema, tn_rule *rule) TN_CHECKED;

#endif
