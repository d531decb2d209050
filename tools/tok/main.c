/* tok: text to tokens and back, and vocabularies from text. */
#include "tok/tok.h"

#include "base/host.h"
#include "common/options.h"
#include "common/tool.h"
#include "tokenizer/vocab_trainer.h"

static tn_status choose_training(command_line *line, const char *value)
{
    static const tn_field size =
        TN_COUNT_FIELD("train", settings, train_size, TN_LEAST_BPE_SIZE, TN_VOCAB_LIMIT);
    settings *chosen = line->settings;
    chosen->train_characters = strcmp(value, "chars") == 0;
    if (chosen->train_characters || tn_field_parse(&size, value, chosen) == TN_OK)
        return TN_OK;
    return usage_error("'%s' is neither 'chars' nor a number of tokens from %d to %d", value,
                       TN_LEAST_BPE_SIZE, TN_VOCAB_LIMIT);
}

static const char *const splits[] = {"file", "line", "blank", NULL};
static const char *const unknowns[] = {"skip", "error", NULL};

static const option_spec options[] = {
    {TN_TEXT_FIELD("vocab", settings, vocab), 'v', "VOCAB",
     "a tokenizer.json, its folder, or a checkpoint", .heading = "Tokens"},
    {TN_FLAG_FIELD("special", settings, special), .help = "special tokens spelled in text count"},
    {TN_CHOICE_FIELD("unknown", settings, unknown, unknowns), 0, "skip|error",
     "for text that the vocabulary has no token for"},
    {TN_FLAG_FIELD("ids", settings, ids), .help = "decimal ids, one document a line"},
    {TN_FLAG_FIELD("decode", settings, decode), 'd', .help = "tokens back to text"},
    {.field.name = "train",
     .value_name = "N|chars",
     .help = "learn a vocabulary; write its tokenizer.json",
     .action = choose_training},
    {TN_COUNT_FIELD("threads", settings, threads, 1, TN_THREAD_LIMIT), 0, "N",
     "threads to use (default: the cores)"},
    {TN_CHOICE_FIELD("split", settings, split, splits), 0, "file|line|blank",
     "one a file (the default), a line, or a paragraph", .heading = "Documents"},
    {TN_TEXT_FIELD("separator", settings, separator), 0, "LINE", "they end at lines equal to LINE"},
    {TN_TEXT_FIELD("jsonl", settings, field), 0, "FIELD", "that string of each JSON line"},
    {TN_FLAG_FIELD("chat", settings, chat), .help = "conversations in JSON; replies are targets"},
    {TN_FLAG_FIELD("pairs", settings, pairs), .help = "line-aligned files SOURCE and TARGET"},
    {TN_FLAG_FIELD("raw", settings, raw), .help = "do not undo gzip"},
};

static const command_spec command = {
    .summary = "Turn text into a token stream or back, or learn a vocabulary from it.\n"
               "The default vocabulary is the 256 bytes and three special tokens.",
    .usages = (const char *const[]){"[-v VOCAB] [options] [FILE|FOLDER...]",
                                    "[-v VOCAB] --pairs SOURCE TARGET", "-d [STREAM...]",
                                    "--train N|chars [options] [FILE|FOLDER...]", NULL},
    .example = "tok --train 4096 input.txt > tokenizer.json\n"
               "  tok -v tokenizer.json input.txt | shard",
    .options = options,
    .option_count = TN_COUNT(options),
};

/* No two options of one row go together. */
static const char *const exclusions[][7] = {
    {"split", "separator", "jsonl", "chat", "pairs"},
    {"decode", "jsonl", "chat", "pairs"},
    {"decode", "train", "unknown"},
    {"train", "vocab"},
    {"train", "ids"},
    {"chat", "special"},
};

/* The second reader would find it empty. */
static bool reads_stdin_twice(const settings *chosen)
{
    size_t readers = chosen->vocab && strcmp(chosen->vocab, "-") == 0;
    for (size_t i = 0; i < chosen->operand_count; i++)
        readers += strcmp(chosen->operands[i], "-") == 0;
    return readers > 1;
}

static tn_status check_usage(const command_line *line, const settings *chosen)
{
    for (size_t i = 0; i < TN_COUNT(exclusions); i++)
        TN_TRY(refuse_together(line, exclusions[i]));
    if (chosen->pairs && line->operand_count != 2)
        return usage_error("--pairs needs two files, SOURCE and TARGET");
    if (reads_stdin_twice(chosen))
        return usage_error("only one of the files can be read from stdin");
    if (chosen->separator && strpbrk(chosen->separator, "\r\n"))
        return usage_error("--separator must be one line, without its line end");
    return TN_OK;
}

static tn_status run(int argc, char **argv)
{
    settings chosen = {.threads = (size_t)tn_default_threads()};
    command_line line = {&command, &chosen};
    TN_TRY(parse_command_line(&line, argc, argv));
    char *standard_input[] = {"-"};
    chosen.operands = line.operand_count > 0 ? line.operands : standard_input;
    chosen.operand_count = line.operand_count > 0 ? line.operand_count : 1;
    TN_TRY(check_usage(&line, &chosen));
    if (was_given(&line, "train"))
        return train_vocab(&chosen);
    return chosen.decode ? decode_tokens(&chosen) : encode_text(&chosen);
}

int main(int argc, char **argv)
{
    return tool_main(argc, argv, run);
}
