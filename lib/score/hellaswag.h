/* HellaSwag's texts, as lm-evaluation-harness preprocesses them. */
#ifndef SCORE_HELLASWAG_H
#define SCORE_HELLASWAG_H

#include "base/json.h"

/* "activity_label: ctx_a Ctx_b", cleaned. A record without those has "ctx" in their place. */
tn_status hellaswag_context(const tn_json *record, tn_buffer *context) TN_CHECKED;

/* In turn: trims the text, puts ". " for " [title]", removes WikiHow's other "[tags]", and puts
 * one space for each pair of spaces. */
void hellaswag_clean(tn_buffer *text);

#endif
