/* Reading a run's config and the header of its best checkpoint. */
#include "train-plot/run_settings.h"

#include "base/hash.h"
#include "base/input.h"
#include "base/memory.h"
#include "checkpoint/convert.h"
#include "common/tool.h"

#include <unistd.h>

enum {
    LINE_LIMIT = 1000 /* train writes fewer than 200 */
};

static tn_status add_pair(tn_buffer *to, tn_span key, tn_span value)
{
    return tn_buffer_print(to, "%.*s%c%.*s%c", (int)key.size, key.data, '\0', (int)value.size,
                           value.data, '\0');
}

static const char *skip_text(const char *text)
{
    return text + strlen(text) + 1;
}

static const char *key_after(const tn_buffer *pairs, const char *previous)
{
    const char *key = previous ? skip_text(skip_text(previous)) : pairs->data;
    return key && key < pairs->data + pairs->size ? key : NULL;
}

static const char *look_up(const tn_buffer *pairs, const char *wanted)
{
    const char *value = NULL;
    for (const char *key = NULL; (key = key_after(pairs, key));)
        if (strcmp(key, wanted) == 0)
            value = skip_text(key);
    return value;
}

/* train writes a list as consecutive lines with one key. They become one value, with commas. */
static tn_status add_line(tn_buffer *to, tn_span key, tn_span value)
{
    const char *last = NULL;
    for (const char *next = NULL; (next = key_after(to, next));)
        last = next;
    if (!last || !tn_span_equal(tn_span_of(last), key))
        return add_pair(to, key, value);
    to->size--;
    return tn_buffer_print(to, ",%.*s%c", (int)value.size, value.data, '\0');
}

/* Values stay as train wrote them, quotes and all. */
static tn_status read_config(const char *path, run_settings *settings)
{
    TN_OWNED(tn_input) *input = NULL;
    TN_TRY(tn_input_open(path, TN_INPUT_TEXT, &input));
    for (size_t count = 0; count < LINE_LIMIT; count++) {
        tn_span line;
        TN_TRY(tn_input_line(input, &line));
        if (!line.data)
            break;
        const char *equals = memmem(line.data, line.size, " = ", 3);
        if (!equals || line.data[0] == '#' || memchr(line.data, '\0', line.size))
            continue;
        size_t size = (size_t)(equals - line.data);
        TN_TRY(add_line(&settings->config, (tn_span){line.data, size},
                        (tn_span){equals + 3, line.size - size - 3}));
    }
    return TN_OK;
}

static tn_status read_model(const char *path, run_settings *settings)
{
    TN_OWNED(tn_source) *source = NULL;
    TN_TRY(tn_source_open_to_run(path, NULL, &source));
    const tn_model *model = tn_source_adapted_model(source);
    settings->parameters = model->weight_count;
    const tn_vocab *vocab = tn_source_vocab(source);
    settings->vocab_size = tn_vocab_size(vocab);
    for (uint32_t id = 0; id < settings->vocab_size; id++)
        settings->vocab_hash =
            hash_mix(settings->vocab_hash ^ hash_span(tn_vocab_piece(vocab, id)));
    for (const tn_field *field = tn_config_fields; field->name; field++) {
        TN_SCOPED(tn_buffer) value = {0};
        TN_TRY(tn_field_print(field, &model->config, &value));
        TN_TRY(add_pair(&settings->model, tn_span_of(field->name), tn_buffer_span(&value)));
    }
    return TN_OK;
}

static tn_status read_if_present(const char *folder, const char *name,
                                 tn_status (*read)(const char *, run_settings *),
                                 run_settings *settings)
{
    TN_FREED char *path = NULL;
    TN_TRY(tn_format(&path, "%s/%s", folder, name));
    tn_status status = access(path, F_OK) == 0 ? read(path, settings) : TN_OK;
    if (status == TN_OK || status == TN_ERROR_MEMORY)
        return status;
    warn("%s", tn_error_message());
    return TN_OK;
}

tn_status read_run_settings(const char *folder, run_settings *settings)
{
    TN_TRY(read_if_present(folder, "config.full", read_config, settings));
    if (settings->config.size == 0)
        TN_TRY(read_if_present(folder, "config", read_config, settings));
    return read_if_present(folder, "best.safetensors", read_model, settings);
}

void run_settings_release(run_settings *settings)
{
    tn_buffer_release(&settings->config);
    tn_buffer_release(&settings->model);
}

const char *next_key(const run_settings *settings, const char *previous)
{
    return key_after(&settings->config, previous);
}

const char *setting_value(const run_settings *settings, const char *key)
{
    const char *value = look_up(&settings->config, key);
    return value ? value : look_up(&settings->model, key);
}
