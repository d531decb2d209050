/* A template's output, with marks that say where each byte came from. */
#ifndef CHAT_RENDERING_H
#define CHAT_RENDERING_H

#include "chat/template.h"
#include "jinja/jinja.h"

enum {
    FROM_REPLY = JINJA_FIRST_FREE_MARK, /* data of an assistant's message */
    FROM_CALLS = FROM_REPLY << 1,       /* data of its tool calls */
    FROM_LAST = FROM_REPLY << 2,        /* data of the last message */
    IN_REPLY = FROM_REPLY << 3,         /* output by a loop at a reply that is to be learned */
    IN_PROMPT = FROM_REPLY << 4,        /* output by a loop at any other message */
    TARGET = JINJA_GENERATED,
};

typedef struct special_token {
    size_t start, end;
    uint32_t id;
} special_token;

/* Starts as {template}. */
struct tn_rendering {
    const tn_chat_template *template;
    jinja_run run;
    jinja_text text;
    special_token *specials; /* in order */
    size_t special_count, special_capacity;
};

void tn_rendering_release(tn_rendering *rendering);

/* Makes the text. */
tn_status rendering_run(tn_rendering *rendering, tn_chat chat, bool opens_reply) TN_CHECKED;

tn_status rendering_find_specials(tn_rendering *rendering) TN_CHECKED;

/* Leaves TARGET on the targets alone. It needs the special tokens. */
void rendering_mark_targets(tn_rendering *rendering);

/* The offset of the first byte from `start` to `end` that has one of the marks, or `end`. */
static inline size_t first_marked(jinja_text text, size_t start, size_t end, uint8_t marks)
{
    while (start < end && !(text.marks[start] & marks))
        start++;
    return start;
}

#endif
