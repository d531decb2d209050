/* Encoding a text as it is read. */
#include "eval/text.h"

#include "tokenizer/bulk.h"

/* The encoder calls this inside its own parallel region, which is no place to run a model. */
static tn_status keep_ids(void *ids, const tn_encoded *encoded)
{
    return tn_ids_append(ids, encoded->ids, encoded->count);
}

tn_status read_more_tokens(text_reader *reader)
{
    tn_bulk_options options = {.threads = 1, .take = keep_ids, .context = &reader->ids};
    if (!reader->encoder)
        TN_TRY(tn_bulk_create(reader->vocab, &options, &reader->encoder));

    tn_text_chunk piece = {.file = tn_input_name(reader->input)};
    TN_TRY(tn_input_block(reader->input, &piece.text));
    reader->ids.count = 0;
    reader->has_ended = piece.text.size == 0;
    piece.end = reader->has_ended ? TN_DOCUMENT_ENDS : TN_TEXT_GOES_ON;
    TN_TRY(tn_send_chunk(tn_bulk_sink(reader->encoder), piece));
    return reader->has_ended ? tn_bulk_finish(reader->encoder, &(tn_bulk_totals){0}) : TN_OK;
}

void text_reader_release(text_reader *reader)
{
    tn_bulk_free(reader->encoder);
    tn_ids_release(&reader->ids);
}
