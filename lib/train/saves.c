/* A run's checkpoints. lmpipe-run(5) lists their notes. */
#include "train/saves.h"

#include "base/memory.h"

#include <inttypes.h>
#include <stdio.h>

tn_status tn_notes_add(tn_notes *notes, const char *key, const char *value)
{
    char *copy;
    TN_TRY(TN_RESERVE(notes->items, notes->capacity, notes->count + 1));
    TN_TRY(tn_format(&copy, "%s", value));
    notes->items[notes->count++] = (tn_note){key, copy};
    return TN_OK;
}

void tn_notes_release(tn_notes *notes)
{
    for (size_t i = 0; i < notes->count; i++)
        free((char *)notes->items[i].value);
    free(notes->items);
}

typedef struct number_text {
    char text[32];
} number_text;

static number_text decimal(uint64_t value)
{
    number_text result;
    snprintf(result.text, sizeof result.text, "%" PRIu64, value);
    return result;
}

static tn_status read_count(const tn_checkpoint *saved, const char *path, const char *key,
                            uint64_t *value)
{
    static const tn_field count = {"count", TN_FIELD_COUNT, .most = INFINITY};
    const char *text = tn_checkpoint_note(saved, key);
    if (!text || tn_field_parse(&count, text, value) != TN_OK)
        return tn_fail(TN_ERROR_DATA,
                       "%s: holds weights, but no run to resume; use `init` to train them further",
                       path);
    return TN_OK;
}

tn_status tn_save_weights(tn_learner *learner, tn_location file, double val_loss)
{
    TN_TRY(tn_exchange_masters(&learner->exchange));
    if (!tn_ranks_leads(learner->ranks))
        return TN_OK;
    number_text step = decimal(learner->step);
    number_text loss;
    snprintf(loss.text, sizeof loss.text, "%.17g", val_loss);
    tn_note notes[] = {{"step", step.text}, {"val-loss", loss.text}};
    tn_checkpoint_contents contents = {learner->model, learner->data->vocab, notes,
                                       isnan(val_loss) ? 1 : 2, .base = learner->base};
    TN_OWNED(tn_output) *output = NULL;
    TN_TRY(tn_checkpoint_write(file, &contents, &output));
    return tn_output_commit(output);
}

tn_status tn_read_best(const char *path, bool verifies, tn_best *best)
{
    *best = (tn_best){0, INFINITY};
    if (!tn_file_exists(path))
        return TN_OK;
    TN_OWNED(tn_checkpoint) *saved = NULL;
    tn_status status = tn_checkpoint_open(path, &saved);
    if (status == TN_OK && verifies)
        status = tn_checkpoint_verify(saved);
    if (status == TN_OK)
        status = read_count(saved, path, "step", &best->step);
    if (status != TN_OK)
        return status == TN_ERROR_DATA ? TN_OK : status;
    const char *loss = tn_checkpoint_note(saved, "val-loss");
    best->val_loss = loss ? strtod(loss, NULL) : INFINITY;
    return TN_OK;
}

static tn_status gather_moment(void *context, size_t index)
{
    tn_learner *learner = context;
    return tn_exchange_gather_state(&learner->exchange, &learner->optimizer.moments[index]);
}

/* The file always has whole moments, so that any number of processes can resume it. */
static tn_state whole_moment(const tn_learner *learner, size_t index)
{
    tn_state moment = learner->optimizer.moments[index];
    if (learner->exchange.is_sharded)
        moment = (tn_state){moment.name, learner->model->gradients, moment.gap};
    return moment;
}

static tn_status write_state(tn_learner *learner, tn_location file, tn_notes settings,
                             tn_output **output)
{
    tn_state moments[] = {whole_moment(learner, 0), whole_moment(learner, 1)};
    number_text step = decimal(learner->step);
    number_text tokens = decimal(learner->tokens);
    number_text train = decimal(tn_data_train_fingerprint(learner->data));
    number_text val = decimal(tn_data_val_fingerprint(learner->data));
    tn_note own[] = {{"step", step.text},
                     {"tokens", tokens.text},
                     {"train-fingerprint", train.text},
                     {"val-fingerprint", val.text}};
    TN_FREED tn_note *notes = NULL;
    TN_TRY(TN_ALLOC(notes, TN_COUNT(own) + settings.count));
    memcpy(notes, own, sizeof own);
    for (size_t i = 0; i < settings.count; i++)
        notes[TN_COUNT(own) + i] = settings.items[i];
    tn_checkpoint_contents contents = {
        .model = learner->model,
        .vocab = learner->data->vocab,
        .notes = notes,
        .note_count = TN_COUNT(own) + settings.count,
        .states = moments,
        .state_count = learner->optimizer.moment_count,
        .fetch_state = learner->exchange.is_sharded ? gather_moment : NULL,
        .context = learner,
        .base = learner->base,
    };
    if (learner->dpo)
        contents.array =
            (tn_array){TN_DPO_REFERENCES, learner->dpo->references, learner->dpo->count};
    return tn_checkpoint_write(file, &contents, output);
}

tn_status tn_write_state(tn_learner *learner, tn_location file, tn_notes settings,
                         tn_output **output)
{
    TN_TRY(tn_exchange_masters(&learner->exchange));
    if (tn_ranks_leads(learner->ranks))
        return write_state(learner, file, settings, output);
    for (size_t i = 0; learner->exchange.is_sharded && i < learner->optimizer.moment_count; i++)
        TN_TRY(gather_moment(learner, i));
    return TN_OK;
}

tn_status tn_saved_progress(const tn_checkpoint *saved, const char *path, tn_log_row *row)
{
    TN_TRY(read_count(saved, path, "tokens", &row->tokens));
    return read_count(saved, path, "step", &row->step);
}

tn_status tn_check_same_data(const tn_checkpoint *saved, const char *path, const tn_data *data)
{
    uint64_t train;
    uint64_t val;
    TN_TRY(read_count(saved, path, "train-fingerprint", &train));
    TN_TRY(read_count(saved, path, "val-fingerprint", &val));
    if (train != tn_data_train_fingerprint(data) && data->train_count > 1)
        return tn_fail(
            TN_ERROR_DATA,
            "%s: was trained on other directories, or in another order; use `init` to go "
            "on with other data, or `force` to start again",
            path);
    if (train != tn_data_train_fingerprint(data))
        return tn_fail(TN_ERROR_DATA,
                       "%s: not the data that %s was trained on; use `init` to go on with other "
                       "data, or `force` to start again",
                       data->name, path);
    if (val != tn_data_val_fingerprint(data))
        return tn_fail(TN_ERROR_DATA,
                       "%s: was validated on other data; resuming needs the same shards and "
                       "`val-data`, and the same `also-val` if any",
                       path);
    return TN_OK;
}

tn_status tn_restore(const tn_checkpoint *saved, const char *path, tn_learner *learner)
{
    TN_TRY(read_count(saved, path, "step", &learner->step));
    TN_TRY(read_count(saved, path, "tokens", &learner->tokens));
    TN_TRY(tn_checkpoint_load_weights(saved, learner->model));
    for (size_t i = 0; i < learner->optimizer.moment_count; i++) {
        TN_TRY(tn_checkpoint_load_state(saved, learner->model, whole_moment(learner, i)));
        if (learner->exchange.is_sharded)
            TN_TRY(
                tn_exchange_take_owned_state(&learner->exchange, &learner->optimizer.moments[i]));
    }
    return TN_OK;
}
