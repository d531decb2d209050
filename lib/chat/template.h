/* Chat templates, which turn conversations into tokens; see lmpipe-templates(7).
 *
 * template.c parses one and learns its habits, render.c runs it, targets.c finds the assistant's
 * text in its output, and tokens.c the special tokens, which only its own text can spell. */
#ifndef CHAT_TEMPLATE_H
#define CHAT_TEMPLATE_H

#include "chat/turn.h"
#include "tokenizer/chunks.h"
#include "tokenizer/encoder.h"

#define TN_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

typedef enum tn_chat_format {
    TN_CHAT_AUTO, /* the vocabulary's template; without one, ChatML if it has the markers */
    TN_CHAT_CHATML,
    TN_CHAT_TRANSCRIPT, /* for vocabularies that lack ChatML's markers */
    TN_CHAT_NONE,       /* for a base model, which continues what the user began */
    TN_CHAT_JINJA,      /* any other template */
} tn_chat_format;

extern const char *const tn_chat_format_names[];

/* A handle's settings `template` and `template-var`. Starts as {0}. */
typedef struct tn_chat_choice {
    tn_chat_format format;
    tn_buffer path, source; /* of TN_CHAT_JINJA */
    size_t variable_count;  /* setting this to 0 forgets them */
    tn_json *variables;
} tn_chat_choice;

void tn_chat_choice_release(tn_chat_choice *choice);

/* Takes a format's name, or the path of a file, which is read now. */
tn_status tn_chat_choose(tn_chat_choice *choice, const char *name) TN_CHECKED;

/* Takes NAME=VALUE, where the value is JSON or else text. */
tn_status tn_chat_set_variable(tn_chat_choice *choice, const char *assignment) TN_CHECKED;

/* It is not changed once made. The vocabulary must outlive its use. */
typedef struct tn_chat_template {
    size_t owners;
    const tn_vocab *vocab;
    tn_buffer source, name; /* the name is for messages */
    struct jinja_template *program;
    tn_json *variables;

    /* Its habits, seen in what it makes of a trial conversation. */
    tn_chat_format format; /* the built-in one that makes the same, or TN_CHAT_JINJA */
    bool has_habits;       /* false if it took no trial conversation */
    tn_buffer trial;       /* that text */
    tn_buffer opening;     /* the generation prompt */
    tn_buffer user_header; /* what comes before a user's text in the turn */
    bool spaces_reply;     /* it puts a space between the generation prompt and a reply */
    uint32_t turn_end;     /* the token that ends a reply, or TN_NO_TOKEN */
} tn_chat_template;

/* Fails with TN_ERROR_UNSUPPORTED if the vocabulary lacks a built-in format's tokens, or if its own
 * template cannot be parsed. */
tn_status tn_chat_template_create(const tn_vocab *vocab, const tn_chat_choice *choice,
                                  tn_chat_template **result) TN_CHECKED;
void tn_chat_template_free(tn_chat_template *template);
TN_OWNABLE(tn_chat_template);

/* Adds an owner, who must free it too. */
static inline tn_chat_template *tn_chat_template_share(tn_chat_template *template)
{
    template->owners++;
    return template;
}

/* Whether the word is in its source, as it would be if it read a key of that name. */
bool tn_chat_template_mentions(const tn_chat_template *template, const char *word);

/* Copies its vocabulary, giving that the template and a stop at the end of a turn, so that a model
 * trained on the conversations tells other programs how to talk to it. The ids stay the same.
 * If the template is the vocabulary's own, *adopted is left alone. */
tn_status tn_chat_adopt_template(const tn_chat_template *template, tn_vocab **adopted) TN_CHECKED;

typedef struct tn_chat {
    const tn_turn *turns;
    size_t count;
    const tn_json *tools; /* a list of JSON schemas, or NULL */
} tn_chat;

typedef struct tn_rendering tn_rendering;

/* Renders a conversation to learn from, and finds its targets. A failure is the conversation's. */
tn_status tn_chat_render_example(const tn_chat_template *template, tn_chat chat,
                                 tn_rendering **rendering) TN_CHECKED;
void tn_rendering_free(tn_rendering *rendering);
TN_OWNABLE(tn_rendering);

/* Sends it as one document. */
tn_status tn_rendering_send(const tn_rendering *rendering, tn_chunk_sink sink) TN_CHECKED;

/* These append ids. The encoder should have been made with TN_SPECIALS_ARE_TEXT. */

/* A conversation, and the generation prompt. */
tn_status tn_chat_encode_prompt(const tn_chat_template *template, tn_encoder *encoder, tn_chat chat,
                                tn_ids *ids) TN_CHECKED;

/* What comes before the user's first turn: the system prompt, or the template's own if `system` has
 * no data. It may be nothing. */
tn_status tn_chat_encode_head(const tn_chat_template *template, tn_encoder *encoder, tn_span system,
                              tn_ids *ids) TN_CHECKED;

#endif
