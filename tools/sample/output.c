/* sample's output. It bypasses stdio, whose buffer would cut characters in two. */
#include "sample/output.h"

#include "base/file.h"
#include "common/escape.h"

#include <sys/stat.h>
#include <unistd.h>

static output_form form_of(const sample_settings *settings)
{
    if (settings->stream)
        return FORM_STREAM;
    if (settings->logprobs && !settings->lines)
        return FORM_TOKEN_ROWS;
    return settings->ids ? FORM_IDS : FORM_TEXT;
}

tn_status open_printer(printer *out, const sample_settings *settings, const tn_vocab *vocab)
{
    *out = (printer){settings, vocab, form_of(settings), .on_terminal = isatty(STDOUT_FILENO)};
    struct stat about;
    out->to_file = fstat(STDOUT_FILENO, &about) == 0 && S_ISREG(about.st_mode);
    out->escapes =
        (settings->lines ? ESCAPE_SEPARATORS : 0) | (out->on_terminal ? ESCAPE_UNPRINTABLE : 0);
    if (out->form != FORM_STREAM)
        return TN_OK;
    return tn_stream_writer_create(STDOUT_FILENO, "stdout", vocab, TN_CONTENT_TEXT, &out->stream);
}

void printer_release(printer *out)
{
    /* The shell's prompt, or a message, starts on a line of its own. */
    if (out->on_terminal && out->is_mid_line)
        out->is_mid_line = write(STDOUT_FILENO, "\n", 1) != 1;
    tn_stream_writer_free(TN_TAKE(out->stream));
}

static tn_status add_id(const printer *out, output_record *record, uint32_t id)
{
    if (out->form == FORM_STREAM)
        return tn_ids_append(&record->ids, &id, 1);
    TN_TRY(tn_buffer_print(&record->text, "%s%u", record->has_ids ? " " : "", id));
    record->has_ids = true;
    return TN_OK;
}

static tn_status echo(const printer *out, output_record *record, const tn_ids *prompt)
{
    TN_SCOPED(tn_buffer) text = {0};
    for (size_t i = 0; i < prompt->count; i++) {
        tn_span piece = tn_vocab_piece(out->vocab, prompt->data[i]);
        TN_TRY(out->form == FORM_TEXT ? tn_buffer_append(&text, piece.data, piece.size)
                                      : add_id(out, record, prompt->data[i]));
    }
    return append_escaped(&record->text, tn_buffer_span(&text), out->escapes);
}

tn_status begin_record(const printer *out, output_record *record, const tn_ids *prompt)
{
    record->reply = (tn_reply){out->settings->stops.texts, out->settings->stops.count};
    return out->settings->echo ? echo(out, record, prompt) : TN_OK;
}

tn_status add_token(const printer *out, output_record *record, uint32_t id, double logprob)
{
    tn_span piece = tn_vocab_piece(out->vocab, id), ready;
    bool opens_reply = out->settings->chat && !out->settings->echo && !record->has_tokens;
    record->has_tokens = true;
    TN_TRY(tn_reply_add(&record->reply,
                        opens_reply ? tn_chat_first_piece(out->style, piece) : piece, &ready));
    if (out->form == FORM_TOKEN_ROWS) {
        TN_TRY(tn_buffer_print(&record->text, "%u\t%.6f\t", id, logprob));
        TN_TRY(append_escaped(&record->text, piece, ESCAPE_SEPARATORS | ESCAPE_UNPRINTABLE));
        return tn_buffer_append(&record->text, "\n", 1);
    }
    if (out->settings->logprobs)
        TN_TRY(tn_buffer_print(&record->logprobs, "%s%.6f", record->logprobs.size ? " " : "",
                               logprob));
    if (out->form == FORM_TEXT)
        return append_escaped(&record->text, ready, out->escapes);
    return add_id(out, record, id);
}

tn_status end_record(const printer *out, output_record *record)
{
    const sample_settings *settings = out->settings;
    record->has_ended = true;
    if (out->form == FORM_TEXT)
        TN_TRY(append_escaped(&record->text, tn_reply_rest(&record->reply), out->escapes));
    if (settings->lines && settings->logprobs)
        TN_TRY(tn_buffer_print(&record->text, "\t%s", tn_buffer_span(&record->logprobs).data));
    if (settings->lines || out->form == FORM_IDS)
        TN_TRY(tn_buffer_append(&record->text, "\n", 1));
    return TN_OK;
}

size_t record_bytes(const output_record *record)
{
    return record->text.size + record->ids.count * sizeof *record->ids.data + record->logprobs.size;
}

void record_release(output_record *record)
{
    tn_reply_release(&record->reply);
    tn_buffer_release(&record->text);
    tn_ids_release(&record->ids);
    tn_buffer_release(&record->logprobs);
}

tn_status write_record(printer *out, output_record *record)
{
    if (out->form == FORM_STREAM) {
        tn_run run = {record->ids.data, record->ids.count, TN_ROLE_TARGET, record->has_ended};
        record->ids.count = 0;
        TN_TRY(tn_stream_write(out->stream, &run));
        return tn_stream_flush(out->stream);
    }
    tn_span text = tn_buffer_span(&record->text);
    if (text.size == 0)
        return TN_OK;
    record->text.size = 0;
    out->is_mid_line = text.data[text.size - 1] != '\n';
    return tn_write_fully(STDOUT_FILENO, "stdout", text.data, text.size);
}

tn_status finish_output(printer *out)
{
    return out->stream ? tn_stream_finish(out->stream) : TN_OK;
}
