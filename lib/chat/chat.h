/* Chat templates: conversations as tokens. A turn has one of three formats:
 *
 *     chatml        <|im_start|> role \n CONTENT <|im_end|> \n
 *     transcript    Role: CONTENT \n        with the stop token before a reply's newline
 *     none          CONTENT \n              without the newline after a user's turn
 *
 * A transcript is for vocabularies that lack ChatML's markers; the last is for a base model, which
 * continues what the user began. Content is never a special token, whatever it spells. In an
 * assistant's turn the content and the token that ends it are targets; all else is given. */
#ifndef CHAT_CHAT_H
#define CHAT_CHAT_H

#include "tokenizer/chunks.h"
#include "tokenizer/encoder.h"

/* The same in Jinja, for other programs. */
#define TN_CHATML_TEMPLATE                                                                         \
    "{% for message in messages %}"                                                                \
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>' + '\\n' }}"   \
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"

#define TN_TRANSCRIPT_TEMPLATE                                                                     \
    "{% for message in messages %}{{ message['role'] | capitalize + ': ' + message['content'] }}"  \
    "{% if message['role'] == 'assistant' %}{{ eos_token }}{% endif %}{{ '\\n' }}"                 \
    "{% endfor %}{% if add_generation_prompt %}{{ 'Assistant:' }}{% endif %}"

typedef enum tn_chat_format {
    TN_CHAT_AUTO, /* the template's; with no template, ChatML if the vocabulary has its markers */
    TN_CHAT_CHATML,
    TN_CHAT_TRANSCRIPT,
    TN_CHAT_NONE,
} tn_chat_format;

extern const char *const tn_chat_format_names[];

typedef enum tn_speaker {
    TN_SYSTEM,
    TN_USER,
    TN_ASSISTANT,
    TN_TOOL,
    TN_SPEAKERS,
} tn_speaker;

static inline const char *tn_speaker_name(tn_speaker speaker)
{
    static const char *const names[TN_SPEAKERS] = {"system", "user", "assistant", "tool"};
    return names[speaker];
}

/* A NUL must follow the role. */
tn_status tn_speaker_named(tn_span role, tn_speaker *speaker) TN_CHECKED;

typedef struct tn_chat_style {
    tn_chat_format format;         /* never TN_CHAT_AUTO */
    uint32_t turn_start, turn_end; /* or TN_NO_TOKEN, where the format has none */
    uint32_t text_start;           /* likewise: what goes before the whole conversation */
    /* The template's system turn for a conversation that does not begin with one; data is NULL if
     * it has none. It points into the vocabulary. */
    tn_span default_system;
} tn_chat_style;

/* Fails with TN_ERROR_UNSUPPORTED, saying why, if the vocabulary lacks the format's tokens, or if
 * the format is left to a template that is not known to be ChatML or a transcript. */
tn_status tn_chat_style_of(const tn_vocab *vocab, tn_chat_format format,
                           tn_chat_style *style) TN_CHECKED;

/* Copies a vocabulary that has no template, giving it its format's and a stop at the end of
 * a turn, so that a model trained with it on conversations tells other programs how to talk to it.
 * The ids stay the same. If it has a template, *adopted is left alone. */
tn_status tn_chat_adopt_template(const tn_vocab *vocab, tn_vocab **adopted) TN_CHECKED;

typedef struct tn_turn {
    tn_speaker speaker;
    tn_span content;
    bool is_given; /* even a reply is then no target */
} tn_turn;

/* Sends a turn's chunks. `last` is how the final one ends. */
tn_status tn_chat_send_turn(const tn_chat_style *style, tn_turn turn, tn_chunk_end last,
                            tn_chunk_sink sink) TN_CHECKED;

/* These append ids. The encoder should have been made with TN_SPECIALS_ARE_TEXT. */

/* What comes before the first message: the system's turn, or the template's own if `system` has no
 * data. It may be nothing. */
tn_status tn_chat_encode_head(const tn_chat_style *style, tn_encoder *encoder, tn_span system,
                              tn_ids *ids) TN_CHECKED;
tn_status tn_chat_encode_turn(const tn_chat_style *style, tn_encoder *encoder, tn_turn turn,
                              tn_ids *ids) TN_CHECKED;
/* What comes before a reply that a model is to write. */
tn_status tn_chat_open_reply(const tn_chat_style *style, tn_encoder *encoder,
                             tn_ids *ids) TN_CHECKED;

/* The content in the first token of a reply. In a transcript, the space after the colon is not. */
tn_span tn_chat_first_piece(const tn_chat_style *style, tn_span piece);

#endif
