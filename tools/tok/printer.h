/* Writing documents of tokens as text. */
#ifndef TOK_PRINTER_H
#define TOK_PRINTER_H

#include "common/escape.h"
#include "tok/tok.h"

/* Set the first group of members; the rest start as zero. */
typedef struct text_printer {
    tn_tokenizer *tokenizer;
    const char *separator; /* or NULL */
    bool is_one_per_line, wants_gap, is_pairs, on_terminal;

    uint64_t documents; /* begun */
    bool in_document, in_target, in_text;
    char last_byte; /* of the latest document; 0 if it is empty */
    tn_buffer text;
    escaper screen;
} text_printer;

/* Takes a run, as a tn_token_writer does. */
tn_status text_printer_write(text_printer *printer, const uint32_t *ids, size_t count,
                             unsigned flags) TN_CHECKED;
tn_status text_printer_finish(text_printer *printer) TN_CHECKED;
void text_printer_release(text_printer *printer);

#endif
