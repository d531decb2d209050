/* Shuffling and deduplication by sorting.
 *
 * The tokens go to a scratch file once, as words: an id with its role in the top bit, or the end of
 * a document. Only an entry for each example is sorted:
 *
 *     by a 128-bit hash      brings duplicates together, the earliest first
 *     by a random key        shuffles; with no key, it restores the input's order
 *
 * An example is dropped only after its words have been compared with the earlier one's. So a
 * collision of hashes could at worst let a duplicate through. */
#include "data/reorder.h"

#include "base/hash.h"
#include "base/memory.h"
#include "base/random.h"
#include "data/sorter.h"

enum {
    CHUNK = 1 << 14,            /* words read or written at a time */
    SORTED_IN_MEMORY = 1 << 17, /* 5 MB */
    ROLE_SHIFT = 31,
};

static const uint32_t END_OF_DOCUMENT = UINT32_MAX;

struct reorderer {
    tn_reorder_options options;
    tn_shard_progress progress, pulse; /* the second reports `tokens` */
    uint64_t tokens;                   /* taken in, and later passed on */
    uint64_t example_documents, documents;
    uint64_t first_wanted; /* earlier examples only make later ones duplicates */
    uint64_t duplicates;

    scratch_file words;
    uint32_t chunk[CHUNK], other[CHUNK];
    size_t held;          /* words in `chunk` that have yet to be written */
    sorter_entry example; /* being added */
    sorter_entry kept;    /* the latest that was no duplicate */
    sorter by_hash, by_order;
    tn_run_sink sink;
};

static tn_status report_tokens(void *state, uint64_t ignored __attribute__((unused)))
{
    const reorderer *work = state;
    return tn_shard_report(&work->progress, work->tokens);
}

tn_status reorderer_create(const tn_reorder_options *options, tn_content content,
                           const shard_folder *folder, const tn_shard_progress *progress,
                           reorderer **result)
{
    reorderer *work = NULL;
    TN_TRY(TN_ALLOC(work, 1));
    work->options = *options;
    work->progress = progress ? *progress : (tn_shard_progress){0};
    work->pulse = (tn_shard_progress){report_tokens, work};
    work->example_documents = tn_example_documents(content);
    work->words.folder = folder;
    size_t capacity = options->sorted_in_memory ? options->sorted_in_memory : SORTED_IN_MEMORY;
    work->by_hash = work->by_order = (sorter){capacity, {folder}};
    *result = work;
    return TN_OK;
}

void reorderer_free(reorderer *work)
{
    if (!work)
        return;
    sorter_release(&work->by_hash);
    sorter_release(&work->by_order);
    scratch_file_release(&work->words);
    free(work);
}

static tn_status write_held(reorderer *work)
{
    size_t size = work->held * sizeof *work->chunk;
    work->held = 0;
    TN_TRY(scratch_file_append(&work->words, work->chunk, size));
    return report_tokens(work, 0);
}

/* The hash's second half is the sum of the first half's values so far, as in Fletcher's checksum.
 */
static tn_status add_word(reorderer *work, uint32_t word)
{
    uint64_t *hash = work->example.key;
    hash[0] = tn_split_mix(hash[0] + word + 1);
    hash[1] += hash[0];
    work->example.count++;
    work->chunk[work->held++] = word;
    return work->held == CHUNK ? write_held(work) : TN_OK;
}

static tn_status keep(reorderer *work, sorter_entry entry)
{
    uint64_t key = tn_random(work->options.seed, TN_RANDOM_SHUFFLE);
    entry.key[0] = work->options.shuffle ? tn_random(key, entry.number - work->first_wanted) : 0;
    entry.key[1] = 0;
    return sorter_add(&work->by_order, &entry);
}

static tn_status add_run(void *state, const tn_run *run)
{
    reorderer *work = state;
    work->tokens += run->count;
    for (size_t i = 0; i < run->count; i++)
        TN_TRY(add_word(work, run->ids[i] | (uint32_t)run->role << ROLE_SHIFT));
    if (!run->ends_document)
        return TN_OK;
    TN_TRY(add_word(work, END_OF_DOCUMENT));
    if (++work->documents % work->example_documents != 0)
        return TN_OK;
    sorter_entry whole = work->example;
    work->example = (sorter_entry){.number = whole.number + 1, .first = whole.first + whole.count};
    return work->options.dedup ? sorter_add(&work->by_hash, &whole) : keep(work, whole);
}

tn_run_sink reorderer_sink(reorderer *work)
{
    return (tn_run_sink){add_run, work};
}

static tn_status read_words(reorderer *work, uint64_t first, size_t count, uint32_t *words)
{
    TN_TRY(report_tokens(work, 0));
    return scratch_file_read(&work->words, first * sizeof *words, words, count * sizeof *words);
}

static tn_status is_same_as_kept(reorderer *work, const sorter_entry *entry, bool *is_same)
{
    const sorter_entry *kept = &work->kept;
    *is_same = entry->count == kept->count && memcmp(entry->key, kept->key, sizeof kept->key) == 0;
    for (uint64_t done = 0; *is_same && done < entry->count; done += CHUNK) {
        size_t count = tn_min(CHUNK, entry->count - done);
        TN_TRY(read_words(work, entry->first + done, count, work->chunk));
        TN_TRY(read_words(work, kept->first + done, count, work->other));
        *is_same = memcmp(work->chunk, work->other, count * sizeof *work->chunk) == 0;
    }
    return TN_OK;
}

static tn_status keep_if_new(void *state, const sorter_entry *entry)
{
    reorderer *work = state;
    bool is_duplicate;
    TN_TRY(is_same_as_kept(work, entry, &is_duplicate));
    if (!is_duplicate)
        work->kept = *entry;
    if (entry->number < work->first_wanted)
        return TN_OK;
    work->duplicates += is_duplicate;
    return is_duplicate ? TN_OK : keep(work, *entry);
}

/* Strips the roles from the words as it goes. */
static tn_status pass_on_words(reorderer *work, uint32_t *words, size_t count)
{
    for (size_t at = 0; at < count;) {
        uint32_t role = words[at] == END_OF_DOCUMENT ? TN_ROLE_TARGET : words[at] >> ROLE_SHIFT;
        tn_run run = {words + at, 0, role};
        for (; at < count && words[at] != END_OF_DOCUMENT && words[at] >> ROLE_SHIFT == role;
             run.count++)
            words[at++] ^= role << ROLE_SHIFT;
        run.ends_document = at < count && words[at] == END_OF_DOCUMENT;
        at += run.ends_document;
        work->tokens += run.count;
        TN_TRY(work->sink.add(work->sink.state, &run));
    }
    return TN_OK;
}

static tn_status pass_on(void *state, const sorter_entry *entry)
{
    reorderer *work = state;
    for (uint64_t done = 0; done < entry->count; done += CHUNK) {
        size_t count = tn_min(CHUNK, entry->count - done);
        TN_TRY(read_words(work, entry->first + done, count, work->chunk));
        TN_TRY(pass_on_words(work, work->chunk, count));
    }
    return TN_OK;
}

tn_status reorderer_drain(reorderer *work, tn_run_sink sink)
{
    TN_TRY(write_held(work));
    TN_TRY(sorter_drain(&work->by_hash, keep_if_new, work, &work->pulse));
    sorter_release(&work->by_hash);
    work->sink = sink;
    work->tokens = 0;
    TN_TRY(sorter_drain(&work->by_order, pass_on, work, &work->pulse));
    if (work->options.counts)
        *work->options.counts =
            (tn_reorder_counts){work->example.number - work->first_wanted, work->duplicates};
    return TN_OK;
}

tn_status tn_shards_copy_reordered(tn_shards *shards, const tn_split *split,
                                   const tn_reorder_options *options, tn_stream_writer *stream,
                                   const tn_shard_progress *progress)
{
    if (!tn_reorders(options))
        return tn_shards_copy(shards, split, tn_stream_sink(stream), progress);
    TN_OWNED(reorderer) *work = NULL;
    TN_TRY(reorderer_create(options, tn_shards_content(shards), NULL, progress, &work));
    if (options->dedup && split && *split == TN_SPLIT_VAL) {
        TN_TRY(tn_shards_copy(shards, &(tn_split){TN_SPLIT_TRAIN}, reorderer_sink(work), NULL));
        work->first_wanted = work->example.number;
    }
    TN_TRY(tn_shards_copy(shards, split, reorderer_sink(work), NULL));
    return reorderer_drain(work, tn_stream_sink(stream));
}
