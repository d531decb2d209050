/* Models in any format, to be run, trained or written in another.
 *
 * A source maps its files and knows where in them each of our parameters lies. A model reads them
 * there. A writer asks for rows in the order of its own format, so no more than one tensor is ever
 * in memory. */
#ifndef CHECKPOINT_CONVERT_H
#define CHECKPOINT_CONVERT_H

#include "checkpoint/checkpoint.h"

typedef enum tn_model_format {
    TN_FORMAT_NATIVE,
    TN_FORMAT_HUGGING_FACE,
    TN_FORMAT_GGUF,
    TN_FORMAT_LLMC,
    TN_FORMAT_PEFT, /* an adapter alone; every other format gets it merged into its base */
} tn_model_format;

extern const char *const tn_model_format_names[];

/* The format to write if none is asked for: GGUF for a name that ends in .gguf, or else ours. */
tn_model_format tn_model_format_of_name(const char *path);

typedef struct tn_source tn_source;

/* Recognises, by content: a checkpoint, a Hugging Face folder, a GGUF file, the PyTorch reference's
 * export, or an llm.c model. Checksums are verified where there are any.
 *
 * A LoRA adapter, in a checkpoint or a PEFT folder, is opened together with its base: the model at
 * `base`, or if that is NULL the one that it names. Other models ignore `base`. */
tn_status tn_source_open(const char *path, const char *base, tn_source **source) TN_CHECKED;
/* The same, but it must have a tokenizer, and its weights are not read until tn_source_verify. */
tn_status tn_source_open_to_run(const char *path, const char *base, tn_source **source) TN_CHECKED;
tn_status tn_source_verify(const tn_source *source) TN_CHECKED;
void tn_source_free(tn_source *source);
TN_OWNABLE(tn_source);

/* Fails as opening its folder would, if that config.json is not of a model that we compute. */
tn_status tn_source_check_config(const char *path) TN_CHECKED;

/* For people: "Hugging Face folder". */
const char *tn_source_kind(const tn_source *source);
/* The table of parameters. It is on no device, but their values' types are those of the files,
 * or those that they are widened to. */
const tn_model *tn_source_model(const tn_source *source);
/* NULL if it has none. */
const tn_vocab *tn_source_vocab(const tn_source *source);
/* The type that most of its weights have. */
tn_dtype tn_source_type(const tn_source *source);

size_t tn_source_bytes(const tn_source *source);
/* Tells one model's weights from another's, without reading all of them. */
tn_status tn_source_fingerprint(const tn_source *source, uint32_t *fingerprint) TN_CHECKED;

/* Sets the parameters of a placed model of the source's configuration. Its frozen parameters may
 * go on reading the source, which must outlive it. */
tn_status tn_source_load_weights(tn_source *source, tn_model *model) TN_CHECKED;
/* For inference: creates a model, freezes all of it, places it and loads its weights. */
tn_status tn_source_load_model(tn_source *source, tn_device *device, tn_model **model) TN_CHECKED;

/* A rank of 0 means that it is no adapter. */
const tn_lora_config *tn_source_lora(const tn_source *source);
/* tn_source_model's table, and after it the adapter's pairs if there are any. */
const tn_model *tn_source_adapted_model(const tn_source *source);
/* Fails if `base` is not NULL, though the source is no adapter. */
tn_status tn_source_expect_base(const tn_source *source, const char *base) TN_CHECKED;

/* For an adapter, these are of its base. The digest is of the weights as they are stored, and
 * reads all of them. */
const char *tn_source_path(const tn_source *source);
tn_status tn_source_absolute_path(const tn_source *source, char **path) TN_CHECKED;
tn_status tn_source_path_from(const tn_source *source, const char *folder,
                              tn_buffer *path) TN_CHECKED;
uint64_t tn_source_digest(const tn_source *source);

/* Gives it a copy of a tokenizer. If it has one already, the two must be equal. */
tn_status tn_source_set_vocab(tn_source *source, const tn_vocab *vocab) TN_CHECKED;

/* Opens another model of the same configuration and tokenizer. The source's weights are from then
 * on the mean of all that have been opened. */
tn_status tn_source_average_with(tn_source *source, const char *path, const char *base) TN_CHECKED;

typedef struct tn_target {
    const char *path;
    tn_model_format format;
    tn_dtype dtype;
    /* Called now and then, if not NULL, with the weights written since the last call. If it
     * fails, so does the writing. */
    tn_status (*progress)(size_t weights);
} tn_target;

/* The type to write if none is asked for: the source's, unless it is an adapter. */
tn_dtype tn_source_usual_type(const tn_source *source, tn_model_format format);

/* What the format cannot express is TN_ERROR_UNSUPPORTED. A failure leaves nothing behind. */
tn_status tn_source_write(const tn_source *source, const tn_target *target) TN_CHECKED;

#endif
