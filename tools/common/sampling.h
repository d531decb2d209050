/* The options that say how the next token is chosen, as rows for a tool's table of options. */
#ifndef COMMON_SAMPLING_H
#define COMMON_SAMPLING_H

#include "common/options.h"
#include "generate/beam.h"
#include "generate/sampler.h"

/* clang-format off */
#define DEFAULT_SAMPLING {.repeat_penalty = 1, .temperature = TN_DEFAULT_TEMPERATURE, .top_p = 1}

/* `sampling` is a tn_sampling in the settings, and `seed` a uint64_t. */
#define SAMPLING_OPTIONS(type, sampling, seed) \
    {TN_REAL_FIELD("temperature", type, sampling.temperature, 0, 1000), 't', "T", \
     "0 takes the likeliest token (default: 0.8)", .heading = "Choice"}, \
    {TN_COUNT_FIELD("top-k", type, sampling.top_k, 0, INFINITY), .value_name = "K", \
     .help = "only the K likeliest tokens (default: 0, all)"}, \
    {TN_REAL_FIELD("top-p", type, sampling.top_p, 0, 1), .value_name = "P", \
     .help = "only the likeliest that make up P (default: 1)"}, \
    {TN_REAL_FIELD("min-p", type, sampling.min_p, 0, 1), .value_name = "P", \
     .help = "only those P times as likely as the best"}, \
    {TN_REAL_FIELD("repeat-penalty", type, sampling.repeat_penalty, 0.01, 100), .value_name = "X", \
     .help = "above 1, shun tokens that are in the context"}, \
    {TN_COUNT_FIELD("seed", type, seed, 0, INFINITY), .value_name = "N", \
     .help = "for the same text again (default: a fresh one)"}

/* `beam` is a size_t in the settings, 0 for no search, and `length_penalty` a double. */
#define BEAM_OPTIONS(type, beam, length_penalty) \
    {TN_COUNT_FIELD("beam", type, beam, 1, TN_BEAM_LIMIT), .value_name = "N", \
     .help = "search for the likeliest text, N at a time"}, \
    {TN_REAL_FIELD("length-penalty", type, length_penalty, -10, 10), .value_name = "X", \
     .help = "higher makes --beam's text longer (default: 1)"}
/* clang-format on */

/* The name of an option that shapes a random draw, if one was given. */
const char *random_option_given(const command_line *line);

/* Refuses what does not go with --beam. `tokens` is the value of -n. */
tn_status check_beam_options(const command_line *line, const tn_sampling *sampling,
                             size_t tokens) TN_CHECKED;

/* Draws a fresh seed unless --seed was given. */
tn_status settle_seed(const command_line *line, uint64_t *seed) TN_CHECKED;

#endif
