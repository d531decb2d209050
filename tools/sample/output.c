/* sample's output. It bypasses stdio, whose buffer would cut characters in two. */
#include "sample/output.h"

#include "base/file.h"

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

tn_status open_printer(printer *out, const sample_settings *settings)
{
    *out = (printer){settings, form_of(settings), .on_terminal = isatty(STDOUT_FILENO)};
    struct stat about;
    out->to_file = fstat(STDOUT_FILENO, &about) == 0 && S_ISREG(about.st_mode);
    out->escapes =
        (settings->lines ? ESCAPE_SEPARATORS : 0) | (out->on_terminal ? ESCAPE_UNPRINTABLE : 0);
    if (out->form != FORM_STREAM)
        return TN_OK;
    return tn_stream_writer_for_model(STDOUT_FILENO, "stdout", settings->model.lm, &out->stream);
}

void printer_release(printer *out)
{
    /* The shell's prompt, or a message, starts on a line of its own. */
    if (out->on_terminal && out->is_mid_line)
        out->is_mid_line = write(STDOUT_FILENO, "\n", 1) != 1;
    tn_stream_writer_free(TN_TAKE(out->stream));
}

static tn_status add_row(const printer *out, output_record *record, uint32_t id, double logprob)
{
    tn_span piece;
    piece.data = tn_tokenizer_piece(tn_lm_tokenizer(out->settings->model.lm), id, &piece.size);
    TN_TRY(tn_buffer_print(&record->bytes, "%u\t%.6f\t", id, logprob));
    TN_TRY(append_escaped(&record->bytes, piece, ESCAPE_SEPARATORS | ESCAPE_UNPRINTABLE));
    return tn_buffer_append(&record->bytes, "\n", 1);
}

tn_status add_to_record(const printer *out, output_record *record, const new_output *news)
{
    if (out->form == FORM_STREAM)
        return tn_buffer_append(&record->bytes, news->ids, news->count * sizeof *news->ids);
    for (size_t i = 0; i < news->count; i++) {
        const char *space = record->has_ids ? " " : "";
        record->has_ids = true;
        if (out->form == FORM_TOKEN_ROWS)
            TN_TRY(add_row(out, record, news->ids[i], news->logprobs[i]));
        else if (out->settings->logprobs)
            TN_TRY(tn_buffer_print(&record->logprobs, "%s%.6f", space, news->logprobs[i]));
        if (out->form == FORM_IDS)
            TN_TRY(tn_buffer_print(&record->bytes, "%s%u", space, news->ids[i]));
    }
    if (out->form != FORM_TEXT)
        return TN_OK;
    return append_escaped_piece(&record->screen, &record->bytes, news->text, out->escapes, false);
}

tn_status end_record(const printer *out, output_record *record)
{
    const sample_settings *settings = out->settings;
    record->has_ended = true;
    if (out->form == FORM_TEXT)
        TN_TRY(append_escaped_piece(&record->screen, &record->bytes, tn_span_of(""), out->escapes,
                                    true));
    if (settings->lines && settings->logprobs)
        TN_TRY(tn_buffer_print(&record->bytes, "\t%s", tn_buffer_span(&record->logprobs).data));
    if (settings->lines || out->form == FORM_IDS)
        TN_TRY(tn_buffer_append(&record->bytes, "\n", 1));
    return TN_OK;
}

size_t record_bytes(const output_record *record)
{
    return record->bytes.size + record->logprobs.size;
}

void record_release(output_record *record)
{
    tn_buffer_release(&record->bytes);
    tn_buffer_release(&record->logprobs);
}

tn_status write_record(printer *out, output_record *record)
{
    tn_span bytes = {record->bytes.data, record->bytes.size};
    record->bytes.size = 0;
    if (out->form == FORM_STREAM) {
        tn_run run = {(const void *)bytes.data, bytes.size / sizeof *run.ids, TN_ROLE_TARGET,
                      record->has_ended};
        TN_TRY(tn_stream_write(out->stream, &run));
        return tn_stream_flush(out->stream);
    }
    if (bytes.size == 0)
        return TN_OK;
    out->is_mid_line = bytes.data[bytes.size - 1] != '\n';
    return tn_write_fully(STDOUT_FILENO, "stdout", bytes.data, bytes.size);
}

tn_status finish_output(printer *out)
{
    return out->stream ? tn_stream_finish(out->stream) : TN_OK;
}
