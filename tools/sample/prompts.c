/* Reading prompts, and submitting them to the engine. */
#include "sample/prompts.h"

#include "common/lines.h"
#include "common/tool.h"

#include <inttypes.h>

TN_OWNABLE(tn_record);

enum {
    PROMPT_LIMIT = TN_LINE_LIMIT /* bytes of text, or tokens of a stream */
};

tn_status open_prompts(prompt_source *source, const sample_settings *settings)
{
    *source = (prompt_source){settings, .lengths = settings->model.lengths};
    if (settings->has_records)
        return tn_records_open(settings->records, settings->input);
    if (!settings->input)
        return TN_OK;

    TN_TRY(tn_input_open(settings->input, TN_INPUT_TEXT, &source->input));
    if (settings->stream)
        return tn_stream_reader_for_model(source->input, settings->model.lm, &source->stream);
    return tn_refuse_stream(source->input, "a token stream, not text; use --stream");
}

void prompt_source_release(prompt_source *source)
{
    tn_stream_reader_free(source->stream);
    tn_input_free(source->input);
}

bool next_prompt_would_wait(const prompt_source *source)
{
    return source->input ? tn_input_would_wait(source->input)
                         : tn_records_would_wait(source->settings->records);
}

double expected_prompts(const prompt_source *source)
{
    return source->input ? tn_input_extrapolate(source->input, (double)source->count)
                         : tn_get_number(source->settings->records, "expected");
}

static tn_status read_document(prompt_source *source, tn_buffer *ids)
{
    tn_run run = {0};
    while (!run.ends_document) {
        TN_TRY(tn_stream_read(source->stream, &run, &source->has_ended));
        if (source->has_ended)
            break;
        if (ids->size / sizeof *run.ids + run.count > PROMPT_LIMIT)
            return tn_fail(TN_ERROR_DATA, "%s: a prompt is past the limit of %d tokens",
                           tn_input_name(source->input), PROMPT_LIMIT);
        TN_TRY(tn_buffer_append(ids, run.ids, run.count * sizeof *run.ids));
    }
    return TN_OK;
}

/* The text, or a stream's ids. `space` holds them if nothing else does. */
static tn_status read_prompt(prompt_source *source, tn_buffer *space, tn_span *prompt)
{
    const sample_settings *settings = source->settings;
    if (!source->input) {
        *prompt = tn_span_of("");
    } else if (settings->lines) {
        TN_TRY(read_record_line(source->input, prompt));
        source->has_ended = !prompt->data;
    } else {
        TN_TRY(source->stream   ? read_document(source, space)
               : settings->chat ? read_as_message(source->input, space)
                                : tn_input_rest(source->input, PROMPT_LIMIT, space));
        *prompt = tn_buffer_span(space);
    }
    return TN_OK;
}

/* Puts -p before the input's text. In a message it is an instruction, which a blank line follows
 * unless it ends with white space of its own. */
static tn_status join_prompt(const sample_settings *settings, tn_span text, tn_buffer *joined)
{
    tn_span start = tn_span_of(settings->prompt ? settings->prompt : "");
    bool has_gap = settings->chat && start.size > 0 && text.size > 0 &&
                   !strchr(" \t\n", start.data[start.size - 1]);
    TN_TRY(tn_buffer_append(joined, start.data, start.size));
    TN_TRY(tn_buffer_append(joined, "\n\n", has_gap ? 2 : 0));
    return tn_buffer_append(joined, text.data, text.size);
}

static tn_status submit_text(const sample_settings *settings, tn_span text, tn_request **request)
{
    TN_SCOPED(tn_buffer) joined = {0};
    if (settings->prompt) {
        TN_TRY(join_prompt(settings, text, &joined));
        text = tn_buffer_span(&joined);
    }
    if (!settings->chat)
        return tn_engine_submit(settings->model.engine, text.data, text.size, request);
    return tn_engine_submit_chat(settings->model.engine, &(const char *){"user"}, &text.data,
                                 &text.size, 1, request);
}

static tn_status apply_too_long(prompt_source *source, tn_request *request)
{
    bool skip;
    TN_TRY(check_prompt_length(&source->lengths, request, &skip));
    if (skip)
        tn_request_cancel(request);
    return TN_OK;
}

static tn_status submit_plain(prompt_source *source, tn_span prompt, tn_request **result)
{
    const sample_settings *settings = source->settings;
    if (settings->chat && settings->lines && tn_span_is_blank(prompt))
        return TN_OK;
    TN_OWNED(tn_request) *request = NULL;
    if (source->stream)
        TN_TRY(tn_engine_submit_ids(settings->model.engine, (const void *)prompt.data,
                                    prompt.size / sizeof(uint32_t), &request));
    else
        TN_TRY(submit_text(settings, prompt, &request));
    TN_TRY(apply_too_long(source, request));
    *result = TN_TAKE(request);
    return TN_OK;
}

static tn_status next_plain(prompt_source *source, submission *next)
{
    TN_SCOPED(tn_buffer) space = {0};
    tn_span prompt;
    TN_TRY(read_prompt(source, &space, &prompt));
    next->has_prompt = !source->has_ended;
    if (!next->has_prompt)
        return TN_OK;

    TN_TRY(set_index(&source->settings->model, source->count++));
    source->has_ended = !has_many_prompts(source->settings);
    if (source->has_ended)
        TN_TRY_AT(submit_plain(source, prompt, &next->request), "the prompt");
    else
        TN_TRY_AT(submit_plain(source, prompt, &next->request), "%s:%s%" PRIu64,
                  tn_input_name(source->input), source->stream ? " document " : "", source->count);
    return TN_OK;
}

/* A reply at the end of a conversation is a reference, which the model must not see. */
static tn_status submit_record(prompt_source *source, tn_record *record, tn_request **request)
{
    const sample_settings *settings = source->settings;
    const char *const *roles, *const *texts;
    const size_t *sizes;
    size_t count;
    TN_TRY(tn_record_messages(record, &roles, &texts, &sizes, &count));
    if (count == 0) {
        tn_span text;
        TN_TRY(tn_record_text(record, NULL, &text.data, &text.size));
        return submit_text(settings, text, request);
    }
    if (settings->prompt)
        return usage_error("-p does not go with a conversation; use --chat --system");
    size_t asked = count;
    while (asked > 0 && strcmp(roles[asked - 1], "assistant") == 0)
        asked--;
    if (asked == 0 || (asked == 1 && strcmp(roles[0], "system") == 0))
        return tn_fail(TN_ERROR_DATA, "the conversation has no message to answer");
    TN_TRY(tn_engine_submit_chat(settings->model.engine, roles, texts, sizes, asked, request));
    source->conversations++;
    source->answered_anew += asked < count;
    return TN_OK;
}

static tn_status next_record(prompt_source *source, submission *next)
{
    TN_OWNED(tn_record) *record = NULL;
    TN_OWNED(tn_request) *request = NULL;
    TN_TRY(tn_records_read(source->settings->records, &record));
    source->has_ended = !record;
    if (!record)
        return TN_OK;
    TN_TRY(set_index(&source->settings->model, source->count++));
    tn_status status = submit_record(source, record, &request);
    if (status == TN_OK)
        status = apply_too_long(source, request);
    if (status != TN_OK)
        return tn_record_reject(record, status);
    *next = (submission){true, TN_TAKE(request), TN_TAKE(record)};
    return TN_OK;
}

tn_status submit_prompt(prompt_source *source, submission *next)
{
    *next = (submission){0};
    return source->settings->has_records ? next_record(source, next) : next_plain(source, next);
}
