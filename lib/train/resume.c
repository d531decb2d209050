/* Resume policy: whether a run starts or resumes, and which settings it must keep. */
#include "train/resume.h"

#include "base/file.h"
#include "base/memory.h"
#include "train/config_file.h"
#include "train/settings.h"

#include <inttypes.h>
#include <stdio.h>

static const char ORIGIN_KEY[] = "init-fingerprint";

tn_status tn_note_settings(tn_trainer *trainer)
{
    for (const tn_setting *setting = NULL;
         (setting = tn_next_setting(setting, TN_IN_CHECKPOINT));) {
        if (!tn_has_value(trainer, setting))
            continue;
        TN_SCOPED(tn_buffer) value = {0};
        TN_TRY(tn_field_print(&setting->field, trainer, &value));
        TN_TRY(tn_notes_add(&trainer->notes, setting->field.name, value.data));
    }
    return TN_OK;
}

typedef struct fingerprint_text {
    char text[16];
} fingerprint_text;

static tn_status fingerprint(const tn_source *source, fingerprint_text *result)
{
    uint32_t number;
    TN_TRY(tn_source_fingerprint(source, &number));
    snprintf(result->text, sizeof result->text, "%" PRIu32, number);
    return TN_OK;
}

tn_status tn_note_origin(tn_trainer *trainer)
{
    fingerprint_text origin;
    TN_TRY(fingerprint(trainer->base, &origin));
    return tn_notes_add(&trainer->notes, ORIGIN_KEY, origin.text);
}

const char *tn_noted_origin(const tn_trainer *trainer)
{
    for (size_t i = 0; i < trainer->notes.count; i++)
        if (trainer->notes.items[i].key == ORIGIN_KEY)
            return trainer->notes.items[i].value;
    return "none";
}

static tn_status refuse_init(const tn_trainer *trainer)
{
    return tn_fail(
        TN_ERROR_ARGUMENT,
        "%s: did not begin from `init` %s; leave that out, or use `force` to start again",
        trainer->folder.path, trainer->init);
}

tn_status tn_open_origin(const tn_trainer *trainer, const char *origin, tn_source **source)
{
    fingerprint_text given;
    TN_TRY(tn_source_open_to_run(trainer->init, trainer->base_path, source));
    TN_TRY(fingerprint(*source, &given));
    return strcmp(given.text, origin) == 0 ? TN_OK : refuse_init(trainer);
}

/* The model that a run began from is seldom needed again, so it may be gone. */
static tn_status inherit_origin(tn_trainer *trainer)
{
    const char *origin = tn_checkpoint_note(trainer->last, ORIGIN_KEY);
    TN_OWNED(tn_source) *source = NULL;
    if (trainer->init && !origin)
        return refuse_init(trainer);
    if (trainer->init && tn_file_exists(trainer->init))
        TN_TRY(tn_open_origin(trainer, origin, &source));
    return origin ? tn_notes_add(&trainer->notes, ORIGIN_KEY, origin) : TN_OK;
}

/* Saved settings are read into a trainer of their own, which is never opened. */
static tn_status read_config(const char *path, tn_trainer **saved)
{
    TN_TRY(tn_trainer_create(saved));
    return tn_file_exists(path) ? tn_read_config_file(*saved, path) : TN_OK;
}

/* Ours has every setting, and nothing else: it is just what we would write for those settings. */
static tn_status is_written_by_hand(const char *path, bool *result)
{
    *result = false;
    if (!tn_file_exists(path))
        return TN_OK;
    TN_OWNED(tn_trainer) *config = NULL;
    TN_SCOPED(tn_buffer) ours = {0};
    TN_SCOPED(tn_mapping) file = {0};
    tn_status status = read_config(path, &config);
    *result = status != TN_OK || !TN_IS_CHOSEN(config->recipe.eval_tokens) ||
              !TN_IS_CHOSEN(config->recipe.label_smoothing) || !config->request.name;
    if (*result)
        return status == TN_ERROR_MEMORY ? status : TN_OK;
    TN_TRY(tn_write_config(config, &ours));
    TN_TRY(tn_mapping_open(&file, path));
    *result = file.size != ours.size || memcmp(file.data, ours.data, ours.size) != 0;
    return TN_OK;
}

static const char *saved_config(const tn_run_folder *folder)
{
    return tn_file_exists(folder->full_config) ? folder->full_config : folder->config;
}

static tn_status choose_config_name(tn_trainer *trainer)
{
    bool is_taken = tn_file_exists(trainer->folder.full_config);
    if (!is_taken)
        TN_TRY(is_written_by_hand(trainer->folder.config, &is_taken));
    trainer->config_name = is_taken ? TN_RUN_FULL_CONFIG : TN_RUN_CONFIG;
    return TN_OK;
}

static tn_status read_notes(const tn_checkpoint *last, tn_trainer **saved)
{
    TN_TRY(tn_trainer_create(saved));
    for (const tn_setting *setting = NULL;
         (setting = tn_next_setting(setting, TN_IN_CHECKPOINT));) {
        const char *name = setting->field.name;
        const char *value = tn_checkpoint_note(last, name);
        if (value)
            TN_TRY_AT(tn_as_bad_data(tn_field_parse(&setting->field, value, *saved)), "%s", name);
    }
    return TN_OK;
}

/* Appends "key = value". */
static tn_status describe(const tn_trainer *trainer, const tn_setting *setting, tn_buffer *text)
{
    TN_TRY(tn_buffer_print(text, "%s = ", setting->field.name));
    return tn_field_print(&setting->field, trainer, text);
}

/* Takes the saved value of each setting that has none, and refuses a change to a fixed one. */
static tn_status hold_to(tn_trainer *trainer, const tn_trainer *saved)
{
    if (trainer->request.precision == TN_PRECISION_AUTO &&
        saved->request.precision == TN_PRECISION_INT8) /* which auto may have become */
        trainer->request.precision = TN_PRECISION_INT8;
    TN_TRY(tn_fill_gaps(trainer, saved));
    for (const tn_setting *setting = NULL; (setting = tn_next_setting(setting, TN_UNCHANGEABLE));) {
        const tn_setting *theirs = tn_chosen_instead(saved, setting);
        if (!theirs || !tn_has_value(trainer, setting))
            continue;
        TN_SCOPED(tn_buffer) now = {0};
        TN_SCOPED(tn_buffer) before = {0};
        TN_TRY(describe(trainer, setting, &now));
        TN_TRY(describe(saved, theirs, &before));
        if (strcmp(now.data, before.data) != 0)
            return tn_fail(TN_ERROR_ARGUMENT,
                           "%s: has %s, and cannot be resumed with %s; leave out `%s`, or use "
                           "`force` to start again",
                           trainer->folder.path, before.data, now.data, setting->field.name);
    }
    return TN_OK;
}

static tn_status inherit_settings(tn_trainer *trainer)
{
    TN_OWNED(tn_trainer) *config = NULL;
    TN_OWNED(tn_trainer) *noted = NULL;
    TN_TRY(inherit_origin(trainer));
    TN_TRY(read_config(saved_config(&trainer->folder), &config));
    TN_TRY(tn_fill_gaps(trainer, config));
    TN_TRY_AT(read_notes(trainer->last, &noted), "%s", trainer->folder.last);
    return hold_to(trainer, noted);
}

static bool has_recipe(const tn_trainer *trainer)
{
    for (const tn_setting *setting = NULL; (setting = tn_next_setting(setting, TN_UNCHANGEABLE));)
        if (tn_has_value(trainer, setting) && strcmp(setting->field.name, "precision") != 0)
            return true;
    return trainer->init != NULL;
}

/* For a run that was killed before its first save, and starts afresh. A new recipe replaces the
 * whole config. */
static tn_status inherit_unsaved_settings(tn_trainer *trainer)
{
    if (has_recipe(trainer))
        return TN_OK;
    TN_OWNED(tn_trainer) *config = NULL;
    TN_TRY(read_config(saved_config(&trainer->folder), &config));
    trainer->source_count += config->source_count;
    return hold_to(trainer, config);
}

/* These two names are common enough for a folder to hold somebody else's. */
static tn_status refuse_other_files(const tn_run_folder *folder)
{
    TN_OWNED(tn_trainer) *config = NULL;
    const char *other = NULL;
    if (tn_file_exists(folder->log) && !tn_is_log(folder->log))
        other = folder->log;
    tn_status status = read_config(folder->config, &config);
    if (status == TN_ERROR_MEMORY)
        return status;
    if (status != TN_OK)
        other = folder->config;
    if (other)
        return tn_fail(
            TN_ERROR_DATA,
            "%s: is not a run's, and would be replaced; move it, or use another `output`", other);
    return TN_OK;
}

static tn_status prepare_to_start(tn_trainer *trainer)
{
    const tn_run_folder *folder = &trainer->folder;
    bool has_weights = false;
    if (!trainer->force && !trainer->only_plans && tn_file_exists(folder->path)) {
        TN_TRY(tn_run_folder_has_checkpoint(folder, &has_weights));
        if (!has_weights)
            TN_TRY(refuse_other_files(folder));
    }
    if (has_weights && !trainer->resume)
        return tn_fail(TN_ERROR_DATA,
                       "%s: already holds a checkpoint; use `resume` to go on, `force` to start "
                       "again, or another `output`",
                       folder->path);
    if (has_weights)
        return tn_fail(TN_ERROR_DATA,
                       "%s: is missing, so the run cannot be resumed; use `init` to train its "
                       "weights further, or `force` to start again",
                       folder->last);
    return trainer->resume ? inherit_unsaved_settings(trainer) : TN_OK;
}

/* A path that the run recorded may be relative to another folder, or the run may have moved. */
static tn_status find_recorded_data(tn_trainer *trainer, bool changes_length)
{
    const tn_run_folder *folder = &trainer->folder;
    const char *path = trainer->data_path;
    if (!path)
        return TN_OK;
    if (!tn_file_exists(path) && strcmp(basename(path), basename(folder->spool)) == 0 &&
        tn_file_exists(folder->spool))
        path = trainer->data_path = folder->spool;
    for (size_t i = 0; i < trainer->also_data.count && tn_file_exists(path); i++)
        path = trainer->also_data.items[i];
    if (tn_file_exists(path))
        return TN_OK;
    trainer->is_finished =
        !changes_length && !trainer->only_plans && tn_run_folder_has_results(folder);
    if (trainer->is_finished)
        return TN_OK;
    return tn_fail(TN_ERROR_DATA,
                   "%s: was trained on %s, which is not there; name %s after `resume`",
                   folder->path, path,
                   trainer->also_data.count ? "all the shard directories" : "the shard directory");
}

static tn_status prepare_to_resume(tn_trainer *trainer)
{
    const tn_run_folder *folder = &trainer->folder;
    bool names_data = trainer->data_path != NULL;
    bool changes_length =
        tn_chosen_instead(trainer, tn_find_setting(&tn_trainer_class, "steps")) != NULL;
    TN_TRY(tn_checkpoint_open(folder->last, &trainer->last));
    TN_TRY(tn_saved_progress(trainer->last, folder->last, &trainer->row));
    TN_TRY(tn_log_find(folder->log, trainer->row.step, &trainer->log_mark));
    TN_TRY(inherit_settings(trainer));
    return names_data ? TN_OK : find_recorded_data(trainer, changes_length);
}

tn_status tn_start_or_resume(tn_trainer *trainer)
{
    TN_TRY(choose_config_name(trainer));
    trainer->is_resuming = trainer->resume && tn_file_exists(trainer->folder.last);
    return trainer->is_resuming ? prepare_to_resume(trainer) : prepare_to_start(trainer);
}
