/* A token stream, or decimal ids, back to text. */
#include "tok/printer.h"

#include "base/size.h"
#include "common/tool.h"
#include "lm/tokenizer.h"

#include <inttypes.h>

/* `vocab` is the one named with -v, if any. */
static tn_status decode_stream(tn_input *input, const tn_vocab *vocab, text_printer *printer)
{
    TN_OWNED(tn_stream_reader) *reader = NULL;
    TN_TRY(tn_stream_reader_create(input, &reader));
    if (vocab && !tn_vocab_equal(vocab, tn_stream_vocab(reader)))
        return tn_fail(TN_ERROR_DATA, "%s: the stream has another tokenizer than %s; leave out -v",
                       tn_input_name(input), printer->chosen->vocab);
    if (printer->documents > 0 && printer->content != tn_stream_content(reader))
        return tn_fail(TN_ERROR_DATA, "%s: a stream of %s follows one of %s; decode them apart",
                       tn_input_name(input), tn_content_name(tn_stream_content(reader)),
                       tn_content_name(printer->content));
    printer->vocab = tn_stream_vocab(reader);
    printer->content = tn_stream_content(reader);
    for (;;) {
        tn_run run;
        bool ended;
        TN_TRY(tn_stream_read(reader, &run, &ended));
        if (ended)
            return TN_OK;
        TN_TRY(text_printer_write(printer, &run));
        if (!run.ends_document) /* it ends a frame or a role, and the next may be slow to come */
            TN_TRY(flush_output());
    }
}

/* Ids are read a byte at a time, since one document's line may be gigabytes long. */
typedef struct id_reader {
    text_printer *printer;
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
    size_t size = tn_vocab_size(reader->printer->vocab);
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
    tn_run run = {reader->ids, reader->count, TN_ROLE_TARGET, ends_line};
    reader->count = 0;
    reader->line += ends_line;
    TN_TRY(text_printer_write(reader->printer, &run));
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

static tn_status decode_ids(tn_input *input, text_printer *printer)
{
    id_reader reader = {printer, tn_input_name(input), .line = 1};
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
    TN_OWNED(tn_vocab) *vocab = NULL;
    if (chosen->vocab || chosen->ids)
        TN_TRY(tn_vocab_load(chosen->vocab, &vocab));
    TN_SCOPED(text_printer) printer = {chosen, vocab, TN_CONTENT_TEXT};
    for (size_t i = 0; i < chosen->operand_count; i++) {
        TN_OWNED(tn_input) *input = NULL;
        TN_TRY(tn_input_open(chosen->operands[i], TN_INPUT_TEXT, &input));
        TN_TRY(chosen->ids ? decode_ids(input, &printer) : decode_stream(input, vocab, &printer));
    }
    return text_printer_finish(&printer);
}
