/* The compilers of constraints. Each adds rules to a grammar; see lmpipe-constraints(7). */
#ifndef GENERATE_CONSTRAINT_COMPILE_H
#define GENERATE_CONSTRAINT_COMPILE_H

#include "base/json.h"
#include "generate/constraint/grammar.h"

enum {
    TN_CONSTRAINT_TEXT_LIMIT = 1 << 20, /* bytes of a pattern, of a schema, or of all choices */
    TN_CONSTRAINT_DEPTH_LIMIT = 200,    /* of groups, or of subschemas and references */
};

/* These set the grammar's root. */
tn_status tn_compile_regex(tn_grammar *grammar, tn_span pattern) TN_CHECKED;
tn_status tn_compile_schema(tn_grammar *grammar, tn_span schema) TN_CHECKED;

/* What lies between the quotes of a JSON string that has from `least` to `most` characters, and in
 * which the pattern is found. */
tn_status tn_compile_string_pattern(tn_grammar *grammar, tn_span pattern, uint32_t least,
                                    uint32_t most, tn_rule *rule) TN_CHECKED;

/* The numbers, or the integers, within a schema's minimum, maximum and their exclusive forms. */
tn_status tn_compile_number(tn_grammar *grammar, const tn_json *schema, bool is_integer,
                            tn_rule *rule) TN_CHECKED;
bool tn_is_within_bounds(const tn_json *schema, const tn_json *number);

#endif
