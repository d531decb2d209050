/* What chat's command line asks for. */
#ifndef CHAT_SETTINGS_H
#define CHAT_SETTINGS_H

#include "common/length.h"
#include "common/template.h"
#include "common/too_long.h"
#include "generate/sampler.h"

typedef struct chat_settings {
    const char *checkpoint;
    template_request template;
    size_t context;
    too_long_action too_long;
    bool stats;

    size_t tokens; /* SIZE_MAX for no limit */
    stop_list stops;
    tn_sampling sampling;
    uint64_t seed;
    size_t beam; /* 0 for no search */
    double length_penalty;
    tn_device_request device;
} chat_settings;

tn_status read_settings(int argc, char **argv, chat_settings *settings) TN_CHECKED;

#endif
