/* Cutting runs of tokens into windows, and scoring those in batches. */
#include "score/score.h"

#include "base/memory.h"
#include "data/pair.h"

enum {
    READ_SIZE = 1024 /* tokens taken from a shard at once */
};

struct tn_scorer {
    tn_runner *runner;
    const tn_vocab *vocab;
    tn_score_options options;
    tn_score totals;
    uint64_t windows; /* met so far, whoever scored them */

    /* The window being filled, both [context + 1]. targets[i] is tokens[i] if that is yet to be
     * scored, and otherwise TN_NO_TARGET. */
    uint32_t *tokens;
    int32_t *targets;
    size_t count;
    uint64_t run, position; /* of tokens[0] */
    tn_pair pair;           /* for an encoder-decoder, in the window's place */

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
                       name, content == TN_CONTENT_CHAT ? "conversations" : "text");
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

tn_status tn_scorer_create(tn_runner *runner, const tn_vocab *vocab,
                           const tn_score_options *options, tn_scorer **result)
{
    TN_OWNED(tn_scorer) *scorer = NULL;
    TN_TRY(TN_ALLOC(scorer, 1));
    *scorer = (tn_scorer){runner, vocab, *options};
    TN_TRY(complete_options(runner, &scorer->options));
    TN_TRY(TN_ALLOC(scorer->tokens, scorer->options.context + 1));
    TN_TRY(TN_ALLOC(scorer->targets, scorer->options.context + 1));
    TN_TRY(TN_ALLOC(scorer->waiting, runner->options.rows));
    TN_TRY(TN_ALLOC(scorer->losses, runner->options.rows));
    if (runner->model->config.has_encoder)
        TN_TRY(tn_pair_open(&scorer->pair, vocab, scorer->options.context));
    tn_batch_clear(runner->batch);
    *result = TN_TAKE(scorer);
    return TN_OK;
}

void tn_scorer_free(tn_scorer *scorer)
{
    if (!scorer)
        return;
    free(scorer->tokens);
    free(scorer->targets);
    free(scorer->waiting);
    free(scorer->losses);
    tn_pair_release(&scorer->pair);
    free(scorer);
}

const tn_score *tn_scorer_totals(const tn_scorer *scorer)
{
    return &scorer->totals;
}

tn_status tn_scorer_flush(tn_scorer *scorer)
{
    const tn_score_options *options = &scorer->options;
    tn_score *totals = &scorer->totals;
    size_t count = scorer->runner->batch->target_count;
    if (count == 0 || totals->was_stopped)
        return TN_OK;
    TN_TRY(tn_run_scores(scorer->runner, scorer->losses, NULL));
    tn_batch_clear(scorer->runner->batch);

    for (size_t i = 0; i < count; i++) {
        tn_scored_token *token = &scorer->waiting[i];
        token->loss = scorer->losses[i];
        totals->tokens++;
        totals->loss_sum += token->loss;
        if (!tn_vocab_is_special(scorer->vocab, token->id))
            totals->bytes += tn_vocab_piece(scorer->vocab, token->id).size;
        if (options->observe)
            TN_TRY(options->observe(options->state, token));
    }
    totals->was_stopped = options->progress && !options->progress(options->state, totals);
    return TN_OK;
}

static bool is_our_turn(tn_scorer *scorer)
{
    return scorer->windows++ % tn_max(scorer->options.shares, 1) == scorer->options.share;
}

/* Puts the window in the batch, up to its last target: what follows that changes no score. */
static tn_status submit_window(tn_scorer *scorer)
{
    size_t rows = scorer->count ? scorer->count - 1 : 0;
    while (rows > 0 && scorer->targets[rows] == TN_NO_TARGET)
        rows--;
    tn_batch *batch = scorer->runner->batch;
    if (rows > 0 && !is_our_turn(scorer))
        return TN_OK;
    if (rows > 0 && !tn_batch_has_room(batch, rows))
        TN_TRY(tn_scorer_flush(scorer));
    if (rows == 0 || scorer->totals.was_stopped)
        return TN_OK;

    tn_scored_token *next = scorer->waiting + batch->target_count;
    for (size_t i = 1; i <= rows; i++)
        if (scorer->targets[i] != TN_NO_TARGET)
            *next++ = (tn_scored_token){scorer->run, scorer->position + i, scorer->tokens[i]};
    return tn_batch_add(batch, &(tn_example){scorer->tokens, scorer->targets + 1, rows});
}

static tn_status submit_pair(tn_scorer *scorer)
{
    tn_example example = tn_pair_example(&scorer->pair);
    scorer->totals.cut_pairs += tn_pair_length(&scorer->pair) > scorer->options.context;
    tn_pair_clear(&scorer->pair);
    tn_batch *batch = scorer->runner->batch;
    if (!is_our_turn(scorer))
        return TN_OK;
    if (!tn_batch_has_room(batch, example.count) ||
        !tn_batch_has_room(batch->sources, example.source_count))
        TN_TRY(tn_scorer_flush(scorer));
    if (scorer->totals.was_stopped)
        return TN_OK;

    tn_scored_token *next = scorer->waiting + batch->target_count;
    for (size_t i = 0; i < example.count; i++)
        next[i] = (tn_scored_token){scorer->run, i, (uint32_t)example.targets[i]};
    return tn_batch_add(batch, &example);
}

static bool takes_pairs(const tn_scorer *scorer)
{
    return scorer->runner->model->config.has_encoder;
}

static void slide_window(tn_scorer *scorer)
{
    size_t stride = scorer->options.stride;
    scorer->count -= stride;
    scorer->position += stride;
    memmove(scorer->tokens, scorer->tokens + stride, scorer->count * sizeof *scorer->tokens);
    for (size_t i = 0; i < scorer->count; i++)
        scorer->targets[i] = TN_NO_TARGET;
}

tn_status tn_scorer_add(tn_scorer *scorer, const uint32_t *ids, size_t count, tn_role role)
{
    for (size_t i = 0; i < count; i++) {
        if (takes_pairs(scorer)) {
            tn_pair_add(&scorer->pair, ids[i], role);
            continue;
        }
        scorer->tokens[scorer->count] = ids[i];
        scorer->targets[scorer->count++] = role == TN_ROLE_TARGET ? (int32_t)ids[i] : TN_NO_TARGET;
        if (scorer->count > scorer->options.context) {
            TN_TRY(submit_window(scorer));
            slide_window(scorer);
        }
    }
    return TN_OK;
}

tn_status tn_scorer_end_run(tn_scorer *scorer)
{
    TN_TRY(takes_pairs(scorer) ? submit_pair(scorer) : submit_window(scorer));
    scorer->count = 0;
    scorer->position = 0;
    scorer->run++;
    return TN_OK;
}

/* Tokens of a part that make one run. The first `given` are read but not scored. */
typedef struct excerpt {
    uint64_t first, count, given;
} excerpt;

static tn_status add_excerpt(tn_scorer *scorer, tn_shards *shards, tn_split part, excerpt run)
{
    uint32_t ids[READ_SIZE];
    uint8_t roles[READ_SIZE];
    for (uint64_t done = 0; done < run.count && !scorer->totals.was_stopped; done += READ_SIZE) {
        size_t count = tn_min(READ_SIZE, run.count - done);
        TN_TRY(tn_shards_read(shards, part, run.first + done, count, ids, roles));
        for (size_t i = 0; i < count; i++)
            TN_TRY(tn_scorer_add(scorer, &ids[i], 1,
                                 done + i < run.given ? TN_ROLE_GIVEN : (tn_role)roles[i]));
    }
    return tn_scorer_end_run(scorer);
}

/* floor(a * b / c), without overflow. */
static uint64_t scaled(uint64_t a, uint64_t b, uint64_t c)
{
    return (uint64_t)((unsigned __int128)a * b / c);
}

static tn_status add_text(tn_scorer *scorer, tn_shards *shards, tn_split part, uint64_t cap)
{
    size_t context = scorer->options.context, stride = scorer->options.stride;
    uint64_t tokens = tn_shards_tokens(shards, part);
    uint64_t windows = 1 + (tokens > context ? tn_divide_up(tokens - 1 - context, stride) : 0);
    uint64_t chosen = tn_max(1, cap / stride);
    if (cap == 0 || cap >= tokens || chosen >= windows)
        return add_excerpt(scorer, shards, part, (excerpt){0, tokens});

    for (uint64_t i = 0; i < chosen && !scorer->totals.was_stopped; i++) {
        uint64_t first = scaled(i, windows, chosen) * stride;
        excerpt window = {first, tn_min(context + 1, tokens - first),
                          first ? context + 1 - stride : 0};
        scorer->run = 0;
        scorer->position = first;
        TN_TRY(add_excerpt(scorer, shards, part, window));
    }
    return TN_OK;
}

static tn_status add_documents(tn_scorer *scorer, tn_shards *shards, tn_split part, uint64_t cap)
{
    uint64_t tokens = tn_shards_tokens(shards, part), documents = tn_shards_documents(shards, part);
    uint64_t chosen = documents;
    if (cap > 0 && cap < tokens)
        chosen = tn_max(1, scaled(documents, cap, tokens));

    for (uint64_t i = 0; i < chosen && !scorer->totals.was_stopped; i++) {
        excerpt document = {0};
        scorer->run = scaled(i, documents, chosen);
        TN_TRY(tn_shards_document(shards, part, scorer->run, &document.first, &document.count));
        TN_TRY(add_excerpt(scorer, shards, part, document));
    }
    return TN_OK;
}

tn_status tn_score_split(tn_runner *runner, tn_shards *shards, tn_split part, uint64_t cap,
                         const tn_score_options *options, tn_score *score)
{
    tn_content content = tn_shards_content(shards);
    TN_TRY(tn_check_content(&runner->model->config, content, tn_shards_path(shards)));
    TN_OWNED(tn_scorer) *scorer = NULL;
    TN_TRY(tn_scorer_create(runner, tn_shards_vocab(shards), options, &scorer));
    if (content == TN_CONTENT_TEXT)
        TN_TRY(add_text(scorer, shards, part, cap));
    else
        TN_TRY(add_documents(scorer, shards, part, cap));
    TN_TRY(tn_scorer_flush(scorer));
    *score = scorer->totals;
    return TN_OK;
}
