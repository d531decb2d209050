/* Renders templates for templates_check.py. Each line of input is {"template", "variables"}, and
 * each line of output is {"text", "generated"}, the second having only what generation blocks
 * output, or else {"error", "is_refusal"}. */
#include "base/memory.h"
#include "jinja/jinja.h"

#include <stdio.h>

static tn_status render(const tn_json *request, tn_buffer *answer)
{
    TN_OWNED(jinja_template) *parsed = NULL;
    TN_SCOPED(jinja_run) run = {0};
    TN_SCOPED(tn_buffer) generated = {0};
    jinja_value variables;
    jinja_text text;
    TN_TRY(jinja_parse(json_span_at(request, "template"), &parsed));
    TN_TRY(jinja_import_json(&run, json_at(request, "variables"), JINJA_DATA, &variables));
    TN_TRY(jinja_render(parsed, &run, variables.list, &text));
    for (size_t at = 0; at < text.size; at++)
        TN_TRY(tn_buffer_append(&generated, text.data + at, !!(text.marks[at] & JINJA_GENERATED)));
    TN_TRY(tn_json_print(answer, "{'text': "));
    TN_TRY(tn_json_quote(answer, jinja_span(text)));
    TN_TRY(tn_json_print(answer, ", 'generated': "));
    return tn_json_quote(answer, tn_buffer_span(&generated));
}

static tn_status answer_line(const char *line)
{
    TN_OWNED(tn_json) *request = NULL;
    TN_SCOPED(tn_buffer) answer = {0};
    TN_TRY(tn_json_parse(tn_span_of(line), NULL, &request));
    tn_status status = render(request, &answer);
    if (status != TN_OK) {
        TN_TRY(
            tn_json_print(&answer, "{'is_refusal': %d, 'error': ", status == TN_ERROR_UNSUPPORTED));
        TN_TRY(tn_json_quote(&answer, tn_span_of(tn_error_message())));
    }
    printf("%s}\n", answer.data);
    return TN_OK;
}

int main(void)
{
    TN_FREED char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;)
        if (answer_line(line) != TN_OK) {
            fprintf(stderr, "render: %s\n", tn_error_message());
            return 1;
        }
    return 0;
}
