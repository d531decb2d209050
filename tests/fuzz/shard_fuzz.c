/* Shard directories: read at random as train does, copied out, and verified. */
#include "fuzz/fuzz.h"

#include "base/file.h"
#include "base/size.h"
#include "data/shards.h"

#include <fcntl.h>

static tn_status read_last_document(tn_shards *shards, tn_split part)
{
    uint64_t documents = tn_shards_documents(shards, part), first, count;
    if (documents == 0)
        return TN_OK;
    TN_TRY(tn_shards_document(shards, part, documents - 1, &first, &count));
    PROMISE(count <= tn_shards_tokens(shards, part));
    PROMISE(first <= tn_shards_tokens(shards, part) - count);
    uint32_t ids[256];
    uint8_t roles[256];
    count = tn_min(count, TN_COUNT(ids));
    TN_TRY(tn_shards_read(shards, part, first, count, ids, roles));
    for (size_t i = 0; i < count; i++)
        PROMISE(ids[i] < tn_vocab_size(tn_shards_vocab(shards)) && roles[i] <= TN_ROLE_GIVEN);
    return TN_OK;
}

tn_status fuzz(tn_span input)
{
    put_folder("shards", input);
    TN_OWNED(tn_shards) *shards = NULL;
    TN_TRY(tn_shards_open("shards", &shards));
    TN_TRY(read_last_document(shards, TN_SPLIT_TRAIN));
    TN_TRY(read_last_document(shards, TN_SPLIT_VAL));

    TN_CLOSED int nowhere = open("/dev/null", O_WRONLY);
    TN_OWNED(tn_stream_writer) *stream = NULL;
    TN_TRY(tn_stream_writer_create(nowhere, "nowhere", tn_shards_vocab(shards),
                                   tn_shards_content(shards), &stream));
    TN_TRY(tn_shards_copy(shards, NULL, tn_stream_sink(stream), NULL));
    return tn_shards_verify(shards, NULL);
}
