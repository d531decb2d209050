/* The scorer's task loss: cross-entropy over ids, a text, a token stream or a shard directory. */
#include "score/scorer.h"

#include "base/size.h"
#include "tokenizer/bulk.h"

#include <math.h>

enum {
    BATCH_ROWS = 2048
};

static tn_status report_example(tn_scorer *scorer)
{
    if (!scorer->has_unreported_example)
        return TN_OK;
    scorer->has_unreported_example = false;
    scorer->totals.examples++;
    return tn_scorer_notify(scorer, TN_SCORED_EXAMPLE);
}

static tn_status take_token(void *state, const tn_scored_token *token)
{
    tn_scorer *scorer = state;
    if (token->sequence != scorer->example.index)
        TN_TRY(report_example(scorer));
    if (!scorer->has_unreported_example)
        scorer->example = (tn_example_result){token->sequence};
    scorer->has_unreported_example = true;
    scorer->example.tokens++;
    scorer->example.logprob -= token->loss;
    scorer->token.position = token->position;
    scorer->token.id = token->id;
    scorer->token.logprob = -token->loss;
    return tn_scorer_notify(scorer, TN_SCORED_TOKEN);
}

static bool take_batch(void *state, const tn_score *score)
{
    tn_scorer *scorer = state;
    double tokens = (double)score->tokens, bytes = (double)score->bytes;
    scorer->totals.tokens = score->tokens;
    scorer->totals.loss = score->loss_sum / tokens;
    scorer->totals.perplexity = exp(scorer->totals.loss);
    scorer->totals.bits_per_byte = score->loss_sum / M_LN2 / bytes;
    scorer->lengths.count = score->truncated_pairs;
    if (scorer->input && bytes > 0)
        tn_scorer_expect(scorer, tokens * tn_input_expected_size(scorer->input) / bytes);
    scorer->batch_status = tn_scorer_notify(scorer, TN_SCORED_BATCH);
    if (scorer->batch_status != TN_OK)
        scorer->room = 0;
    return scorer->batch_status == TN_OK;
}

tn_status tn_loss_open(tn_scorer *scorer)
{
    const tn_lm *lm = scorer->lm;
    tn_runner_options capacity = {tn_max(BATCH_ROWS, lm->context), BATCH_ROWS};
    tn_score_options options = {.context = lm->context,
                                .stride = scorer->stride,
                                .progress = take_batch,
                                .observe = take_token,
                                .state = scorer,
                                .bos_from = lm->vocab};
    TN_TRY(tn_runner_create(lm->model, &capacity, &scorer->runner));
    return tn_windows_create(scorer->runner, lm->vocab, &options, &scorer->windows);
}

tn_status tn_loss_flush(tn_scorer *scorer)
{
    TN_TRY(tn_windows_flush(scorer->windows));
    TN_TRY(scorer->batch_status);
    return report_example(scorer);
}

/* `limit` counts targets, and the first token of a text is none. It never cuts a pair. */
tn_status tn_loss_add(tn_scorer *scorer, const uint32_t *ids, size_t count, tn_role role)
{
    for (size_t i = 0; i < count && scorer->room > 0; i++) {
        if (scorer->lm->config.has_encoder)
            scorer->pair_targets += role == TN_ROLE_TARGET;
        else
            scorer->room -= role == TN_ROLE_TARGET && scorer->is_mid_example;
        scorer->is_mid_example = true;
        TN_TRY(tn_windows_add(scorer->windows, &ids[i], 1, role));
    }
    return TN_OK;
}

tn_status tn_loss_end_example(tn_scorer *scorer)
{
    scorer->is_mid_example = false;
    if (scorer->lm->config.has_encoder) {
        if (scorer->room == 0)
            return TN_OK;
        scorer->room -= tn_min(scorer->room, scorer->pair_targets + 1); /* with the end token */
        scorer->pair_targets = 0;
    }
    return tn_windows_end_sequence(scorer->windows);
}

tn_status tn_loss_begin_text(tn_scorer *scorer)
{
    uint32_t begin = tn_vocab_special(scorer->lm->vocab, TN_BEGIN_TEXT);
    bool is_due =
        begin != TN_NO_TOKEN && !scorer->is_mid_example && !scorer->lm->config.has_encoder;
    tn_windows_mark_text(scorer->windows);
    return is_due ? tn_loss_add(scorer, &begin, 1, TN_ROLE_GIVEN) : TN_OK;
}

static tn_status check_tokens(const tn_lm *lm, const tn_vocab *vocab, tn_content content,
                              const char *name)
{
    if (content == TN_CONTENT_PREFERENCES)
        return tn_fail(TN_ERROR_DATA,
                       "%s: holds preferences, whose loss needs a reference model; train logs it",
                       name);
    TN_TRY(tn_check_content(&lm->config, content, name));
    return tn_lm_check_vocab(lm, vocab, name);
}

static tn_status add_shards(tn_scorer *scorer, const char *path)
{
    TN_OWNED(tn_shards) *shards = NULL;
    TN_TRY(tn_shards_open(path, &shards));
    tn_content content = tn_shards_content(shards);
    TN_TRY(check_tokens(scorer->lm, tn_shards_vocab(shards), content, path));

    tn_split split = tn_shards_tokens(shards, TN_SPLIT_VAL) > 0 ? TN_SPLIT_VAL : TN_SPLIT_TRAIN;
    if (tn_was_set(&scorer->handle, "part"))
        split = scorer->split;
    if (content == TN_CONTENT_TEXT)
        tn_scorer_expect(scorer, (double)tn_shards_tokens(shards, split));
    return tn_windows_add_split(scorer->windows, shards, split, scorer->limit);
}

/* Documents of plain text are joined as a shard directory joins them. */
static tn_status add_stream(tn_scorer *scorer, tn_input *input)
{
    TN_OWNED(tn_stream_reader) *reader = NULL;
    TN_TRY(tn_stream_reader_create(input, &reader));
    tn_content content = tn_stream_content(reader);
    TN_TRY(check_tokens(scorer->lm, tn_stream_vocab(reader), content, tn_input_name(input)));
    uint32_t separator = tn_vocab_special(scorer->lm->vocab, TN_END_OF_TEXT);
    uint32_t bos = tn_vocab_special(scorer->lm->vocab, TN_BEGIN_TEXT);

    for (tn_run run = {0}; scorer->room > 0;) {
        bool follows_document = run.ends_document, ended;
        TN_TRY(tn_stream_read(reader, &run, &ended));
        if (ended)
            break;
        if (content == TN_CONTENT_TEXT)
            tn_windows_mark_text(scorer->windows);
        if (content == TN_CONTENT_TEXT && run.count > 0 && run.ids[0] != bos)
            TN_TRY(tn_loss_begin_text(scorer));
        if (follows_document && content == TN_CONTENT_TEXT && separator != TN_NO_TOKEN)
            TN_TRY(tn_loss_add(scorer, &separator, 1, TN_ROLE_TARGET));
        TN_TRY(tn_loss_add(scorer, run.ids, run.count, run.role));
        if (run.ends_document && content != TN_CONTENT_TEXT)
            TN_TRY(tn_loss_end_example(scorer));
    }
    return TN_OK;
}

/* The encoder calls this inside its own parallel region, which is no place to run a model. */
static tn_status keep_ids(void *kept, const uint32_t *ids, size_t count, unsigned flags)
{
    (void)flags;
    return tn_ids_append(kept, ids, count);
}

/* Encodes block by block, so that memory does not grow with the text. */
static tn_status add_text(tn_scorer *scorer, tn_input *input)
{
    tn_text_chunk chunk = {.file = tn_input_name(input)};
    TN_TRY(tn_check_content(&scorer->lm->config, TN_CONTENT_TEXT, chunk.file));
    tn_syntax syntax = tn_input_syntax(input);
    if (syntax != TN_SYNTAX_PLAIN)
        tn_warn(syntax == TN_SYNTAX_JSON
                    ? "%s: looks like JSON, whose syntax is scored as text; use `jsonl` FIELD, or "
                      "for one loss pipe it through tok -v MODEL --jsonl FIELD or --chat"
                    : "%s: looks like a table, whose syntax is scored as text; use `csv` COLUMN, "
                      "or for one loss pipe it through tok -v MODEL --csv COLUMN",
                chunk.file);
    TN_TRY(tn_loss_begin_text(scorer));
    TN_OWNED(tn_bulk) *encoder = NULL;
    tn_bulk_options options = {.threads = 1, .writer = keep_ids, .state = &scorer->ids};
    TN_TRY(tn_bulk_create(scorer->lm->vocab, &options, &encoder));

    scorer->input = input;
    while (chunk.end != TN_DOCUMENT_ENDS && scorer->room > 0) {
        TN_TRY(tn_input_block(input, &chunk.text));
        chunk.end = chunk.text.size == 0 ? TN_DOCUMENT_ENDS : TN_TEXT_GOES_ON;
        scorer->ids.count = 0;
        TN_TRY(tn_send_chunk(tn_bulk_sink(encoder), chunk));
        if (chunk.end == TN_DOCUMENT_ENDS)
            TN_TRY(tn_bulk_finish(encoder, &(tn_bulk_totals){0}));
        TN_TRY(tn_loss_add(scorer, scorer->ids.data, scorer->ids.count, TN_ROLE_TARGET));
    }
    return TN_OK;
}

tn_status tn_loss_add_file(tn_scorer *scorer, const char *path)
{
    if (strcmp(path, "-") != 0 && tn_is_folder(path))
        return add_shards(scorer, path);
    TN_OWNED(tn_input) *input = NULL;
    bool is_stream;
    TN_TRY(tn_input_open(path, TN_INPUT_TEXT, &input));
    TN_TRY(tn_stream_detect(input, &is_stream));
    tn_scorer_expect(scorer, 0);
    TN_TRY(is_stream ? add_stream(scorer, input) : add_text(scorer, input));
    return scorer->is_mid_example ? tn_loss_end_example(scorer) : TN_OK;
}
