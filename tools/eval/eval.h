/* What eval's command line asks for, and the kinds of measurement. */
#ifndef EVAL_EVAL_H
#define EVAL_EVAL_H

#include "common/model.h"
#include "common/too_long.h"
#include "data/shards.h"
#include "score/bleu.h"

typedef enum eval_task {
    TASK_LOSS,
    TASK_LAMBADA,
    TASK_CHOICE,
    TASK_BLEU,
} eval_task;

typedef struct eval_settings {
    const char *checkpoint, *data;
    eval_task task;
    bool lines, per_token, json;
    size_t context, stride;
    uint64_t limit; /* 0 for none */
    tn_split part;
    bool has_split;
    const char *delimiter;
    too_long_action too_long;
    tn_device_request device;

    const char *references[TN_REFERENCE_LIMIT];
    size_t reference_count;
    tn_bleu_options bleu;
    bool raw;
} eval_settings;

tn_status read_settings(int argc, char **argv, eval_settings *settings) TN_CHECKED;

tn_status measure_loss(const eval_settings *settings, const loaded_model *loaded) TN_CHECKED;
tn_status measure_lines(const eval_settings *settings, const loaded_model *loaded) TN_CHECKED;
tn_status measure_task(const eval_settings *settings, const loaded_model *loaded) TN_CHECKED;
tn_status measure_bleu(const eval_settings *settings) TN_CHECKED;

#endif
