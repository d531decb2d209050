/* Token streams that go to or come from a model, for tools that hold only its public handle. */
#ifndef LM_STREAMS_H
#define LM_STREAMS_H

#include "data/stream.h"

#include <tensor/lm.h>

/* A stream of prompts. Fails if it holds pairs, or was not made by the model's own tokenizer. */
tn_status tn_stream_reader_for_model(tn_input *input, const tn_lm *lm,
                                     tn_stream_reader **reader) TN_CHECKED;

/* A stream of text documents that carries the model's tokenizer. */
tn_status tn_stream_writer_for_model(int fd, const char *name, const tn_lm *lm,
                                     tn_stream_writer **writer) TN_CHECKED;

#endif
