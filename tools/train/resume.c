/* The settings that a run keeps, and taking them up again. */
#include "resume.h"

#include "base/file.h"
#include "base/memory.h"
#include "config_file.h"

#include <inttypes.h>
#include <stdio.h>

static const char ORIGIN_KEY[] = "init-fingerprint";

/* The precision is one of the device's options, which may change, but itself may not. */
static unsigned marks_of(const option_spec *option)
{
    bool is_precision = option->field.choices == tn_precision_names;
    return option->marks | (is_precision ? IN_CHECKPOINT | UNCHANGEABLE : 0);
}

static tn_status keep_note(kept_settings *kept, const char *key, const char *value)
{
    char *copy;
    TN_TRY(tn_format(&copy, "%s", value));
    kept->notes[kept->count++] = (tn_note){key, copy};
    return TN_OK;
}

tn_status keep_settings(kept_settings *kept, const train_settings *settings)
{
    for (size_t i = 0; i < train_command.option_count; i++) {
        const option_spec *option = &train_command.options[i];
        if (!(marks_of(option) & IN_CHECKPOINT) || !has_value(settings, option))
            continue;
        TN_SCOPED(tn_buffer) value = {0};
        TN_TRY(tn_field_print(&option->field, settings, &value));
        TN_TRY(keep_note(kept, option->field.name, value.data));
    }
    return TN_OK;
}

void kept_settings_release(kept_settings *kept)
{
    for (size_t i = 0; i < kept->count; i++)
        free((char *)kept->notes[i].value);
    kept->count = 0;
}

typedef struct fingerprint_text {
    char text[16];
} fingerprint_text;

/* A checkpoint ends with the checksums of all its parts. */
static tn_status fingerprint(const char *path, fingerprint_text *result)
{
    TN_SCOPED(tn_mapping) file = {0};
    TN_TRY(tn_mapping_open(&file, path));
    size_t size = tn_min(file.size, 1 << 16);
    snprintf(result->text, sizeof result->text, "%" PRIu32,
             tn_crc32(0, file.data + file.size - size, size));
    return TN_OK;
}

tn_status keep_origin(kept_settings *kept, const char *path)
{
    fingerprint_text origin;
    TN_TRY(fingerprint(path, &origin));
    return keep_note(kept, ORIGIN_KEY, origin.text);
}

const char *kept_origin(const kept_settings *kept)
{
    for (size_t i = 0; i < kept->count; i++)
        if (kept->notes[i].key == ORIGIN_KEY)
            return kept->notes[i].value;
    return "none";
}

/* The model that a run began from is not needed again, so it may be gone. */
static tn_status inherit_origin(const char *init, const tn_run_folder *folder,
                                const tn_checkpoint *last, kept_settings *kept)
{
    const char *origin = tn_checkpoint_note(last, ORIGIN_KEY);
    bool is_same = origin || !init;
    if (origin && init && tn_file_exists(init)) {
        fingerprint_text given;
        TN_TRY(fingerprint(init, &given));
        is_same = strcmp(given.text, origin) == 0;
    }
    if (!is_same)
        return tn_fail(TN_ERROR_ARGUMENT,
                       "%s: did not begin from --init %s; leave that out, or use --force to start "
                       "again",
                       folder->path, init);
    return origin ? keep_note(kept, ORIGIN_KEY, origin) : TN_OK;
}

/* Gives each setting that has no value the other's. Paths stay borrowed from there. */
static void fill_gaps(train_settings *settings, const train_settings *other)
{
    for (size_t i = 0; i < train_command.option_count; i++) {
        const option_spec *option = &train_command.options[i];
        if ((option->marks & IN_CONFIG) && has_value(other, option) &&
            !chosen_instead(settings, option))
            copy_value(settings, other, option);
    }
}

/* The paths in `saved` are left for `settings` to own. */
static tn_status read_run_config(train_settings *settings, const tn_run_folder *folder,
                                 train_settings *saved)
{
    *saved = blank_settings();
    if (!tn_file_exists(folder->config))
        return TN_OK;
    saved->texts = settings->texts;
    tn_status status = read_config_file(&(command_line){&train_command, saved}, folder->config);
    settings->texts = saved->texts;
    saved->texts = (tn_buffer){0};
    return status;
}

static tn_status read_kept(const tn_checkpoint *last, train_settings *kept)
{
    for (size_t i = 0; i < train_command.option_count; i++) {
        const option_spec *option = &train_command.options[i];
        const char *name = option->field.name;
        const char *value =
            marks_of(option) & IN_CHECKPOINT ? tn_checkpoint_note(last, name) : NULL;
        if (value)
            TN_TRY_AT(tn_as_bad_data(tn_field_parse(&option->field, value, kept)), "%s", name);
    }
    return TN_OK;
}

/* Appends "key = value". */
static tn_status describe(const train_settings *settings, const option_spec *option,
                          tn_buffer *text)
{
    TN_TRY(tn_buffer_print(text, "%s = ", option->field.name));
    return tn_field_print(&option->field, settings, text);
}

static tn_status refuse_changes(const train_settings *settings, const train_settings *kept)
{
    for (size_t i = 0; i < train_command.option_count; i++) {
        const option_spec *option = &train_command.options[i];
        if (!(marks_of(option) & UNCHANGEABLE) || !has_value(settings, option))
            continue;
        const option_spec *theirs = chosen_instead(kept, option);
        if (!theirs)
            continue;
        TN_SCOPED(tn_buffer) now = {0};
        TN_SCOPED(tn_buffer) before = {0};
        TN_TRY(describe(settings, option, &now));
        TN_TRY(describe(kept, theirs, &before));
        if (strcmp(now.data, before.data) != 0)
            return tn_fail(TN_ERROR_ARGUMENT,
                           "has %s, and cannot be resumed with %s; leave out --%s, or use --force "
                           "to start again",
                           before.data, now.data, option->field.name);
    }
    return TN_OK;
}

tn_status inherit_settings(train_settings *settings, const tn_run_folder *folder,
                           const tn_checkpoint *last, kept_settings *kept)
{
    TN_TRY(inherit_origin(settings->init, folder, last, kept));
    train_settings saved;
    TN_TRY(read_run_config(settings, folder, &saved));
    fill_gaps(settings, &saved);
    saved = blank_settings();
    TN_TRY_AT(read_kept(last, &saved), "%s", folder->last);
    fill_gaps(settings, &saved);
    TN_TRY_AT(refuse_changes(settings, &saved), "%s", folder->path);
    return TN_OK;
}

static bool describes_a_run(const train_settings *settings)
{
    for (size_t i = 0; i < train_command.option_count; i++) {
        const option_spec *option = &train_command.options[i];
        if ((option->marks & UNCHANGEABLE) && has_value(settings, option))
            return true;
    }
    return settings->init != NULL;
}

tn_status inherit_unsaved_settings(train_settings *settings, const tn_run_folder *folder,
                                   bool has_weights)
{
    if (!has_weights && describes_a_run(settings))
        return TN_OK;
    train_settings saved;
    TN_TRY(read_run_config(settings, folder, &saved));
    fill_gaps(settings, &saved);
    TN_TRY_AT(refuse_changes(settings, &saved), "%s", folder->path);
    return TN_OK;
}
