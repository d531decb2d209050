/* What sample's command line asks for. */
#ifndef SAMPLE_SETTINGS_H
#define SAMPLE_SETTINGS_H

#include "common/length.h"
#include "common/template.h"
#include "common/too_long.h"
#include "generate/sampler.h"
#include "graph/device.h"

typedef struct sample_settings {
    const char *checkpoint;
    const char *prompt; /* NULL to read stdin */
    bool lines, chat;
    template_request template;
    size_t context;
    too_long_action too_long;

    size_t tokens; /* SIZE_MAX for no limit */
    stop_list stops;
    bool ignore_eot;

    tn_sampling sampling;
    uint64_t seed;
    size_t beam; /* 0 for no search */
    double length_penalty;

    bool echo, ids, logprobs, stream, stats;
    tn_device_request device;

    /* For translate.c, whose defaults differ. */
    struct {
        bool prompt, tokens, randomness;
    } given;
    bool translates;
    uint32_t mark;
} sample_settings;

tn_status read_settings(int argc, char **argv, sample_settings *settings) TN_CHECKED;

#endif
