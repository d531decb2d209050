/* sample --beam: one search for each prompt that is being worked on. */
#ifndef SAMPLE_SEARCH_H
#define SAMPLE_SEARCH_H

#include "generate/beam.h"
#include "sample/generate.h"

tn_status create_search(const printer *out, tn_generator *generator, size_t first_slot,
                        tn_beam **beam) TN_CHECKED;

/* Adds a search's result to the record, as if its tokens had been drawn one by one. */
tn_status add_hypothesis(const printer *out, output_record *record, const tn_hypothesis *result,
                         statistics *totals) TN_CHECKED;

#endif
