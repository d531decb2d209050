/* Spooling the token stream on stdin into a shard directory. */
#include "train/spool.h"

#include "base/memory.h"
#include "data/scratch_file.h"
#include "data/shard_writer.h"
#include "data/split_check.h"

#include <unistd.h>

static tn_status report_tokens(void *context, uint64_t tokens)
{
    tn_trainer *trainer = context;
    trainer->spooled_tokens = tokens;
    if (tn_trainer_notify(trainer, TN_TRAINER_SPOOL))
        return tn_fail(TN_ERROR_SYSTEM, "stopped while reading stdin");
    return TN_OK;
}

static tn_status write_shards(tn_trainer *trainer, const char *path)
{
    if (isatty(STDIN_FILENO))
        return tn_fail_usage("expected a token stream on stdin, as in: tok < input.txt | train -");
    TN_TRY(report_tokens(trainer, 0));
    TN_OWNED(tn_input) *input = NULL;
    TN_OWNED(tn_stream_reader) *reader = NULL;
    TN_TRY(tn_input_open("-", TN_INPUT_TEXT, &input));
    TN_TRY(tn_stream_reader_create(input, &reader));
    tn_shard_options options = TN_SHARD_DEFAULTS;
    options.progress = (tn_shard_progress){report_tokens, trainer};
    return tn_shards_write(reader, path, &options);
}

static tn_status warn_of_unlike_tail(const char *path)
{
    TN_OWNED(tn_shards) *shards = NULL;
    bool is_unlike;
    TN_TRY(tn_shards_open(path, &shards));
    TN_TRY(tn_compare_splits(shards, &is_unlike));
    if (is_unlike)
        tn_warn(TN_UNLIKE_TAIL "; shard --by-hash holds out documents from all of it");
    return TN_OK;
}

static tn_status make_temporary_folder(char **result)
{
    const char *parent = tn_temporary_folder();
    TN_FREED char *path = NULL;
    TN_TRY(tn_format(&path, "%s/train-XXXXXX", parent));
    if (!mkdtemp(path))
        return tn_fail_errno("%s: cannot create a folder", parent);
    *result = TN_TAKE(path);
    return TN_OK;
}

tn_status tn_spool_stdin(tn_trainer *trainer, const char **path)
{
    tn_run_folder *folder = &trainer->folder;
    if (trainer->only_plans) {
        TN_TRY(make_temporary_folder(&trainer->temporary_spool));
        *path = trainer->temporary_spool;
        return write_shards(trainer, *path);
    }
    if (tn_trainer_leads(trainer)) {
        TN_TRY(tn_shards_check_destination(folder->spool));
        TN_TRY(write_shards(trainer, folder->new_spool));
        folder->has_new_spool = true;
        bool has_moved;
        TN_TRY(tn_run_folder_check(folder, &has_moved));
        if (has_moved)
            return tn_fail(TN_ERROR_SYSTEM, "%s: was moved before the run began", folder->path);
        if (!trainer->val_data_path)
            TN_TRY(warn_of_unlike_tail(folder->new_spool));
    }
    *path = folder->new_spool;
    trainer->data_path = folder->spool;
    return tn_ranks_barrier(&trainer->ranks);
}
