/* A trained language model. See tn_lm_create(3), and tn_lm_load(3) for generating text. */
#ifndef TENSOR_LM_H
#define TENSOR_LM_H

#include <stddef.h>
#include <stdint.h>
#include <tensor/tokenizer.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A checkpoint's model and tokenizer, on a device. */
typedef struct tn_lm tn_lm;

/* Create it, give it any settings with tn_set, and open it. */
tn_status tn_lm_create(tn_lm **lm);
tn_status tn_lm_open(tn_lm *lm, const char *path);
void tn_lm_free(tn_lm *lm);

/* The model's tokenizer, which is created, opened and freed with it. */
tn_tokenizer *tn_lm_tokenizer(tn_lm *lm);

/* The logits for the token after each of the last logit_count / vocabulary ids, in that order. */
tn_status tn_lm_logits(tn_lm *lm, const uint32_t *ids, size_t count, float *logits,
                       size_t logit_count);

/* Writes a checkpoint, GGUF if the name ends in .gguf, or whatever the setting "to" says. `dtype`
 * is "f32", "bf16", "f16", "q8_0" or "q4_0"; NULL keeps the model's. */
tn_status tn_lm_save(const tn_lm *lm, const char *path, const char *dtype);

/* Start options from their _INIT macro. `size` lets later versions add members. */
typedef struct tn_lm_options {
    size_t size;
    const char *device; /* "auto" (as is NULL), "cpu", "cuda" or "cuda:N" */
    size_t threads;     /* 0 for one per core */
    size_t context;     /* the most tokens that the model sees at once; 0 for all it can */
} tn_lm_options;

/* As the options of sample(1) with these names. */
typedef struct tn_lm_generate_options {
    size_t size;
    size_t tokens;      /* at most */
    double temperature; /* -1 for sample's default, which depends on the model */
    size_t top_k;
    double top_p, min_p, repeat_penalty;
    uint64_t seed;
} tn_lm_generate_options;

/* clang-format off */
#define TN_LM_OPTIONS_INIT {sizeof(tn_lm_options), NULL, 0, 0}
#define TN_LM_GENERATE_OPTIONS_INIT {sizeof(tn_lm_generate_options), 256, -1, 0, 1, 0, 1, 0}
/* clang-format on */

/* Takes the next bytes of the text, which no NUL follows. Returns 0 for more, or else to stop. */
typedef int tn_lm_writer(void *state, const char *text, size_t size);

/* Creates and opens in one call. Options may be NULL. */
tn_status tn_lm_load(const char *path, const tn_lm_options *options, tn_lm **lm);

/* Continues the prompt; an encoder-decoder translates it. */
tn_status tn_lm_generate(tn_lm *lm, const char *prompt, size_t size,
                         const tn_lm_generate_options *options, tn_lm_writer *writer, void *state);

/* 1 if the model itself ended the latest text; 0 if that was cut off, stopped, or failed. */
int tn_lm_reached_end(const tn_lm *lm);

#ifdef __cplusplus
}
#endif

#endif
