/* The records of benchmarks, as their publishers lay them out. */
#ifndef SCORE_LAYOUTS_H
#define SCORE_LAYOUTS_H

#include "base/json.h"
#include "score/question.h"

/* {"text": ...}. The context is what precedes the last space, and the one choice what follows. */
tn_status tn_question_of_lambada(const tn_json *record, tn_question *question) TN_CHECKED;

/* {"context", "choices", "label"}, or a well-known benchmark's record, recognised by its keys. */
tn_status tn_question_of_choices(const tn_json *record, tn_question *question) TN_CHECKED;

#endif
