/* What chat's command line asks for. */
#ifndef CHAT_SETTINGS_H
#define CHAT_SETTINGS_H

#include "common/generation.h"

/* Starts as {0}. */
typedef struct chat_settings {
    generation model;
    bool has_system, stats;
    bool keeps_token_limit; /* even on a terminal */
} chat_settings;

/* Reads the command line, and opens the model that it names. */
tn_status read_settings(int argc, char **argv, chat_settings *settings) TN_CHECKED;
void chat_settings_release(chat_settings *settings);

#endif
