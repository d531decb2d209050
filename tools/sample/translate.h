/* What differs when sample is given an encoder-decoder. */
#ifndef SAMPLE_TRANSLATE_H
#define SAMPLE_TRANSLATE_H

#include "sample/generate.h"

/* Puts an encoder-decoder's defaults in place of a decoder's, if the model is one. The context must
 * have been settled. */
tn_status settle_translation(const loaded_model *loaded, sample_settings *settings) TN_CHECKED;

void warn_of_unfinished(const sample_settings *settings, const statistics *totals);

#endif
