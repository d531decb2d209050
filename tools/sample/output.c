/* sample's output. It bypasses stdio, whose buffer would cut characters in two. */
#include "sample/output.h"

#include "base/file.h"

#include <sys/stat.h>
#include <unistd.h>

static output_form form_of(const sample_settings *settings)
{
    if (settings->has_records)
        return FORM_RECORD;
    if (settings->stream)
        return FORM_STREAM;
    if (settings->logprobs && !settings->lines)
        return FORM_TOKEN_ROWS;
    if (settings->ids)
        return FORM_IDS;
    return settings->has_schema ? FORM_JSON : FORM_TEXT;
}

/* These depend on how the answer ends, so none of it is escaped or written before that. */
static bool is_held_to_end(const printer *out)
{
    return out->form == FORM_JSON || out->form == FORM_RECORD;
}

tn_status open_printer(printer *out, const sample_settings *settings)
{
    *out = (printer){settings, form_of(settings), .on_terminal = isatty(STDOUT_FILENO)};
    struct stat about;
    out->to_file = fstat(STDOUT_FILENO, &about) == 0 && S_ISREG(about.st_mode);
    out->escapes = (settings->lines && out->form != FORM_JSON ? ESCAPE_SEPARATORS : 0) |
                   (out->on_terminal ? ESCAPE_UNPRINTABLE : 0);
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

static tn_status add_row(const printer *out, answer *reply, uint32_t id, double logprob)
{
    tn_span piece;
    piece.data = tn_tokenizer_piece(tn_lm_tokenizer(out->settings->model.lm), id, &piece.size);
    TN_TRY(tn_buffer_print(&reply->bytes, "%u\t%.6f\t", id, logprob));
    TN_TRY(append_escaped(&reply->bytes, piece, ESCAPE_SEPARATORS | ESCAPE_UNPRINTABLE));
    return tn_buffer_append(&reply->bytes, "\n", 1);
}

tn_status add_to_answer(const printer *out, answer *reply, const new_output *news)
{
    if (out->form == FORM_STREAM)
        return tn_buffer_append(&reply->bytes, news->ids, news->count * sizeof *news->ids);
    if (is_held_to_end(out))
        TN_TRY(tn_buffer_append(&reply->bytes, news->text.data, news->text.size));
    for (size_t i = 0; i < news->count && out->form != FORM_RECORD; i++) {
        const char *space = reply->has_ids ? " " : "";
        reply->has_ids = true;
        if (out->form == FORM_TOKEN_ROWS)
            TN_TRY(add_row(out, reply, news->ids[i], news->logprobs[i]));
        else if (out->settings->logprobs)
            TN_TRY(tn_buffer_print(&reply->logprobs, "%s%.6f", space, news->logprobs[i]));
        if (out->form == FORM_IDS)
            TN_TRY(tn_buffer_print(&reply->bytes, "%s%u", space, news->ids[i]));
    }
    if (out->form != FORM_TEXT)
        return TN_OK;
    return append_escaped_piece(&reply->screen, &reply->bytes, news->text, out->escapes, false);
}

/* In OpenAI's words. A prompt that --too-long skipped is an error too. */
static const char *finish_reason(tn_request *request)
{
    const char *reason = tn_get(request, "finish-reason");
    if (strcmp(reason, "end") == 0 || strcmp(reason, "stop") == 0)
        return "stop";
    return strcmp(reason, "length") == 0 ? "length" : "error";
}

/* The text, if there is one. What a constraint has not accepted whole is none. */
static tn_span result_of(const printer *out, const answer *reply, tn_request *request)
{
    bool has_result = out->settings->has_constraint ? tn_get_number(request, "complete") == 1
                                                    : strcmp(finish_reason(request), "error") != 0;
    return has_result ? tn_buffer_span(&reply->bytes) : (tn_span){0};
}

static tn_span json_or_null(tn_span json)
{
    return json.data ? json : tn_span_of("null");
}

static tn_status add_fields(const printer *out, const answer *reply, tn_request *request)
{
    const char *reason = finish_reason(request);
    tn_span result = result_of(out, reply, request), json = json_or_null(result);
    if (result.data && !out->settings->has_schema)
        TN_TRY(tn_record_add_text(reply->record, "output", result.data, result.size));
    else
        TN_TRY(tn_record_add_json(reply->record, "output", json.data, json.size));
    TN_TRY(tn_record_add_text(reply->record, "finish_reason", reason, strlen(reason)));
    if (!out->settings->logprobs)
        return TN_OK;
    double logprob = tn_get_number(request, "logprob");
    TN_SCOPED(tn_buffer) number = {0};
    TN_TRY(result.data && isfinite(logprob) ? tn_buffer_print(&number, "%.6f", logprob)
                                            : tn_buffer_print(&number, "null"));
    return tn_record_add_json(reply->record, "logprob", number.data, number.size);
}

/* Replaces the answer's text with its JSON: the record, or a schema's result alone. */
static tn_status end_held_answer(const printer *out, answer *reply, tn_request *request)
{
    tn_span json;
    if (reply->record) {
        TN_TRY(add_fields(out, reply, request));
        json.data = tn_record_json(reply->record, &json.size);
    } else {
        json = json_or_null(result_of(out, reply, request));
    }
    TN_SCOPED(tn_buffer) text = reply->bytes;
    (void)text; /* `json` may lie in it, so it lasts until the end of this scope */
    reply->bytes = (tn_buffer){0};
    TN_TRY(out->escapes ? append_escaped(&reply->bytes, json, out->escapes)
                        : tn_buffer_append(&reply->bytes, json.data, json.size));
    tn_record_free(TN_TAKE(reply->record));
    return TN_OK;
}

tn_status end_answer(const printer *out, answer *reply, tn_request *request)
{
    const sample_settings *settings = out->settings;
    reply->has_ended = true;
    if (is_held_to_end(out) && request)
        TN_TRY(end_held_answer(out, reply, request));
    if (out->form == FORM_TEXT)
        TN_TRY(append_escaped_piece(&reply->screen, &reply->bytes, tn_span_of(""), out->escapes,
                                    true));
    if (settings->lines && settings->logprobs)
        TN_TRY(tn_buffer_print(&reply->bytes, "\t%s", tn_buffer_span(&reply->logprobs).data));
    if (settings->lines || out->form == FORM_IDS || is_held_to_end(out))
        TN_TRY(tn_buffer_append(&reply->bytes, "\n", 1));
    return TN_OK;
}

size_t answer_bytes(const answer *reply)
{
    size_t record_size;
    tn_record_json(reply->record, &record_size);
    return reply->bytes.size + reply->logprobs.size + record_size;
}

void answer_release(answer *reply)
{
    tn_record_free(reply->record);
    tn_buffer_release(&reply->bytes);
    tn_buffer_release(&reply->logprobs);
}

tn_status write_answer(printer *out, answer *reply)
{
    if (is_held_to_end(out) && !reply->has_ended)
        return TN_OK;
    tn_span bytes = {reply->bytes.data, reply->bytes.size};
    reply->bytes.size = 0;
    if (out->form == FORM_STREAM) {
        tn_run run = {(const void *)bytes.data, bytes.size / sizeof *run.ids, TN_ROLE_TARGET,
                      reply->has_ended};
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
