/* Constraints in the engine: their settings, and what a request does with them. */
#ifndef GENERATE_CONSTRAIN_H
#define GENERATE_CONSTRAIN_H

#include "generate/constraint/choice_search.h"

#include <tensor/engine.h>

/* Starts as {0}. At most one of the first three is set. */
typedef struct tn_constraint_settings {
    size_t choice_count;
    const char *regex, *schema; /* the compiled constraint's source */
    tn_buffer choices;          /* each with a NUL after it */
    tn_constraint *compiled;    /* choices are compiled at the first submission */
    tn_token_trie *trie;        /* made then too */
} tn_constraint_settings;

void tn_constraint_settings_release(tn_constraint_settings *settings);

/* For the engine's table of settings. */
tn_status tn_add_choice(void *engine, const char *value) TN_CHECKED;
tn_status tn_set_regex(void *engine, const char *value) TN_CHECKED;
tn_status tn_set_schema(void *engine, const char *value) TN_CHECKED;

/* If the engine has a constraint, gives the request a guide, and at temperature 0 a tree of any
 * choices. A conversation must have its template by now. */
tn_status tn_constrain_request(tn_engine *engine, tn_request *request) TN_CHECKED;

/* After its expansion. Once the search ends, its result is added as if it had been drawn. */
tn_status tn_advance_choice_search(tn_request *request) TN_CHECKED;

#endif
