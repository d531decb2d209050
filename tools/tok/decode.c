/* A token stream, or decimal ids, back to text. */
#include "tok/printer.h"

#include "base/input.h"
#include "base/size.h"
#include "common/tool.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

typedef struct decoder {
    const settings *chosen;
    text_printer *printer;
    const char *path;
    char content[16]; /* of the documents printed so far */
    bool knows_content;
} decoder;

static void choose_layout(text_printer *printer, const settings *chosen, const char *content)
{
    const char *split = tn_get(chosen->tokenizer, "split");
    printer->is_pairs = strcmp(content, "pairs") == 0;
    printer->is_one_per_line = printer->is_pairs || strcmp(split, "line") == 0;
    printer->wants_gap = strcmp(content, "chat") == 0 || strcmp(content, "preferences") == 0 ||
                         strcmp(split, "blank") == 0;
}

/* Once for each stream, after its header has been read. */
static tn_status learn_content(decoder *state)
{
    const char *content = tn_get(state->printer->tokenizer, "content");
    if (state->printer->documents > 0 && strcmp(content, state->content) != 0)
        return tn_fail(TN_ERROR_DATA, "%s: a stream of %s follows one of %s; decode them apart",
                       tn_name_of_path(state->path), content, state->content);
    snprintf(state->content, sizeof state->content, "%s", content);
    choose_layout(state->printer, state->chosen, state->content);
    state->knows_content = true;
    return TN_OK;
}

static tn_status print_run(void *context, const uint32_t *ids, size_t count, unsigned flags)
{
    decoder *state = context;
    if (!state->knows_content)
        TN_TRY(learn_content(state));
    return text_printer_write(state->printer, ids, count, flags);
}

/* Both are called before waiting on a pipe, whose writer may itself be waiting for the text. */
static tn_status flush_text(void *context __attribute__((unused)))
{
    return flush_output();
}

static tn_status observe_stream(void *context, uint64_t bytes __attribute__((unused)),
                                uint64_t total_bytes __attribute__((unused)))
{
    return flush_text(context);
}

/* Without -v, each stream is decoded by its own tokenizer. */
static tn_status decode_stream(decoder *state, const char *path)
{
    TN_OWNED(tn_tokenizer) *own = NULL;
    if (!state->chosen->vocab) {
        TN_TRY(tn_tokenizer_create(&own));
        state->printer->tokenizer = own;
    }
    state->path = path;
    state->knows_content = false;
    tn_tokenizer_observe(state->printer->tokenizer, observe_stream, NULL);
    tn_status status = tn_tokenizer_read_stream(state->printer->tokenizer, path, print_run, state);
    if (status == TN_ERROR_ARGUMENT)
        return tn_fail(TN_ERROR_DATA, "%s; leave out -v", tn_error_message());
    return status == TN_OK ? learn_content(state) : status; /* for a stream with no runs */
}

/* Ids are read a byte at a time, since one document's line may be gigabytes long. */
typedef struct id_reader {
    text_printer *printer;
    size_t vocabulary;
    const char *name;
    uint64_t line;
    bool in_line, in_number;
    size_t number;
    uint32_t ids[1024];
    size_t count;
} id_reader;

/* `ending` is the white space after the number. A tab is between the sides of a pair. */
static tn_status end_number(id_reader *reader, char ending)
{
    bool ends_line = ending == '\n', ends_source = ending == '\t';
    size_t size = reader->vocabulary;
    if (reader->in_number && reader->number >= size)
        return tn_fail(TN_ERROR_DATA,
                       "%s:%" PRIu64 ": an id is past the vocabulary's last, %zu; give the -v that "
                       "made it",
                       reader->name, reader->line, size - 1);
    if (reader->in_number)
        reader->ids[reader->count++] = (uint32_t)reader->number;
    reader->in_number = false;
    reader->number = 0;
    if (!ends_line && !ends_source && reader->count < TN_COUNT(reader->ids))
        return TN_OK;
    TN_TRY(text_printer_write(reader->printer, reader->ids, reader->count,
                              ends_line ? TN_RUN_ENDS_DOCUMENT : 0));
    reader->count = 0;
    reader->line += ends_line;
    reader->printer->in_text = reader->printer->in_text && !ends_source;
    return ends_source ? print_bytes(tn_span_of("\t")) : TN_OK;
}

static tn_status read_id_byte(id_reader *reader, char byte)
{
    reader->in_line = byte != '\n';
    if (byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n')
        return end_number(reader, byte);
    if (byte < '0' || byte > '9')
        return tn_fail(TN_ERROR_DATA, "%s:%" PRIu64 ": expected decimal ids, separated by spaces",
                       reader->name, reader->line);
    reader->number = tn_size_sum(tn_size_product(reader->number, 10), (size_t)(byte - '0'));
    reader->in_number = true;
    return TN_OK;
}

static tn_status decode_ids(text_printer *printer, const char *path)
{
    TN_OWNED(tn_input) *input = NULL;
    TN_TRY(tn_input_open(path, TN_INPUT_TEXT, &input));
    TN_TRY(tn_input_expect_text(input));
    tn_input_before_waiting(input, flush_text, NULL);
    id_reader reader = {printer, (size_t)tn_get_number(printer->tokenizer, "vocabulary"),
                        tn_name_of_path(path), .line = 1};
    tn_span block;
    TN_TRY(tn_input_skip_mark(input));
    do {
        TN_TRY(tn_input_block(input, &block));
        for (size_t at = 0; at < block.size; at++)
            TN_TRY(read_id_byte(&reader, block.data[at]));
    } while (block.size > 0);
    return reader.in_line ? end_number(&reader, '\n') : TN_OK;
}

tn_status decode_tokens(const settings *chosen)
{
    if (chosen->vocab || chosen->ids)
        TN_TRY(tn_tokenizer_open(chosen->tokenizer, chosen->vocab));
    TN_SCOPED(text_printer)
    printer = {chosen->tokenizer, chosen->separator, .on_terminal = isatty(STDOUT_FILENO)};
    decoder state = {chosen, &printer};
    choose_layout(&printer, chosen, "text");
    for (size_t i = 0; i < chosen->operand_count; i++) {
        const char *path = chosen->operands[i];
        TN_TRY(chosen->ids ? decode_ids(&printer, path) : decode_stream(&state, path));
    }
    return text_printer_finish(&printer);
}
