/* The stream on stdin, as a shard directory. */
#include "spool.h"

#include "base/memory.h"
#include "common/options.h"
#include "common/progress.h"
#include "common/signals.h"
#include "data/shard_writer.h"
#include "train/run_folder.h"

#include <unistd.h>

static tn_status show_progress(void *context __attribute__((unused)), uint64_t tokens)
{
    progress_update((double)tokens, "spooled %s tokens", abbreviated((double)tokens).text);
    return check_stop_signals();
}

tn_status spool_stdin(const char *path)
{
    if (isatty(STDIN_FILENO))
        return usage_error("expected a token stream on stdin, as in: tok < input.txt | train -");
    defer_stop_signals();
    TN_OWNED(tn_input) *input = NULL;
    TN_OWNED(tn_stream_reader) *reader = NULL;
    TN_TRY(tn_input_open("-", TN_INPUT_TEXT, &input));
    TN_TRY(tn_stream_reader_create(input, &reader));
    tn_shard_options options = TN_SHARD_DEFAULTS;
    options.progress.report = show_progress;
    progress_start("tokens", 0, 0);
    return tn_shards_write(reader, path, &options);
}

tn_status temporary_spool_write(temporary_spool *spool)
{
    const char *parent = secure_getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    TN_FREED char *path = NULL;
    TN_TRY(tn_format(&path, "%s/train-XXXXXX", parent));
    if (!mkdtemp(path))
        return tn_fail_errno("%s: cannot create a folder", parent);
    spool->path = TN_TAKE(path);
    return spool_stdin(spool->path);
}

void temporary_spool_release(temporary_spool *spool)
{
    if (spool->path)
        tn_remove_spool(spool->path);
    free(spool->path);
    spool->path = NULL;
}
