/* Sliding-window evaluation: splitting sequences into windows, and scoring those in batches. */
#include "score/windows.h"

#include "base/memory.h"
#include "data/pair.h"

enum {
    READ_SIZE = 1024 /* tokens taken from a shard at once */
};

struct tn_windows {
    tn_runner *runner;
    const tn_vocab *vocab;
    tn_score_options options;
    tn_score totals;
    uint64_t seen; /* windows so far, whichever rank scored them */

    /* The window being filled, both [context + 1]. targets[i] is tokens[i] if that is yet to be
     * scored, and otherwise TN_NO_TARGET. */
    uint32_t *tokens;
    int32_t *targets;
    size_t count;
    uint64_t sequence, position; /* of tokens[0] */
    uint32_t bos;                /* or TN_NO_TOKEN, unless the sequence is text that gets one */
    tn_pair pair;                /* replaces the window for an encoder-decoder */

    /* For each target in the runner's batch. */
    tn_scored_token *waiting;
    float *losses;
};

tn_status tn_check_content(const tn_config *config, tn_content content, const char *name)
{
    if (config->has_encoder == (content == TN_CONTENT_PAIRS))
        return TN_OK;
    if (config->has_encoder)
        return tn_fail(TN_ERROR_DATA,
                       "%s: holds %s, but an encoder-decoder takes only pairs; use tok --pairs",
                       name, content == TN_CONTENT_TEXT ? "text" : "conversations");
    if (config->architecture == TN_ENCDEC)
        return tn_fail(TN_ERROR_DATA,
                       "%s: holds pairs, which need an encoder, but this model's was turned off",
                       name);
    return tn_fail(TN_ERROR_DATA, "%s: holds pairs, but a %s model is a decoder alone", name,
                   tn_architecture_names[config->architecture]);
}

static tn_status complete_options(const tn_runner *runner, tn_score_options *options)
{
    size_t longest = tn_min(runner->model->config.context, runner->options.rows);
    if (options->context == 0)
        options->context = longest;
    if (options->stride == 0)
        options->stride = options->context;
    if (options->context > longest)
        return tn_fail(TN_ERROR_ARGUMENT, "a context of %zu is longer than the model's %zu",
                       options->context, longest);
    if (options->stride > options->context)
        return tn_fail(TN_ERROR_ARGUMENT, "a stride of %zu is longer than the context of %zu",
                       options->stride, options->context);
    return TN_OK;
}

tn_status tn_windows_create(tn_runner *runner, const tn_vocab *vocab,
                            const tn_score_options *options, tn_windows **result)
{
    TN_OWNED(tn_windows) *windows = NULL;
    TN_TRY(TN_ALLOC(windows, 1));
    *windows = (tn_windows){runner, vocab, *options, .bos = TN_NO_TOKEN};
    TN_TRY(complete_options(runner, &windows->options));
    TN_TRY(TN_ALLOC(windows->tokens, windows->options.context + 1));
    TN_TRY(TN_ALLOC(windows->targets, windows->options.context + 1));
    TN_TRY(TN_ALLOC(windows->waiting, runner->options.rows));
    TN_TRY(TN_ALLOC(windows->losses, runner->options.rows));
    if (runner->model->config.has_encoder)
        TN_TRY(tn_pair_open(&windows->pair, vocab, windows->options.context));
    tn_batch_clear(runner->batch);
    *result = TN_TAKE(windows);
    return TN_OK;
}

void tn_windows_free(tn_windows *windows)
{
    if (!windows)
        return;
    free(windows->tokens);
    free(windows->targets);
    free(windows->waiting);
    free(windows->losses);
    tn_pair_release(&windows->pair);
    free(windows);
}

const tn_score *tn_windows_totals(const tn_windows *windows)
{
    return &windows->totals;
}

tn_status tn_windows_flush(tn_windows *windows)
{
    const tn_score_options *options = &windows->options;
    tn_score *totals = &windows->totals;
    size_t count = windows->runner->batch->target_count;
    if (count == 0 || totals->was_stopped)
        return TN_OK;
    TN_TRY(tn_run_scores(windows->runner, windows->losses, NULL));
    tn_batch_clear(windows->runner->batch);

    for (size_t i = 0; i < count; i++) {
        tn_scored_token *token = &windows->waiting[i];
        token->loss = windows->losses[i];
        totals->tokens++;
        totals->loss_sum += token->loss;
        if (!tn_vocab_is_special(windows->vocab, token->id))
            totals->bytes += tn_vocab_piece(windows->vocab, token->id).size;
        if (options->observe)
            TN_TRY(options->observe(options->state, token));
    }
    totals->was_stopped = options->progress && !options->progress(options->state, totals);
    return TN_OK;
}

static bool belongs_to_this_rank(tn_windows *windows)
{
    return windows->seen++ % tn_max(windows->options.rank_count, 1) == windows->options.rank;
}

/* Puts the window in the batch, up to its last target: what follows that changes no score. */
static tn_status submit_window(tn_windows *windows)
{
    size_t rows = windows->count ? windows->count - 1 : 0;
    while (rows > 0 && windows->targets[rows] == TN_NO_TARGET)
        rows--;
    tn_batch *batch = windows->runner->batch;
    if (rows > 0 && !belongs_to_this_rank(windows))
        return TN_OK;
    if (rows > 0 && !tn_batch_has_room(batch, rows))
        TN_TRY(tn_windows_flush(windows));
    if (rows == 0 || windows->totals.was_stopped)
        return TN_OK;

    tn_scored_token *next = windows->waiting + batch->target_count;
    for (size_t i = 1; i <= rows; i++)
        if (windows->targets[i] != TN_NO_TARGET)
            *next++ = (tn_scored_token){windows->sequence, windows->position + i,
                                        (uint32_t)windows->targets[i]};
    return tn_batch_add(batch, &(tn_example){windows->tokens, windows->targets + 1, rows});
}

static tn_status submit_pair(tn_windows *windows)
{
    tn_example example = tn_pair_example(&windows->pair);
    windows->totals.truncated_pairs += tn_pair_length(&windows->pair) > windows->options.context;
    tn_pair_clear(&windows->pair);
    tn_batch *batch = windows->runner->batch;
    if (!belongs_to_this_rank(windows))
        return TN_OK;
    if (!tn_batch_has_room(batch, example.count) ||
        !tn_batch_has_room(batch->sources, example.source_count))
        TN_TRY(tn_windows_flush(windows));
    if (windows->totals.was_stopped)
        return TN_OK;

    tn_scored_token *next = windows->waiting + batch->target_count;
    for (size_t i = 0; i < example.count; i++)
        next[i] = (tn_scored_token){windows->sequence, i, (uint32_t)example.targets[i]};
    return tn_batch_add(batch, &example);
}

static bool takes_pairs(const tn_windows *windows)
{
    return windows->runner->model->config.has_encoder;
}

void tn_windows_mark_text(tn_windows *windows)
{
    const tn_vocab *vocab = windows->options.bos_from;
    if (vocab && !takes_pairs(windows))
        windows->bos = tn_vocab_special(vocab, TN_BEGIN_TEXT);
}

/* How many tokens stay at the start of every window. */
static size_t pinned_count(const tn_windows *windows)
{
    return windows->bos != TN_NO_TOKEN && windows->options.context > 1;
}

/* Gives the model BOS before `id`, if that begins a document. */
static void put_bos_before(tn_windows *windows, uint32_t id)
{
    if (windows->bos == TN_NO_TOKEN || id == windows->bos)
        return;
    if (windows->count == 0) {
        windows->tokens[0] = windows->bos;
        windows->targets[windows->count++] = TN_NO_TARGET;
    }
    uint32_t *last = &windows->tokens[windows->count - 1];
    if (*last == tn_vocab_special(windows->vocab, TN_END_OF_TEXT))
        *last = windows->bos;
}

static void slide_window(tn_windows *windows)
{
    size_t pinned = pinned_count(windows);
    size_t stride = tn_min(windows->options.stride, windows->options.context - pinned);
    windows->count -= stride;
    windows->position += stride;
    memmove(windows->tokens + pinned, windows->tokens + pinned + stride,
            (windows->count - pinned) * sizeof *windows->tokens);
    for (size_t i = 0; i < windows->count; i++)
        windows->targets[i] = TN_NO_TARGET;
}

tn_status tn_windows_add(tn_windows *windows, const uint32_t *ids, size_t count, tn_role role)
{
    for (size_t i = 0; i < count; i++) {
        if (takes_pairs(windows)) {
            tn_pair_add(&windows->pair, ids[i], role);
            continue;
        }
        put_bos_before(windows, ids[i]);
        windows->tokens[windows->count] = ids[i];
        windows->targets[windows->count++] =
            role == TN_ROLE_TARGET ? (int32_t)ids[i] : TN_NO_TARGET;
        if (windows->count > windows->options.context) {
            TN_TRY(submit_window(windows));
            slide_window(windows);
        }
    }
    return TN_OK;
}

tn_status tn_windows_end_sequence(tn_windows *windows)
{
    TN_TRY(takes_pairs(windows) ? submit_pair(windows) : submit_window(windows));
    windows->count = 0;
    windows->position = 0;
    windows->bos = TN_NO_TOKEN;
    windows->sequence++;
    return TN_OK;
}

/* Tokens of a split that make one sequence. The first `given` are read but not scored. */
typedef struct excerpt {
    uint64_t first, count, given;
} excerpt;

static tn_status add_excerpt(tn_windows *windows, tn_shards *shards, tn_split split, excerpt range)
{
    uint32_t ids[READ_SIZE];
    uint8_t roles[READ_SIZE];
    if (tn_shards_content(shards) == TN_CONTENT_TEXT)
        tn_windows_mark_text(windows);
    for (uint64_t done = 0; done < range.count && !windows->totals.was_stopped; done += READ_SIZE) {
        size_t count = tn_min(READ_SIZE, range.count - done);
        TN_TRY(tn_shards_read(shards, split, range.first + done, count, ids, roles));
        for (size_t i = 0; i < count; i++)
            TN_TRY(tn_windows_add(windows, &ids[i], 1,
                                  done + i < range.given ? TN_ROLE_GIVEN : (tn_role)roles[i]));
    }
    return tn_windows_end_sequence(windows);
}

/* floor(a * b / c), without overflow. */
static uint64_t scaled(uint64_t a, uint64_t b, uint64_t c)
{
    return (uint64_t)((unsigned __int128)a * b / c);
}

/* However it is sampled, the text is one sequence. */
static tn_status add_text(tn_windows *windows, tn_shards *shards, tn_split split, uint64_t limit)
{
    tn_windows_mark_text(windows);
    size_t context = windows->options.context - pinned_count(windows);
    size_t stride = tn_min(windows->options.stride, context);
    uint64_t tokens = tn_shards_tokens(shards, split), sequence = windows->sequence;
    uint64_t count = 1 + (tokens > context ? tn_divide_up(tokens - 1 - context, stride) : 0);
    uint64_t chosen = tn_max(1, limit / stride);
    if (limit == 0 || limit >= tokens || chosen >= count)
        return add_excerpt(windows, shards, split, (excerpt){0, tokens});

    for (uint64_t i = 0; i < chosen && !windows->totals.was_stopped; i++) {
        uint64_t first = scaled(i, count, chosen) * stride;
        excerpt window = {first, tn_min(context + 1, tokens - first),
                          first ? context + 1 - stride : 0};
        windows->sequence = sequence;
        windows->position = first;
        TN_TRY(add_excerpt(windows, shards, split, window));
    }
    return TN_OK;
}

static tn_status add_documents(tn_windows *windows, tn_shards *shards, tn_split split,
                               uint64_t limit)
{
    uint64_t tokens = tn_shards_tokens(shards, split),
             documents = tn_shards_documents(shards, split);
    uint64_t chosen = documents, first_sequence = windows->sequence;
    if (limit > 0 && limit < tokens)
        chosen = tn_max(1, scaled(documents, limit, tokens));

    for (uint64_t i = 0; i < chosen && !windows->totals.was_stopped; i++) {
        excerpt document = {0};
        uint64_t index = scaled(i, documents, chosen);
        windows->sequence = first_sequence + index;
        TN_TRY(tn_shards_document(shards, split, index, &document.first, &document.count));
        TN_TRY(add_excerpt(windows, shards, split, document));
    }
    windows->sequence = first_sequence + documents;
    return TN_OK;
}

tn_status tn_windows_add_split(tn_windows *windows, tn_shards *shards, tn_split split,
                               uint64_t limit)
{
    return tn_shards_content(shards) == TN_CONTENT_TEXT
               ? add_text(windows, shards, split, limit)
               : add_documents(windows, shards, split, limit);
}

tn_status tn_score_split(tn_runner *runner, tn_shards *shards, tn_split split, uint64_t limit,
                         const tn_score_options *options, tn_score *score)
{
    TN_TRY(tn_check_content(&runner->model->config, tn_shards_content(shards),
                            tn_shards_path(shards)));
    TN_OWNED(tn_windows) *windows = NULL;
    TN_TRY(tn_windows_create(runner, tn_shards_vocab(shards), options, &windows));
    TN_TRY(tn_windows_add_split(windows, shards, split, limit));
    TN_TRY(tn_windows_flush(windows));
    *score = windows->totals;
    return TN_OK;
}
