/* Writing documents of tokens as text. */
#ifndef TOK_PRINTER_H
#define TOK_PRINTER_H

#include "data/stream.h"
#include "tok/tok.h"

/* Set the first three members; the rest start as zero. */
typedef struct text_printer {
    const settings *chosen;
    const tn_vocab *vocab;
    tn_content content;

    uint64_t documents; /* begun */
    bool in_document, in_target;
    char last_byte; /* of the latest document; 0 if it is empty */
    tn_buffer text;
} text_printer;

tn_status text_printer_write(text_printer *printer, const tn_run *run) TN_CHECKED;
tn_status text_printer_finish(text_printer *printer) TN_CHECKED;
void text_printer_release(text_printer *printer);

#endif
