/* Token streams. */
#include "fuzz/fuzz.h"

#include "data/stream.h"

tn_status fuzz(tn_span input)
{
    put_file("stream", input);
    TN_OWNED(tn_input) *file = NULL;
    TN_OWNED(tn_stream_reader) *reader = NULL;
    TN_TRY(tn_input_open("stream", TN_INPUT_TEXT, &file));
    TN_TRY(tn_stream_reader_create(file, &reader));
    for (;;) {
        tn_run run;
        bool ended;
        TN_TRY(tn_stream_read(reader, &run, &ended));
        if (ended)
            return try_vocab(tn_stream_vocab(reader));
        for (size_t i = 0; i < run.count; i++)
            PROMISE(run.ids[i] < tn_vocab_size(tn_stream_vocab(reader)));
    }
}
