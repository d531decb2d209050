/* Best-first search for the choice of highest total log-probability, in one slot of a generator.
 *
 * The slot has the prompt. Run the generator, expand and advance, in turn, until the search has
 * ended. One run serves all the searches that share the generator. */
#ifndef GENERATE_CONSTRAINT_CHOICE_SEARCH_H
#define GENERATE_CONSTRAINT_CHOICE_SEARCH_H

#include "generate/beam.h"
#include "generate/constraint/constraint.h"

typedef struct tn_choice_search tn_choice_search;

/* The guide gives the tokens that end a choice. All must outlive the search. */
tn_status tn_choice_search_create(tn_generator *generator, tn_slot *slot,
                                  const tn_choice_tree *tree, const tn_guide *guide,
                                  tn_choice_search **search) TN_CHECKED;
void tn_choice_search_free(tn_choice_search *search);
TN_OWNABLE(tn_choice_search);

/* Reads the slot's logits. It changes nothing but the search, so any thread may call it. */
tn_status tn_choice_search_expand(tn_choice_search *search) TN_CHECKED;

/* *result is NULL until the search ends. Its total includes the end token, but its tokens do not.
 */
tn_status tn_choice_search_advance(tn_choice_search *search,
                                   const tn_hypothesis **result) TN_CHECKED;

#endif
