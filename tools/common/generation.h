/* What sample and chat share: a model with its engine, and the options that are their settings. */
#ifndef COMMON_GENERATION_H
#define COMMON_GENERATION_H

#include "common/compute.h"
#include "common/too_long.h"

#include <tensor/engine.h>

TN_OWNABLE(tn_request);

/* Starts as {0}. */
typedef struct generation {
    const char *checkpoint;
    tn_lm *lm;
    tn_engine *engine;
    tn_length_check lengths;
} generation;

/* Rows for a table of options. `model` is a generation in the settings. */
/* clang-format off */
#define PROMPT_OPTIONS(type, model) \
    {SETTING_OF(type, model.engine, "system"), .value_name = "TEXT", \
     .help = "the system prompt (default: the template's)"}, \
    {SETTING_OF(type, model.engine, "template"), .value_name = "NAME|FILE", \
     .help = "chat template: auto, chatml, transcript, none or a Jinja file"}, \
    {SETTING_OF(type, model.engine, "template-var"), .value_name = "NAME=VALUE", \
     .help = "set a chat template variable; may be repeated"}, \
    BASE_SETTING(type, model.lm), \
    CONTEXT_SETTING(type, model.lm), \
    TOO_LONG_OPTION(type, model.lengths.action)

#define LENGTH_OPTIONS(type, model, default_tokens) \
    {SETTING_OF(type, model.engine, "tokens"), 'n', "N", \
     "maximum new tokens, or inf (default: " default_tokens ")", .heading = "Length"}, \
    {SETTING_OF(type, model.engine, "stop"), .value_name = "TEXT", \
     .help = "stop sequence, left out of the output; may be repeated"}

#define CHOICE_OPTIONS(type, model) \
    {SETTING_OF(type, model.engine, "temperature"), 't', "T", \
     "sampling temperature; 0 is greedy (default: 0.8)", .heading = "Sampling"}, \
    {SETTING_OF(type, model.engine, "top-k"), .value_name = "K", \
     .help = "sample from the K likeliest tokens (default: 0, off)"}, \
    {SETTING_OF(type, model.engine, "top-p"), .value_name = "P", \
     .help = "nucleus sampling, up to cumulative probability P (default: 1)"}, \
    {SETTING_OF(type, model.engine, "min-p"), .value_name = "P", \
     .help = "drop tokens less than P times as likely as the top one"}, \
    {SETTING_OF(type, model.engine, "repeat-penalty"), .value_name = "X", \
     .help = "repetition penalty for tokens in the context (default: 1, off)"}, \
    {SETTING_OF(type, model.engine, "seed"), .value_name = "N", \
     .help = "random seed (default: a new one each time)"}, \
    {SETTING_OF(type, model.engine, "beam"), .value_name = "N", \
     .help = "beam search with N beams"}, \
    {SETTING_OF(type, model.engine, "length-penalty"), .value_name = "X", \
     .help = "divide a beam's score by length^X (default: 1)"}
/* clang-format on */

/* Create it before parsing the command line. Afterwards open the model, and then the engine. */
tn_status create_generation(generation *model) TN_CHECKED;
tn_status open_engine(generation *model) TN_CHECKED;
void generation_release(generation *model);

/* Refuses what does not go with --beam. */
tn_status check_beam_options(const command_line *line, const generation *model) TN_CHECKED;
bool has_no_token_limit(const generation *model);

/* Numbers the next request, which with the seed decides its random numbers. */
tn_status set_index(const generation *model, uint64_t index) TN_CHECKED;

/* Applies --too-long to a request that has just been submitted. */
tn_status check_prompt_length(tn_length_check *lengths, const tn_request *request,
                              bool *skip) TN_CHECKED;

/* For --stats. */
tn_status report_statistics(const generation *model) TN_CHECKED;

#endif
