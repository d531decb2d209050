/* The data of a run: shard directories to train on, and to validate on. */
#ifndef TRAIN_DATA_H
#define TRAIN_DATA_H

#include "train/buckets.h"
#include "train/mixture.h"

enum {
    TN_SURVEY_LIMIT = 10000,      /* conversations of a dataset looked at before training starts */
    TN_TRAIN_EVAL_TOKENS = 32768, /* the most training tokens that a validation scores */
};

/* A setting that may be given many times. Starts as {0}. */
typedef struct tn_path_list {
    char *items[TN_DATASET_LIMIT];
    size_t count;
    unsigned source; /* as tn_trainer numbers them */
} tn_path_list;

/* One directory. */
typedef struct tn_dataset {
    const char *name; /* for messages and the log */
    tn_shards *shards;
    tn_split val_split;
    uint64_t val_tokens;            /* 0 if it is not validated */
    uint64_t tokens, conversations; /* to train on */
    tn_buckets pairs;
} tn_dataset;

/* Starts as {0}. */
typedef struct tn_data {
    /* Those that are trained on, then those of `also-val`, then that of `val-data`. */
    tn_dataset datasets[TN_DATASET_LIMIT + 1];
    size_t train_count, named_count, count; /* where each of those groups ends */
    tn_mixture weights;                     /* a count of 0 if they go by size */

    /* Of the first dataset, whose tokenizer all have, and whose content all that train. */
    const char *name;
    const tn_shards *shards;
    bool is_chat, is_pairs;
    bool is_preferences; /* then it is chat too, with two conversations to an example */

    /* Over the datasets. */
    uint64_t tokens, conversations, pair_count;
    uint64_t val_tokens; /* behind the run's validation loss */
    uint64_t longest;    /* tokens, among the pairs or the surveyed conversations */

    /* The trainer sets these. */
    tn_vocab *vocab; /* the model's, which its checkpoints carry; owned */
    bool adds_bos;   /* the model is given its BOS before text; see loader.c */
} tn_data;

/* The trainer's settings of these names, which must outlive the data. All but two may be NULL. */
typedef struct tn_data_request {
    const char *name, *path; /* of the first dataset */
    const tn_path_list *also_data, *also_val;
    const char *val_data, *weights;
} tn_data_request;

/* A directory is validated on its validation split. One that is not trained on, and has none, is
 * validated on all of it. The time taken does not grow with the data, unless it is pairs. */
tn_status tn_data_open(tn_data *data, tn_data_request request) TN_CHECKED;
void tn_data_release(tn_data *data);

/* How many datasets, from the first, have a column of their own in the log. */
static inline size_t tn_data_columns(const tn_data *data)
{
    return data->named_count > 1 ? data->named_count : 0;
}

size_t tn_data_vocabulary(const tn_data *data);

/* The sequences that one example puts in a batch: 2 for a preference, and otherwise 1. */
size_t tn_data_sequences(const tn_data *data);

/* The examples in an epoch: conversations, preferences, pairs, or windows of text. */
uint64_t tn_dataset_examples(const tn_dataset *dataset, size_t context);
uint64_t tn_data_examples(const tn_data *data, size_t context);

/* About how many tokens an example has, on one side if it is a pair; at least 1. */
size_t tn_data_example_tokens(const tn_data *data, size_t context);

/* Fails if a dataset has no example to train on. */
tn_status tn_data_expect_examples(const tn_data *data, size_t context) TN_CHECKED;

/* The tokens that a validation reads if it stops at `cap` in each dataset, and the most that one
 * has. */
uint64_t tn_data_validated_tokens(const tn_data *data, uint64_t cap);
uint64_t tn_data_most_val_tokens(const tn_data *data);

uint64_t tn_data_train_fingerprint(const tn_data *data);
uint64_t tn_data_val_fingerprint(const tn_data *data);

#endif
