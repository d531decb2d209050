/* Writing a shard directory: its splits and its manifest. shard_layout.h has the layout. */
#include "data/shard_writer.h"

#include "base/file.h"
#include "base/memory.h"
#include "data/document_buffer.h"
#include "data/packed_ids.h"

#include <fcntl.h>
#include <math.h>
#include <unistd.h>

enum {
    REPORT_EVERY = 1 << 16 /* tokens and runs */
};

struct shard_writer {
    const tn_vocab *vocab;
    tn_shard_options options;
    shard_folder *folder;
    shard_manifest manifest;
    sequence_writer sequences[2];
    document_buffer *buffer; /* for a split by hash */
    bool is_held_out;        /* the latest example, which goes by the hash of its first document */
    bool has_val_start;
    uint64_t val_start; /* the first token of the validation split */
    uint64_t tokens_added, work_since_report;
    tn_shard_progress pulse; /* reports tokens_added, whatever else is being counted */
};

static tn_status report_added(void *context, uint64_t ignored __attribute__((unused)))
{
    const shard_writer *writer = context;
    return tn_shard_report(&writer->options.progress, writer->tokens_added);
}

static column_ref ref_of(const shard_writer *writer, uint32_t sequence)
{
    return (column_ref){shard_folder_descriptor(writer->folder), shard_folder_name(writer->folder),
                        &writer->manifest, sequence};
}

tn_status shard_writer_create(const char *path, const tn_vocab *vocab, tn_content content,
                              const tn_shard_options *options, shard_writer **result)
{
    if (!(options->val_fraction >= 0 && options->val_fraction <= 1))
        return tn_fail(TN_ERROR_ARGUMENT, "the validation fraction must be from 0 to 1");
    if (options->file_tokens < 1 || options->file_tokens > TN_SHARD_FILE_TOKEN_LIMIT)
        return tn_fail(TN_ERROR_ARGUMENT, "a shard file holds from 1 to 2^32 tokens");
    TN_OWNED(shard_writer) *writer = NULL;
    TN_TRY(TN_ALLOC(writer, 1));
    writer->vocab = vocab;
    writer->options = *options;
    writer->pulse = (tn_shard_progress){report_added, writer};
    writer->manifest = (shard_manifest){
        .magic = SHARD_MAGIC,
        .version = tn_content_version(content),
        .content = content,
        .id_width = ids_width(vocab),
        .separator =
            content == TN_CONTENT_TEXT ? tn_vocab_special(vocab, TN_END_OF_TEXT) : TN_NO_TOKEN,
        .file_items = options->file_tokens,
        .tokenizer_size = tn_vocab_blob(vocab).size,
    };
    TN_TRY(shard_folder_create(path, &writer->folder));
    for (uint32_t i = 0; i < TN_COUNT(writer->sequences); i++)
        TN_TRY(sequence_writer_open(&writer->sequences[i], ref_of(writer, i)));
    if (options->by_hash)
        TN_TRY(document_buffer_create(vocab, writer->folder, &writer->buffer));
    *result = TN_TAKE(writer);
    return TN_OK;
}

tn_status shard_writer_add(shard_writer *writer, const tn_run *run)
{
    writer->tokens_added += run->count;
    writer->work_since_report += run->count + 1;
    if (writer->work_since_report >= REPORT_EVERY) {
        writer->work_since_report = 0;
        TN_TRY(report_added(writer, 0));
    }
    if (!writer->buffer)
        return sequence_append(&writer->sequences[0], run);
    TN_TRY(document_buffer_add(writer->buffer, run));
    if (!run->ends_document)
        return TN_OK;
    uint64_t written = writer->sequences[writer->is_held_out].counts.documents;
    if (written % tn_example_documents(writer->manifest.content) == 0)
        writer->is_held_out = document_buffer_hash(writer->buffer) < writer->options.val_fraction;
    return document_buffer_drain(writer->buffer, &writer->sequences[writer->is_held_out],
                                 &writer->pulse);
}

void shard_writer_start_validation(shard_writer *writer)
{
    writer->has_val_start = true;
    writer->val_start = writer->sequences[0].counts.tokens;
}

/* floor(count * (1 - fraction)), with the fraction read as the decimal that the user wrote: in
 * floating point, 10 * (1 - 0.9) is less than 1. */
static uint64_t kept_for_training(uint64_t count, double val_fraction)
{
    const uint64_t whole = 1000000000000;
    uint64_t kept = whole - (uint64_t)llround(val_fraction * (double)whole);
    return (uint64_t)(__extension__(unsigned __int128) count * kept / whole);
}

/* For plain text: the tokens from `val_start` on, and the documents that start among them. */
static tn_status rest_from_token(sequence_reader *sequence, uint64_t val_start, shard_range *rest)
{
    uint64_t high = sequence->counts.documents;
    uint64_t low = val_start == sequence->counts.tokens ? high : 0;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        uint64_t start;
        uint64_t end;
        TN_TRY(sequence_document(sequence, middle, &start, &end));
        if (start < val_start)
            low = middle + 1;
        else
            high = middle;
    }
    *rest = (shard_range){.first_token = val_start, .first_document = low};
    return TN_OK;
}

/* For conversations and pairs: the last examples, but not all of them unless that was asked. */
static tn_status rest_of_documents(sequence_reader *sequence, double fraction, shard_range *rest)
{
    uint64_t together = tn_example_documents(sequence->manifest->content);
    uint64_t examples = sequence->counts.documents / together;
    uint64_t kept = together * tn_max(kept_for_training(examples, fraction), fraction < 1);
    uint64_t end;
    *rest = (shard_range){.first_token = sequence->counts.tokens, .first_document = kept};
    if (kept < sequence->counts.documents)
        TN_TRY(sequence_document(sequence, kept, &rest->first_token, &end));
    return TN_OK;
}

/* Makes the end of sequence 0 the validation split. That end is all that is read back. */
static tn_status split_at_end(shard_writer *writer)
{
    TN_SCOPED(sequence_reader) sequence = {0};
    TN_TRY(sequence_reader_open(&sequence, ref_of(writer, 0), tn_vocab_size(writer->vocab)));
    shard_counts all = sequence.counts;
    double fraction = writer->options.val_fraction;
    uint64_t val_start =
        writer->has_val_start ? writer->val_start : kept_for_training(all.tokens, fraction);

    shard_range rest;
    if (writer->manifest.content == TN_CONTENT_TEXT)
        TN_TRY(rest_from_token(&sequence, val_start, &rest));
    else
        TN_TRY(rest_of_documents(&sequence, fraction, &rest));
    rest.tokens = all.tokens - rest.first_token;
    rest.documents = all.documents - rest.first_document;
    TN_TRY(sequence_digest(&sequence, &rest, rest.first_token, &writer->pulse, &rest.digest));
    writer->manifest.splits[TN_SPLIT_TRAIN] = (shard_range){
        .tokens = rest.first_token,
        .documents = rest.first_document,
        .digest = writer->sequences[0].digest - rest.digest,
    };

    /* A document that lies across the boundary is in both splits. */
    uint64_t start;
    uint64_t end = 0;
    if (rest.first_document > 0)
        TN_TRY(sequence_document(&sequence, rest.first_document - 1, &start, &end));
    if (end > rest.first_token) {
        rest.first_document--;
        rest.documents++;
    }
    shard_range *val = &writer->manifest.splits[TN_SPLIT_VAL];
    *val = rest;
    return sequence_digest(&sequence, val, 0, &writer->pulse, &val->digest);
}

/* Completes the columns, and for now makes each sequence a split. */
static tn_status seal_sequences(shard_writer *writer)
{
    shard_manifest *manifest = &writer->manifest;
    tn_span tokenizer = tn_vocab_blob(writer->vocab);
    manifest->identity = manifest->file_items << 32 | tn_crc32(0, tokenizer.data, tokenizer.size);
    for (size_t i = 0; i < TN_COUNT(writer->sequences); i++) {
        const sequence_writer *sequence = &writer->sequences[i];
        manifest->identity = tn_split_mix(manifest->identity) + sequence->digest;
        manifest->sequences[i] = sequence->counts;
        manifest->splits[i] = (shard_range){
            .sequence = i,
            .tokens = sequence->counts.tokens,
            .documents = sequence->counts.documents,
            .digest = sequence->digest,
        };
    }
    for (size_t i = 0; i < TN_COUNT(writer->sequences); i++)
        TN_TRY(sequence_seal(&writer->sequences[i]));
    return TN_OK;
}

static tn_status write_manifest(const shard_writer *writer)
{
    TN_SCOPED(tn_buffer) bytes = {0};
    tn_span tokenizer = tn_vocab_blob(writer->vocab);
    TN_TRY(tn_buffer_append(&bytes, &writer->manifest, sizeof writer->manifest));
    TN_TRY(tn_buffer_append(&bytes, tokenizer.data, tokenizer.size));
    uint32_t sum = tn_crc32(0, bytes.data, bytes.size);
    TN_TRY(tn_buffer_append(&bytes, &sum, sizeof sum));

    TN_FREED char *name = NULL;
    TN_TRY(tn_format(&name, "%s/" SHARD_MANIFEST, shard_folder_name(writer->folder)));
    TN_CLOSED int fd = openat(shard_folder_descriptor(writer->folder), SHARD_MANIFEST,
                              O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return tn_fail_errno("%s: cannot create", name);
    TN_TRY(tn_write_fully(fd, name, bytes.data, bytes.size));
    return fsync(fd) == 0 ? TN_OK : tn_fail_errno("%s: cannot write", name);
}

tn_status shard_writer_commit(shard_writer *writer, const char *source)
{
    if (writer->tokens_added == 0)
        return tn_fail(TN_ERROR_DATA, "%s: holds no tokens, so nothing was written", source);
    TN_TRY(seal_sequences(writer));
    if (!writer->buffer)
        TN_TRY(split_at_end(writer));
    TN_TRY(write_manifest(writer));
    TN_TRY(report_added(writer, 0));
    return shard_folder_commit(writer->folder);
}

void shard_writer_free(shard_writer *writer)
{
    if (!writer)
        return;
    document_buffer_free(writer->buffer);
    for (size_t i = 0; i < TN_COUNT(writer->sequences); i++)
        sequence_writer_release(&writer->sequences[i]);
    shard_folder_free(writer->folder);
    free(writer);
}

static tn_status add_to_shards(void *writer, const tn_run *run)
{
    return shard_writer_add(writer, run);
}

static tn_status read_stream(tn_stream_reader *reader, tn_run_sink sink)
{
    for (;;) {
        tn_run run;
        bool ended;
        TN_TRY(tn_stream_read(reader, &run, &ended));
        if (ended)
            return TN_OK;
        if (run.count > 0 || run.ends_document)
            TN_TRY(sink.add(sink.state, &run));
    }
}

static tn_status add_stream(shard_writer *writer, tn_stream_reader *reader)
{
    const tn_shard_options *options = &writer->options;
    tn_run_sink shards = {add_to_shards, writer};
    if (!tn_reorders(&options->reorder))
        return read_stream(reader, shards);
    TN_OWNED(reorderer) *work = NULL;
    TN_TRY(reorderer_create(&options->reorder, tn_stream_content(reader), writer->folder,
                            &options->progress, &work));
    TN_TRY(read_stream(reader, reorderer_sink(work)));
    return reorderer_drain(work, shards);
}

tn_status tn_shards_write(tn_stream_reader *reader, const char *path,
                          const tn_shard_options *options)
{
    TN_OWNED(shard_writer) *writer = NULL;
    TN_TRY(shard_writer_create(path, tn_stream_vocab(reader), tn_stream_content(reader), options,
                               &writer));
    TN_TRY(add_stream(writer, reader));
    return shard_writer_commit(writer, tn_stream_name(reader));
}
