/* Conversations as ChatML. A turn is
 *
 *     <|im_start|> ROLE \n CONTENT <|im_end|> \n
 *
 * Only the two markers are special tokens, whatever the content spells. In an assistant's turn the
 * content and the end marker are targets; everything else is given. */
#ifndef TEXT_CHAT_H
#define TEXT_CHAT_H

#include "text/encoder.h"
#include "text/parts.h"

/* The same in Jinja, for other programs. */
#define TN_CHATML_TEMPLATE                                                                         \
    "{% for message in messages %}"                                                                \
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>' + '\\n' }}"   \
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"

typedef enum tn_speaker {
    TN_SYSTEM,
    TN_USER,
    TN_ASSISTANT,
    TN_TOOL,
    TN_SPEAKERS,
} tn_speaker;

const char *tn_speaker_name(tn_speaker speaker);

typedef struct tn_chat_style {
    uint32_t turn_start, turn_end;
    /* The template's system turn for a conversation that does not begin with one; data is NULL if
     * it has none. It points into the vocabulary. */
    tn_span default_system;
} tn_chat_style;

/* Fails with TN_ERROR_UNSUPPORTED, saying why, if the vocabulary has a template that is not known
 * to be ChatML, or lacks the two markers. A vocabulary with the markers needs no template. */
tn_status tn_chat_style_of(const tn_vocab *vocab, tn_chat_style *style) TN_CHECKED;

/* Replaces a vocabulary that has no template by one that has ChatML's and stops at the end of a
 * turn, so that a model trained with it on conversations tells other programs how to talk to it.
 * The ids stay the same. */
tn_status tn_chat_adopt_template(tn_vocab **vocab) TN_CHECKED;

typedef struct tn_turn {
    tn_speaker speaker;
    tn_span content;
} tn_turn;

/* Sends a turn's parts. `last` is how the final one ends. */
tn_status tn_chat_send_turn(const tn_chat_style *style, tn_turn turn, tn_part_end last,
                            tn_part_sink sink) TN_CHECKED;

/* These append ids. The encoder should have been made with TN_SPECIALS_ARE_TEXT. */

tn_status tn_chat_encode_turn(const tn_chat_style *style, tn_encoder *encoder, tn_turn turn,
                              tn_ids *ids) TN_CHECKED;
/* What comes before a reply that a model is to write, and what comes after its content. */
tn_status tn_chat_open_reply(const tn_chat_style *style, tn_encoder *encoder,
                             tn_ids *ids) TN_CHECKED;
tn_status tn_chat_close_reply(const tn_chat_style *style, tn_encoder *encoder,
                              tn_ids *ids) TN_CHECKED;

#endif
