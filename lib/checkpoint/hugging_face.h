/* Hugging Face's config.json, read and written. */
#ifndef CHECKPOINT_HUGGING_FACE_H
#define CHECKPOINT_HUGGING_FACE_H

#include "checkpoint/source.h"

/* From the contents of config.json. Refuses whatever we would compute differently. */
tn_status hugging_face_read_config(const tn_json *json, const model_family **family,
                                   tn_config *config) TN_CHECKED;

/* Appends the start of a config.json: all that describes the model, without the closing brace. */
tn_status hugging_face_print_settings(const model_family *family, const tn_config *config,
                                      tn_buffer *json) TN_CHECKED;

/* Appends the text of a config.json. */
tn_status hugging_face_print_config(const conversion *job, const model_family *family,
                                    tn_buffer *text) TN_CHECKED;
tn_status hugging_face_print_generation_config(const tn_vocab *vocab, tn_buffer *text) TN_CHECKED;

/* Starts a safetensors file of these slices, as PyTorch's programs expect it. */
tn_status hugging_face_write_header(const slice_list *list, tn_dtype dtype,
                                    tn_output *output) TN_CHECKED;

/* The part of those two that tells layers apart. Reading follows that of the family's keys. */
tn_status hugging_face_read_layers(const tn_json *json, const model_family *family,
                                   tn_config *config) TN_CHECKED;
tn_status hugging_face_print_layers(const model_family *family, const tn_config *config,
                                    tn_buffer *json) TN_CHECKED;

#endif
