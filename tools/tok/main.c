/* tok: text to tokens, and back. */
#include "common/options.h"
#include "common/tool.h"
#include "format/stream.h"
#include "text/encoder.h"

#include <unistd.h>

typedef struct settings {
    bool decode, raw;
} settings;

static const option_spec options[] = {
    {TN_FLAG_FIELD("decode", settings, decode), 'd', .help = "tokens back to text"},
    {TN_FLAG_FIELD("raw", settings, raw), .help = "do not undo gzip"},
};

static const command_spec command = {"Turn text into a token stream, or back.",
                                     (const char *const[]){"[options] [FILE...]", NULL},
                                     "tok < input.txt | shard", options, TN_COUNT(options)};

static tn_status decode(const char *path)
{
    TN_OWNED(tn_input) *input = NULL;
    TN_OWNED(tn_stream_reader) *reader = NULL;
    TN_TRY(tn_input_open(path, TN_INPUT_TEXT, &input));
    TN_TRY(tn_stream_reader_create(input, &reader));
    for (;;) {
        tn_run run;
        bool ended = false;
        TN_TRY(tn_stream_read(reader, &run, &ended));
        if (ended)
            return TN_OK;
        for (size_t i = 0; i < run.count; i++)
            TN_TRY(print_bytes(tn_vocab_piece(tn_stream_vocab(reader), run.ids[i])));
    }
}

static tn_status encode(const char *path, bool raw, tn_encoder *encoder, tn_stream_writer *writer)
{
    TN_OWNED(tn_input) *input = NULL;
    TN_SCOPED(tn_ids) ids = {0};
    TN_TRY(tn_input_open(path, raw ? TN_INPUT_RAW : TN_INPUT_TEXT, &input));
    tn_span block;
    do {
        ids.count = 0;
        TN_TRY(tn_input_block(input, &block));
        TN_TRY(tn_encode(encoder, block, &ids));
        TN_TRY(
            tn_stream_write(writer, &(tn_run){ids.data, ids.count, TN_ROLE_TARGET, !block.size}));
    } while (block.size > 0);
    return TN_OK;
}

static tn_status run(int argc, char **argv)
{
    settings chosen = {0};
    command_line line = {&command, &chosen};
    TN_TRY(parse_command_line(&line, argc, argv));
    size_t count = line.operand_count ? line.operand_count : 1;
    char **paths = line.operand_count ? line.operands : (char *[]){"-"};
    for (size_t i = 0; chosen.decode && i < count; i++)
        TN_TRY(decode(paths[i]));
    if (chosen.decode)
        return TN_OK;
    TN_OWNED(tn_vocab) *vocab = NULL;
    TN_OWNED(tn_encoder) *encoder = NULL;
    TN_OWNED(tn_stream_writer) *writer = NULL;
    TN_TRY(refuse_terminal_output("pipe it to shard"));
    TN_TRY(tn_vocab_of_bytes(&vocab));
    TN_TRY(tn_encoder_create(vocab, TN_SPECIALS_ARE_TEXT, &encoder));
    TN_TRY(tn_stream_writer_create(STDOUT_FILENO, "stdout", vocab, TN_CONTENT_TEXT, &writer));
    for (size_t i = 0; i < count; i++)
        TN_TRY(encode(paths[i], chosen.raw, encoder, writer));
    return tn_stream_finish(writer);
}

int main(int argc, char **argv)
{
    return tool_main(argc, argv, run);
}
