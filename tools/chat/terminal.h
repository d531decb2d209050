/* Reading messages from a person, with line editing, and noticing Ctrl-C. */
#ifndef CHAT_TERMINAL_H
#define CHAT_TERMINAL_H

#include "base/bytes.h"

#include <histedit.h>

/* Starts as {0}. There is one at most. */
typedef struct terminal {
    EditLine *editor;
    History *past_lines;
} terminal;

/* Standard input must be a terminal. From now on Ctrl-C is only noted. */
tn_status open_terminal(terminal *keyboard) TN_CHECKED;
void terminal_release(terminal *keyboard);

/* Replaces the buffer's text with the next message, which is empty if Ctrl-C abandoned it. A line
 * that ends in a backslash goes on, and so do those of a pasted block. */
tn_status read_message(terminal *keyboard, tn_buffer *message, bool *has_ended) TN_CHECKED;

/* Whether the last message did. If so it is text, whatever its first character. */
bool starts_with_pasted_lines(void);

/* Whether Ctrl-C has been typed since the last message was read. */
bool was_interrupted(void);

#endif
