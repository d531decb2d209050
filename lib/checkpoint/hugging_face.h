/* What transformers calls GPT-2's and Llama's settings and tensors. */
#ifndef CHECKPOINT_HUGGING_FACE_H
#define CHECKPOINT_HUGGING_FACE_H

#include "checkpoint/source.h"

/* For TN_GPT2 or TN_LLAMA. */
const layer_names *hugging_face_names(tn_architecture family);

/* From the contents of config.json. Refuses whatever we would compute differently. */
tn_status hugging_face_read_config(const json_t *json, tn_config *config) TN_CHECKED;

/* Appends the text of a config.json. */
tn_status hugging_face_print_config(const conversion *job, tn_architecture family,
                                    tn_buffer *text) TN_CHECKED;

#endif
