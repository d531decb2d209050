/* Reading prompts, and submitting them to the engine. */
#include "sample/prompts.h"

#include "common/lines.h"
#include "common/tool.h"

#include <inttypes.h>

enum {
    PROMPT_LIMIT = TN_LINE_LIMIT /* bytes of text, or tokens of a stream */
};

tn_status open_prompts(prompt_source *source, const sample_settings *settings)
{
    *source = (prompt_source){settings, .lengths = settings->model.lengths};
    if (settings->prompt)
        return TN_OK;

    TN_TRY(tn_input_open("-", TN_INPUT_TEXT, &source->input));
    if (settings->stream)
        return tn_stream_reader_for_model(source->input, settings->model.lm, &source->stream);
    return tn_refuse_stream(source->input, "a token stream, not text; use --stream");
}

void prompt_source_release(prompt_source *source)
{
    tn_stream_reader_free(source->stream);
    tn_input_free(source->input);
}

static tn_status read_document(prompt_source *source, tn_buffer *ids)
{
    tn_run run = {0};
    while (!run.ends_document) {
        TN_TRY(tn_stream_read(source->stream, &run, &source->has_ended));
        if (source->has_ended)
            break;
        if (ids->size / sizeof *run.ids + run.count > PROMPT_LIMIT)
            return tn_fail(TN_ERROR_DATA, "stdin: a prompt is past the limit of %d tokens",
                           PROMPT_LIMIT);
        TN_TRY(tn_buffer_append(ids, run.ids, run.count * sizeof *run.ids));
    }
    return TN_OK;
}

/* A message is its lines, whatever ends them, with newlines between. */
static tn_status read_message(tn_input *input, tn_buffer *message)
{
    for (;;) {
        tn_span line;
        TN_TRY(tn_input_line(input, &line));
        if (!line.data)
            return TN_OK;
        if (tn_input_offset(input) > PROMPT_LIMIT)
            return tn_fail(TN_ERROR_DATA, "stdin: larger than the limit of %d bytes", PROMPT_LIMIT);
        TN_TRY(tn_buffer_append(message, "\n", tn_input_line_number(input) > 1));
        TN_TRY(tn_buffer_append(message, line.data, line.size));
    }
}

/* The text, or a stream's ids. `space` holds them if nothing else does. */
static tn_status read_prompt(prompt_source *source, tn_buffer *space, tn_span *prompt)
{
    const sample_settings *settings = source->settings;
    if (settings->prompt) {
        *prompt = tn_span_of(settings->prompt);
    } else if (settings->lines) {
        TN_TRY(read_record_line(source->input, prompt));
        source->has_ended = !prompt->data;
    } else {
        TN_TRY(source->stream   ? read_document(source, space)
               : settings->chat ? read_message(source->input, space)
                                : tn_input_rest(source->input, PROMPT_LIMIT, space));
        *prompt = (tn_span){space->data, space->size};
    }
    return TN_OK;
}

static tn_status submit(prompt_source *source, tn_span prompt, tn_request **result)
{
    const sample_settings *settings = source->settings;
    tn_engine *engine = settings->model.engine;
    if (settings->chat && settings->lines && tn_span_is_blank(prompt))
        return TN_OK;
    TN_OWNED(tn_request) *request = NULL;
    const char *role = "user", *text = prompt.data ? prompt.data : "";
    if (source->stream)
        TN_TRY(tn_engine_submit_ids(engine, (const void *)prompt.data,
                                    prompt.size / sizeof(uint32_t), &request));
    else if (settings->chat)
        TN_TRY(tn_engine_submit_chat(engine, &role, &text, &prompt.size, 1, &request));
    else
        TN_TRY(tn_engine_submit(engine, text, prompt.size, &request));
    bool skip;
    TN_TRY(check_prompt_length(&source->lengths, request, &skip));
    if (skip)
        tn_request_cancel(request);
    *result = TN_TAKE(request);
    return TN_OK;
}

tn_status submit_prompt(prompt_source *source, tn_request **request, bool *has_prompt)
{
    TN_SCOPED(tn_buffer) space = {0};
    tn_span prompt;
    *request = NULL;
    TN_TRY(read_prompt(source, &space, &prompt));
    *has_prompt = !source->has_ended;
    if (!*has_prompt)
        return TN_OK;

    TN_TRY(set_index(&source->settings->model, source->count++));
    source->has_ended = !has_many_prompts(source->settings);
    if (source->has_ended)
        TN_TRY_AT(submit(source, prompt, request), "the prompt");
    else
        TN_TRY_AT(submit(source, prompt, request), "stdin:%s%" PRIu64,
                  source->stream ? " document " : "", source->count);
    return TN_OK;
}
