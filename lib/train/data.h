/* The data of a run: tokens to train on, and tokens to validate on. */
#ifndef TRAIN_DATA_H
#define TRAIN_DATA_H

#include "train/buckets.h"

enum {
    TN_SURVEY_LIMIT = 10000,      /* conversations looked at before training starts */
    TN_TRAIN_EVAL_TOKENS = 32768, /* the most training tokens that a validation scores */
};

/* Starts as {0}. */
typedef struct tn_data {
    const char *name; /* for messages */
    tn_shards *shards;
    tn_shards *val_shards; /* may be `shards` */
    tn_split val_split;
    uint64_t tokens, val_tokens;
    bool is_chat, is_pairs;
    bool is_preferences; /* then it is chat too, with two conversations to an example */
    uint64_t conversations;
    uint64_t longest; /* tokens, among the pairs or the first TN_SURVEY_LIMIT conversations */
    tn_buckets pairs;

    /* The trainer sets these. */
    tn_vocab *vocab; /* the model's, which its checkpoints carry; owned */
    bool adds_bos;   /* the model is given its BOS before text; see loader.c */
} tn_data;

/* Validation uses the validation split of `path`; or, unless `val_path` is NULL, that directory's,
 * and all of it if it has none. The time taken does not grow with the data, unless it is pairs. */
tn_status tn_data_open(tn_data *data, const char *name, const char *path,
                       const char *val_path) TN_CHECKED;
void tn_data_release(tn_data *data);

size_t tn_data_vocabulary(const tn_data *data);

/* The sequences that one example puts in a batch: 2 for a preference, and otherwise 1. */
size_t tn_data_sequences(const tn_data *data);

/* The examples in an epoch: conversations, preferences, pairs, or windows of text. */
uint64_t tn_data_examples(const tn_data *data, size_t context);

/* About how many tokens an example has, on one side if it is a pair; at least 1. */
size_t tn_data_example_tokens(const tn_data *data, size_t context);

uint64_t tn_data_train_fingerprint(const tn_data *data);
uint64_t tn_data_val_fingerprint(const tn_data *data);

#endif
