/* What to say of a path that is not the model it was taken for. */
#ifndef CHECKPOINT_ADVICE_H
#define CHECKPOINT_ADVICE_H

#include "base/error.h"

/* Fails if nothing is at `path`, and it is spelled as the hub's names are. */
tn_status refuse_hub_name(const char *path) TN_CHECKED;

typedef enum model_part {
    PART_CONFIG = 1,
    PART_WEIGHTS = 2,
    PART_TOKENIZER = 4,
} model_part;

/* For a folder without that part: fails if its other files show why. */
tn_status explain_missing_part(const char *folder, model_part part) TN_CHECKED;

#endif
