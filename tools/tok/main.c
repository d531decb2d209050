/* tok: text to tokens and back, and vocabularies from text. */
#include "tok/tok.h"

#include "common/options.h"
#include "common/tool.h"

static tn_status choose_training(command_line *line, const char *value)
{
    const settings *chosen = line->settings;
    if (tn_handle_set((tn_handle *)chosen->tokenizer, "train", value) != TN_OK)
        return usage_error("%s", tn_error_message());
    return TN_OK;
}

/* Decoding needs it too. */
static tn_status choose_separator(command_line *line, const char *value)
{
    settings *chosen = line->settings;
    chosen->separator = value;
    return tn_set(chosen->tokenizer, "separator", value);
}

#define TOKENIZER(name) SETTING_OF(settings, tokenizer, name)

static const option_spec options[] = {
    {TN_TEXT_FIELD("vocab", settings, vocab), 'v', "VOCAB",
     "tokenizer: a tokenizer.json, its folder, a GGUF or a checkpoint", .heading = "Tokens"},
    {TOKENIZER("special"), .help = "parse special tokens in the text, such as <|endoftext|>"},
    {TOKENIZER("unknown"), .value_name = "skip|error",
     .help = "for text that has no token in the vocabulary (default: skip)"},
    {TN_FLAG_FIELD("ids", settings, ids), .help = "token ids as text, one document per line"},
    {TN_FLAG_FIELD("decode", settings, decode), 'd', .help = "decode tokens to text"},
    {.field.name = "train",
     .value_name = "N|chars",
     .help = "train a BPE or character tokenizer; print its tokenizer.json",
     .action = choose_training},
    {TOKENIZER("threads"), .value_name = "N", .help = "CPU threads (default: one per core)"},
    {TOKENIZER("split"), .value_name = "file|line|blank",
     .help = "one document per file (default), line or paragraph", .heading = "Documents"},
    {{"separator"}, 0, "LINE", "end a document at each line equal to LINE", choose_separator},
    {TOKENIZER("jsonl"), .value_name = "FIELD", .help = "read JSON Lines; FIELD is the document"},
    {TOKENIZER("csv"), .value_name = "COLUMN", .help = "read CSV or TSV; COLUMN is the document"},
    {TOKENIZER("chat"), .help = "read conversations, for SFT; the loss is on the replies only"},
    {TOKENIZER("preferences"), .help = "read preference pairs (chosen and rejected), for DPO"},
    {TOKENIZER("pairs"), .help = "read a parallel corpus: line-aligned SOURCE and TARGET"},
    {TOKENIZER("raw"), .help = "read raw bytes: no decompression or UTF-16 conversion"},
    {TOKENIZER("records"), .value_name = "csv|tsv|jsonl", .help = "format of the records",
     .heading = "Records"},
    {TOKENIZER("bad-records"), .value_name = "error|skip",
     .help = "stop at a malformed record, or skip and count it"},
    {TOKENIZER("user"), .value_name = "FORMAT",
     .help = "for --chat: the user message, in which {name} is a field"},
    {TOKENIZER("assistant"), .value_name = "FORMAT",
     .help = "the assistant message, in the same form"},
    {TOKENIZER("system"), .value_name = "FORMAT", .help = "the system prompt, in the same form"},
    {TOKENIZER("template"), .value_name = "NAME|FILE",
     .help = "chat template: auto, chatml, transcript, none or a Jinja file"},
    {TOKENIZER("template-var"), .value_name = "NAME=VALUE",
     .help = "set a chat template variable; may be repeated"},
};

static const command_spec command = {
    .summary = "Tokenize text into a token stream, decode one, or train a tokenizer.\n"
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
static const char *const exclusions[][8] = {
    {"split", "separator", "jsonl", "csv", "chat", "preferences", "pairs"},
    {"decode", "jsonl", "csv", "chat", "preferences", "pairs"},
    {"decode", "train", "unknown"},
    {"train", "vocab"},
    {"train", "ids"},
    {"chat", "special"},
    {"preferences", "special"},
    {"preferences", "assistant"},
};

/* The second reader would find it empty. */
static bool reads_stdin_twice(const settings *chosen)
{
    size_t readers = chosen->vocab && strcmp(chosen->vocab, "-") == 0;
    for (size_t i = 0; i < chosen->operand_count; i++)
        readers += strcmp(chosen->operands[i], "-") == 0;
    return readers > 1;
}

static tn_status check_record_options(const command_line *line)
{
    static const char *const formats[] = {"user", "assistant", "system", "template",
                                          "template-var"};
    static const char *const others[] = {"records", "bad-records"};
    bool is_chat = was_given(line, "chat") || was_given(line, "preferences");
    for (size_t i = 0; i < TN_COUNT(formats); i++)
        if (was_given(line, formats[i]) && !is_chat)
            return usage_error("--%s needs --chat", formats[i]);
    for (size_t i = 0; i < TN_COUNT(others); i++)
        if (was_given(line, others[i]) && !is_chat && !was_given(line, "jsonl") &&
            !was_given(line, "csv"))
            return usage_error("--%s needs --jsonl, --csv or --chat", others[i]);
    return TN_OK;
}

static tn_status check_usage(const command_line *line, const settings *chosen)
{
    for (size_t i = 0; i < TN_COUNT(exclusions); i++)
        TN_TRY(refuse_together(line, exclusions[i]));
    TN_TRY(check_record_options(line));
    if (was_given(line, "pairs") && line->operand_count != 2)
        return usage_error("--pairs needs two files, SOURCE and TARGET");
    if (reads_stdin_twice(chosen))
        return usage_error("only one of the files can be read from stdin");
    if (chosen->separator && strpbrk(chosen->separator, "\r\n"))
        return usage_error("--separator must be one line, without its line end");
    return TN_OK;
}

static tn_status run(int argc, char **argv)
{
    TN_OWNED(tn_tokenizer) *tokenizer = NULL;
    TN_TRY(tn_tokenizer_create(&tokenizer));
    settings chosen = {tokenizer};
    command_line line = {&command, &chosen};
    TN_TRY(parse_command_line(&line, argc, argv));
    const char *standard_input[] = {"-"};
    chosen.operands = line.operand_count > 0 ? (const char *const *)line.operands : standard_input;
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
