/* shard: a token stream to a shard directory, and back. */
#include "base/memory.h"
#include "common/options.h"
#include "common/progress.h"
#include "common/signals.h"
#include "common/tool.h"
#include "data/split_check.h"
#include "data/token_file.h"
#include "lm/tokenizer.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <unistd.h>

typedef struct settings {
    const char *output, *vocab;
    tn_shard_options shards;
    bool cat, info, check;
    tn_split split;
    tn_token_format format;
} settings;

static const char *const format_names[] = {"llmc", "nanogpt", NULL};

/* What the tool can be asked to do. An option's marks are the jobs that it applies to. */
enum {
    WRITE = 1,
    IMPORT = 2,
    EXPORT = 4,
    CAT = 8,
    INFO = 16,
    CHECK = 32,
};

static const option_spec options[] = {
    {TN_TEXT_FIELD("output", settings, output), 'o', "DIR", "output directory (default: shards)",
     .heading = "Writing", .marks = WRITE | IMPORT | EXPORT},
    {TN_REAL_FIELD("val", settings, shards.val_fraction, 0, 1), 0, "FRACTION",
     "fraction held out for validation (default: the last 0.1)", .marks = WRITE | IMPORT},
    {TN_FLAG_FIELD("by-hash", settings, shards.by_hash), 0, NULL,
     "hold out whole documents, chosen by a hash of their text", .marks = WRITE | IMPORT},
    {TN_COUNT_FIELD("size", settings, shards.file_tokens, 1, TN_SHARD_FILE_TOKEN_LIMIT), 0,
     "TOKENS", "tokens per shard (default: 100000000)", .marks = WRITE | IMPORT | EXPORT},
    {TN_FLAG_FIELD("shuffle", settings, shards.reorder.shuffle), 0, NULL, "shuffle the documents",
     .heading = "Reordering, when writing or with --cat", .marks = WRITE | CAT},
    {TN_COUNT_FIELD("seed", settings, shards.reorder.seed, 0, 1e19), 0, "N",
     "random seed for --shuffle (default: 1)", .marks = WRITE | CAT},
    {TN_FLAG_FIELD("dedup", settings, shards.reorder.dedup), 0, NULL,
     "drop exact duplicates of earlier documents", .marks = WRITE | CAT},
    {TN_FLAG_FIELD("cat", settings, cat), 0, NULL, "write DIR to stdout as a token stream",
     .heading = "Reading", .marks = CAT},
    {TN_CHOICE_FIELD("part", settings, split, tn_split_names), 0, "train|val",
     "only this split, with --cat or --to", .marks = CAT | EXPORT},
    {TN_FLAG_FIELD("info", settings, info), 0, NULL, "print DIR's token and document counts",
     .marks = INFO},
    {TN_FLAG_FIELD("check", settings, check), 0, NULL, "verify all of DIR's checksums",
     .marks = CHECK},
    {TN_CHOICE_FIELD("from", settings, format, format_names), 0, "llmc|nanogpt",
     "import .bin token files instead of reading a stream", .heading = "Import and export",
     .marks = IMPORT},
    {TN_TEXT_FIELD("vocab", settings, vocab), 'v', "VOCAB", "the tokenizer of the imported files",
     .marks = IMPORT},
    {TN_CHOICE_FIELD("to", settings, format, format_names), 0, "llmc|nanogpt",
     "export DIR as .bin files in -o, or as one file to stdout", .marks = EXPORT},
};

static const command_spec command = {
    .summary = "Store a token stream as a shard directory for train, and read it back.",
    .usages =
        (const char *const[]){
            "[-o DIR] [--val FRACTION] [--by-hash] [--shuffle] [--dedup] [--size TOKENS] < STREAM",
            "--cat [--part train|val] [--shuffle] [--dedup] DIR",
            "--info DIR | --check DIR",
            "--from llmc|nanogpt -v VOCAB [-o DIR] [FILE...]",
            "--to llmc|nanogpt [-o FOLDER | --part train|val] DIR",
            NULL,
        },
    .example = "tok < input.txt | shard | xargs train",
    .options = options,
    .option_count = TN_COUNT(options),
};

static tn_status report(void *context __attribute__((unused)), uint64_t tokens)
{
    progress_update((double)tokens, "%s tokens", abbreviated((double)tokens).text);
    return check_stop_signals();
}

static uint64_t all_tokens(const tn_shards *shards)
{
    return tn_shards_tokens(shards, TN_SPLIT_TRAIN) + tn_shards_tokens(shards, TN_SPLIT_VAL);
}

static tn_status warn_of_unlike_tail(tn_shards *shards)
{
    bool is_unlike;
    TN_TRY(tn_compare_splits(shards, &is_unlike));
    bool has_documents = tn_shards_documents(shards, TN_SPLIT_VAL) >= 10;
    if (is_unlike)
        warn(TN_UNLIKE_TAIL "; --by-hash holds out documents from all of it%s",
             has_documents ? "" : ", once tok --split has made many");
    return TN_OK;
}

static void report_reordering(const tn_reorder_options *reorder, tn_content content)
{
    tn_reorder_counts counts = *reorder->counts;
    if (reorder->dedup)
        note("dropped %" PRIu64 " of %" PRIu64 " %s as duplicates", counts.duplicates,
             counts.examples, content == TN_CONTENT_PREFERENCES ? "preferences" : "documents");
    if (counts.examples == 1 && content == TN_CONTENT_TEXT)
        warn("the input is one document, so --%s has no effect; tok --split makes many",
             reorder->shuffle ? "shuffle" : "dedup");
}

/* Says what was written, and prints its path. */
static tn_status announce(const settings *chosen, bool is_split_by_name)
{
    TN_OWNED(tn_shards) *shards = NULL;
    TN_TRY(tn_shards_open(chosen->output, &shards));
    uint64_t train = tn_shards_tokens(shards, TN_SPLIT_TRAIN);
    uint64_t val = tn_shards_tokens(shards, TN_SPLIT_VAL);
    note("%" PRIu64 " tokens for training, %" PRIu64 " for validation", train, val);
    double fraction = chosen->shards.val_fraction;
    if ((train == 0 && fraction < 1) || (val == 0 && fraction > 0))
        warn("the %s part is empty%s", train == 0 ? "training" : "validation",
             chosen->shards.by_hash ? "; --by-hash needs many documents, as tok --split makes"
                                    : "");
    if (!chosen->shards.by_hash && !is_split_by_name)
        TN_TRY(warn_of_unlike_tail(shards));
    return print("%s\n", chosen->output);
}

static tn_status write_stream(const command_line *line, const settings *chosen)
{
    if (line->operand_count > 1 || (line->operand_count == 1 && strcmp(*line->operands, "-") != 0))
        return usage_error(
            "unexpected '%s': the stream comes on stdin, as in tok FILE | shard -o DIR",
            line->operands[line->operand_count - 1]);
    if (isatty(STDIN_FILENO))
        return usage_error("stdin is a terminal; pipe a token stream in, as in tok FILE | shard");
    TN_OWNED(tn_input) *input = NULL;
    TN_OWNED(tn_stream_reader) *reader = NULL;
    TN_TRY(tn_shards_check_destination(chosen->output));
    TN_TRY(tn_input_open("-", TN_INPUT_TEXT, &input));
    TN_TRY(tn_stream_reader_create(input, &reader));
    defer_stop_signals();
    progress_start("tokens", 0, 0);
    TN_TRY(tn_shards_write(reader, chosen->output, &chosen->shards));
    report_reordering(&chosen->shards.reorder, tn_stream_content(reader));
    return announce(chosen, false);
}

/* As val.bin, tiny_shakespeare_val.bin and fineweb_val_000000.bin are. */
static bool is_named_for_validation(const char *path)
{
    return fnmatch("?(*_)val[._]*", basename(path), FNM_EXTMATCH) == 0;
}

/* Keeps the split that the files' names show, by putting those for validation last. */
static void order_by_split(const command_line *line, const char **paths, size_t *val_count)
{
    bool by_name = !was_given(line, "val") && !was_given(line, "by-hash");
    size_t count = 0;
    for (size_t i = 0; i < line->operand_count; i++)
        if (!by_name || !is_named_for_validation(line->operands[i]))
            paths[count++] = line->operands[i];
    *val_count = line->operand_count - count;
    for (size_t i = 0; by_name && i < line->operand_count; i++)
        if (is_named_for_validation(line->operands[i]))
            paths[count++] = line->operands[i];
}

static tn_status import_files(const command_line *line, const settings *chosen)
{
    if (!chosen->vocab)
        return usage_error("--from needs -v VOCAB, because token files hold no tokenizer");
    if (line->operand_count == 0 && isatty(STDIN_FILENO))
        return usage_error("--from needs the token files");
    TN_OWNED(tn_vocab) *vocab = NULL;
    TN_FREED const char **paths = NULL;
    TN_TRY(tn_vocab_load(chosen->vocab, &vocab));
    TN_TRY(TN_ALLOC(paths, line->operand_count + 1));
    tn_token_files files = {chosen->format, vocab, paths, tn_max(line->operand_count, 1)};
    paths[0] = "-";
    order_by_split(line, paths, &files.val_count);
    settings as_named = *chosen;
    if (files.val_count == files.count)
        as_named.shards.val_fraction = 1;
    defer_stop_signals();
    progress_start("tokens", 0, 0);
    TN_TRY(tn_token_files_import(&files, chosen->output, &as_named.shards));
    return announce(&as_named, files.val_count > 0);
}

static tn_status cat(tn_shards *shards, const tn_split *split, const settings *chosen)
{
    TN_OWNED(tn_stream_writer) *stream = NULL;
    TN_TRY(refuse_terminal_output("pipe it to tok -d to read it"));
    TN_TRY(tn_stream_writer_create(STDOUT_FILENO, "stdout", tn_shards_vocab(shards),
                                   tn_shards_content(shards), &stream));
    TN_TRY(tn_shards_copy_reordered(shards, split, &chosen->shards.reorder, stream,
                                    &chosen->shards.progress));
    TN_TRY(tn_stream_finish(stream));
    report_reordering(&chosen->shards.reorder, tn_shards_content(shards));
    return TN_OK;
}

static tn_status export_files(tn_shards *shards, const tn_split *split, const command_line *line)
{
    const settings *chosen = line->settings;
    const tn_shard_progress *progress = &chosen->shards.progress;
    if (!was_given(line, "output")) {
        TN_TRY(refuse_terminal_output("name a folder with -o, or redirect it to a file"));
        return tn_token_file_write(shards, split, chosen->format, STDOUT_FILENO, "stdout",
                                   progress);
    }
    defer_stop_signals();
    TN_TRY(tn_token_files_export(shards, chosen->format, chosen->output, chosen->shards.file_tokens,
                                 progress));
    return print("%s\n", chosen->output);
}

static tn_status print_info(const tn_shards *shards)
{
    TN_TRY(print("content\t%s\n", tn_content_name(tn_shards_content(shards))));
    TN_TRY(print("vocabulary\t%zu\n", tn_vocab_size(tn_shards_vocab(shards))));
    TN_TRY(print("split\t%s\n", tn_shards_split_by_hash(shards) ? "hash" : "last"));
    TN_TRY(print("files\t%" PRIu64 "\n", tn_shards_token_files(shards)));
    TN_TRY(print("tokens\t%" PRIu64 "\n", all_tokens(shards)));
    for (tn_split split = TN_SPLIT_TRAIN; split <= TN_SPLIT_VAL; split++) {
        const char *name = tn_split_names[split];
        TN_TRY(print("%s_tokens\t%" PRIu64 "\n", name, tn_shards_tokens(shards, split)));
        TN_TRY(print("%s_documents\t%" PRIu64 "\n", name, tn_shards_documents(shards, split)));
        TN_TRY(
            print("%s_fingerprint\t%016" PRIx64 "\n", name, tn_shards_fingerprint(shards, split)));
    }
    return TN_OK;
}

static tn_status read_directory(const command_line *line, const settings *chosen, unsigned job)
{
    if (line->operand_count != 1)
        return usage_error("name one shard directory");
    TN_OWNED(tn_shards) *shards = NULL;
    TN_TRY(tn_shards_open(line->operands[0], &shards));
    const tn_split *split = was_given(line, "part") ? &chosen->split : NULL;
    progress_start("tokens", 0,
                   (double)(split ? tn_shards_tokens(shards, *split) : all_tokens(shards)));
    if (job == CAT)
        return cat(shards, split, chosen);
    if (job == EXPORT)
        return export_files(shards, split, line);
    if (job == INFO)
        return print_info(shards);
    TN_TRY(tn_shards_verify(shards, &chosen->shards.progress));
    note("%s: all %" PRIu64 " tokens are intact", line->operands[0], all_tokens(shards));
    return TN_OK;
}

/* Finds the job, and refuses any option that would have no effect on it. */
static tn_status choose_job(const command_line *line, unsigned *job)
{
    static const char *const job_options[] = {"from", "to", "cat", "info", "check", NULL};
    TN_TRY(refuse_together(line, job_options));
    const char *job_name = NULL;
    for (const char *const *name = job_options; *name; name++)
        if (was_given(line, *name))
            job_name = *name;
    *job = job_name ? find_option(&command, job_name)->marks : WRITE;

    for (size_t i = 0; i < TN_COUNT(options); i++) {
        const char *name = options[i].field.name;
        if (!line->given[i] || options[i].marks & *job)
            continue;
        if (job_name)
            return usage_error("--%s does not go with --%s", name, job_name);
        return usage_error("--%s goes only with %s", name,
                           options[i].marks & IMPORT ? "--from" : "--cat or --to");
    }
    const settings *chosen = line->settings;
    if (was_given(line, "seed") && !was_given(line, "shuffle"))
        return usage_error("--seed goes only with --shuffle");
    if (*job == EXPORT && was_given(line, "size") &&
        (chosen->format != TN_TOKENS_LLMC || !was_given(line, "output")))
        return usage_error("--size goes with --to only for llmc, and with -o");
    TN_TRY(check_output_folder(chosen->output));
    return refuse_together(line, (const char *const[]){"output", "part", NULL});
}

static tn_status run(int argc, char **argv)
{
    settings chosen = {.output = "shards", .shards = TN_SHARD_DEFAULTS};
    chosen.shards.progress.report = report;
    chosen.shards.reorder = (tn_reorder_options){.seed = 1, .counts = &(tn_reorder_counts){0}};
    command_line line = {&command, &chosen};
    unsigned job;
    TN_TRY(parse_command_line(&line, argc, argv));
    TN_TRY(choose_job(&line, &job));
    if (job == WRITE)
        return write_stream(&line, &chosen);
    return job == IMPORT ? import_files(&line, &chosen) : read_directory(&line, &chosen, job);
}

int main(int argc, char **argv)
{
    return tool_main(argc, argv, run);
}
