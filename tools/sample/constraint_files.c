/* Reading a list of choices or a JSON schema into the engine's settings. */
#include "sample/constraint_files.h"

#include "common/lines.h"
#include "sample/settings.h"

#include <inttypes.h>

static tn_status open_file(sample_settings *settings, const char *path, tn_input **input)
{
    settings->constraint_took_stdin |= strcmp(path, "-") == 0;
    return tn_input_open(path, TN_INPUT_TEXT, input);
}

static tn_status set_text(const sample_settings *settings, const char *name, tn_span text)
{
    TN_SCOPED(tn_buffer) value = {0};
    TN_TRY(tn_buffer_append(&value, text.data, text.size));
    if (strlen(value.data) < value.size)
        return tn_fail(TN_ERROR_DATA, "has a NUL byte, so it is not text");
    return tn_handle_set((tn_handle *)settings->model.engine, name, value.data);
}

/* A space before a choice is part of it, since after a plain prompt a model expects one. */
tn_status read_choices(command_line *line, const char *path)
{
    TN_OWNED(tn_input) *input = NULL;
    TN_TRY(open_file(line->settings, path, &input));
    for (bool has_any = false;;) {
        tn_span choice;
        TN_TRY(read_record_line(input, &choice));
        if (!choice.data)
            return has_any ? TN_OK
                           : tn_fail(TN_ERROR_DATA, "%s: has no choices; put one on each line",
                                     tn_input_name(input));
        while (choice.size > 0 && tn_span_is_blank((tn_span){choice.data + choice.size - 1, 1}))
            choice.size--;
        if (choice.size == 0)
            continue;
        TN_TRY_AT(set_text(line->settings, "choice", choice), "%s:%" PRIu64, tn_input_name(input),
                  tn_input_line_number(input));
        has_any = true;
    }
}

tn_status read_schema(command_line *line, const char *path)
{
    TN_OWNED(tn_input) *input = NULL;
    TN_SCOPED(tn_buffer) text = {0};
    TN_TRY(open_file(line->settings, path, &input));
    TN_TRY(read_as_message(input, &text));
    TN_TRY_AT(set_text(line->settings, "schema", tn_buffer_span(&text)), "%s",
              tn_input_name(input));
    return TN_OK;
}
