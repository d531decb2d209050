/* The options that say how a conversation is put to a model. */
#ifndef COMMON_TEMPLATE_H
#define COMMON_TEMPLATE_H

#include "chat/chat.h"
#include "common/model.h"
#include "common/options.h"

typedef struct template_request {
    const char *system; /* or NULL */
    tn_chat_format format;
} template_request;

/* `request` is a template_request in the settings. */
/* clang-format off */
#define TEMPLATE_OPTIONS(type, request) \
    {TN_TEXT_FIELD("system", type, request.system), .value_name = "TEXT", \
     .help = "the system prompt (default: the template's)"}, \
    {TN_CHOICE_FIELD("template", type, request.format, tn_chat_format_names), \
     .value_name = "NAME", .help = "auto (the model's), chatml, transcript or none"}
/* clang-format on */

tn_span system_prompt(const template_request *request);

/* `auto` is the model's own template, and fails if it has none, or one that cannot be followed. */
tn_status choose_style(const loaded_model *loaded, tn_chat_format format,
                       tn_chat_style *style) TN_CHECKED;

#endif
