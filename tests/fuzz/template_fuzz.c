/* Chat templates. Whatever one does with its data, no byte of that may pass for its own text. */
#include "fuzz/fuzz.h"

#include "jinja/jinja.h"

/* The data has this byte, which no escape in a template can spell without a backslash. */
#define TRACER "\x7f"

static const char variables_json[] =
    "{\"messages\": [{\"role\": \"user\", \"content\": \" H\\u00e9" TRACER "llo\\n\"},"
    " {\"role\": \"assistant\", \"content\": \"a,b\", \"tool_calls\": [{\"n" TRACER "\": 1.5}]}],"
    " \"tools\": null, \"add_generation_prompt\": true, \"eos_token\": \"</s>\"}";

tn_status fuzz(tn_span input)
{
    TN_OWNED(jinja_template) *parsed = NULL;
    TN_OWNED(tn_json) *json = NULL;
    /* It starts near its limits, so that a runaway template soon ends. */
    TN_SCOPED(jinja_run)
    run = {.steps = JINJA_STEP_LIMIT - 100000, .memory = JINJA_MEMORY_LIMIT - (8 << 20)};
    jinja_value variables;
    jinja_text text;
    TN_TRY(jinja_parse(input, &parsed));
    PROMISE(tn_json_parse(tn_span_of(variables_json), NULL, &json) == TN_OK);
    PROMISE(jinja_import_json(&run, json, JINJA_DATA, &variables) == TN_OK);
    TN_TRY(jinja_render(parsed, &run, variables.list, &text));
    if (memchr(input.data, *TRACER, input.size) || memchr(input.data, '\\', input.size))
        return TN_OK;
    for (size_t at = 0; at < text.size; at++)
        PROMISE(text.data[at] != *TRACER || (text.marks[at] & JINJA_DATA));
    return TN_OK;
}
