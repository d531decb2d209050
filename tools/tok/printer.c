/* Writing documents as text. A lone document is written exactly, so what ends one is held back
 * until it is known whether another follows. */
#include "tok/printer.h"

#include "base/size.h"
#include "common/tool.h"

enum {
    PRINT_SIZE = 64 << 10,
};

static tn_status put(text_printer *printer, const char *text)
{
    return tn_buffer_append(&printer->text, text, strlen(text));
}

static tn_status put_escaped(text_printer *printer, tn_span text)
{
    size_t start = 0;
    for (size_t at = 0; at < text.size; at++) {
        char byte = text.data[at];
        if (byte != '\n' && byte != '\t' && byte != '\\')
            continue;
        TN_TRY(tn_buffer_append(&printer->text, text.data + start, at - start));
        TN_TRY(put(printer, byte == '\n' ? "\\n" : byte == '\t' ? "\\t" : "\\\\"));
        start = at + 1;
    }
    return tn_buffer_append(&printer->text, text.data + start, text.size - start);
}

static tn_status print_text(text_printer *printer, bool is_last)
{
    tn_span text = tn_buffer_span(&printer->text);
    printer->text.size = 0;
    if (!printer->on_terminal)
        return print_bytes(text);
    TN_SCOPED(tn_buffer) shown = {0};
    TN_TRY(append_escaped_piece(&printer->screen, &shown, text, ESCAPE_UNPRINTABLE, is_last));
    return print_bytes(tn_buffer_span(&shown));
}

static tn_status end_last_document(text_printer *printer, bool another_follows)
{
    if (printer->documents == 0 || printer->is_one_per_line)
        return TN_OK;
    if (printer->last_byte != '\n' &&
        (another_follows || printer->documents > 1 || printer->separator))
        TN_TRY(put(printer, "\n"));
    if (printer->separator)
        return tn_buffer_print(&printer->text, "%s\n", printer->separator);
    return put(printer, printer->wants_gap && another_follows ? "\n" : "");
}

static tn_status begin_target(text_printer *printer)
{
    bool wants_tab = printer->is_pairs && !printer->in_target;
    printer->in_target = true;
    printer->in_text = printer->in_text && !wants_tab;
    return wants_tab ? put(printer, "\t") : TN_OK;
}

tn_status text_printer_write(text_printer *printer, const uint32_t *ids, size_t count,
                             unsigned flags)
{
    if (!printer->in_document) {
        TN_TRY(end_last_document(printer, true));
        printer->documents++;
        printer->in_target = printer->in_text = false;
        printer->last_byte = 0;
    }
    if (!(flags & TN_RUN_GIVEN) && count > 0)
        TN_TRY(begin_target(printer));
    for (size_t i = 0; i < count; i++) {
        /* Decoding a text's first token drops the space that SentencePiece put before it. */
        tn_span text;
        if (printer->in_text)
            text.data = tn_tokenizer_piece(printer->tokenizer, ids[i], &text.size);
        else
            TN_TRY(tn_tokenizer_decode(printer->tokenizer, ids + i, 1, &text.data, &text.size));
        printer->in_text = true;
        TN_TRY(printer->is_one_per_line ? put_escaped(printer, text)
                                        : tn_buffer_append(&printer->text, text.data, text.size));
        if (text.size > 0)
            printer->last_byte = text.data[text.size - 1];
        if (printer->text.size >= PRINT_SIZE)
            TN_TRY(print_text(printer, false));
    }
    printer->in_document = !(flags & TN_RUN_ENDS_DOCUMENT);
    if (!printer->in_document && printer->is_one_per_line) {
        TN_TRY(begin_target(printer));
        TN_TRY(put(printer, "\n"));
    }
    return print_text(printer, false);
}

tn_status text_printer_finish(text_printer *printer)
{
    TN_TRY(end_last_document(printer, false));
    return print_text(printer, true);
}

void text_printer_release(text_printer *printer)
{
    tn_buffer_release(&printer->text);
}
