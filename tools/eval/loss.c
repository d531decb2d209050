/* The loss over a shard directory, a token stream or a text. */
#include "base/size.h"
#include "common/progress.h"
#include "common/tool.h"
#include "eval/eval.h"
#include "eval/report.h"
#include "eval/text.h"
#include "score/score.h"

enum {
    BATCH_ROWS = 2048
};

typedef struct measurement {
    const eval_settings *settings;
    const loaded_model *loaded;
    tn_runner *runner;
    tn_score_options options;

    /* For tokens that arrive piece by piece. */
    tn_scorer *scorer;
    uint64_t room; /* for more targets, under --limit */
    bool is_mid_run;
    double text_bytes; /* in all, if the data is a text and that is known */
} measurement;

static void measurement_release(measurement *work)
{
    tn_scorer_free(work->scorer);
    tn_runner_free(work->runner);
}

static bool show_progress(void *state, const tn_score *score)
{
    const measurement *work = state;
    double tokens = (double)score->tokens;
    if (work->text_bytes > 0 && score->bytes > 0)
        expect_total(work->settings->limit, tokens * work->text_bytes / (double)score->bytes);
    progress_update(tokens, "%s tokens, loss %.4f", abbreviated(tokens).text,
                    score->loss_sum / tokens);
    return true;
}

static tn_status print_token(void *state, const tn_scored_token *token)
{
    const measurement *work = state;
    figure row[] = {
        {"position", (double)token->position, FIGURE_COUNT},
        {"id", token->id, FIGURE_COUNT},
        {"logprob", -token->loss},
        {"text", .kind = FIGURE_TEXT, .text = tn_vocab_piece(work->loaded->vocab, token->id)},
    };
    return print_row(row, TN_COUNT(row), work->settings->json);
}

static tn_status check_tokens(const measurement *work, const tn_vocab *vocab, tn_content content,
                              const char *name)
{
    TN_TRY(tn_check_content(&work->loaded->model->config, content, name));
    return check_tokenizer(work->loaded, vocab, name);
}

static tn_status score_shards(measurement *work, tn_score *score)
{
    const eval_settings *settings = work->settings;
    TN_OWNED(tn_shards) *shards = NULL;
    TN_TRY(tn_shards_open(settings->data, &shards));
    tn_content content = tn_shards_content(shards);
    TN_TRY(check_tokens(work, tn_shards_vocab(shards), content, settings->data));

    tn_split part = tn_shards_tokens(shards, TN_PART_VAL) > 0 ? TN_PART_VAL : TN_PART_TRAIN;
    if (settings->has_split)
        part = settings->part;
    uint64_t total = tn_min(tn_shards_tokens(shards, part), work->room);
    progress_start("tokens", 0, content == TN_CONTENT_TEXT ? (double)total : 0);
    return tn_score_split(work->runner, shards, part, settings->limit, &work->options, score);
}

/* Adds tokens for as long as --limit allows. The first of a run is no target. */
static tn_status feed(measurement *work, const uint32_t *ids, size_t count, tn_role role)
{
    for (size_t i = 0; i < count && work->room > 0; i++) {
        work->room -= role == TN_ROLE_TARGET && work->is_mid_run;
        work->is_mid_run = true;
        TN_TRY(tn_scorer_add(work->scorer, &ids[i], 1, role));
    }
    return TN_OK;
}

/* --limit ends with the pair in which it is reached. */
static tn_status feed_pairs(measurement *work, tn_stream_reader *reader)
{
    for (uint64_t targets = 0;;) {
        tn_run run;
        bool ended;
        TN_TRY(tn_stream_read(reader, &run, &ended));
        if (ended)
            return TN_OK;
        TN_TRY(tn_scorer_add(work->scorer, run.ids, run.count, run.role));
        targets += run.role == TN_ROLE_TARGET ? run.count : 0;
        if (!run.ends_document)
            continue;
        TN_TRY(tn_scorer_end_run(work->scorer));
        if (++targets >= work->room)
            return TN_OK;
    }
}

/* Documents of plain text are joined as a shard directory joins them. */
static tn_status feed_stream(measurement *work, tn_input *input)
{
    TN_OWNED(tn_stream_reader) *reader = NULL;
    TN_TRY(tn_stream_reader_create(input, &reader));
    tn_content content = tn_stream_content(reader);
    TN_TRY(check_tokens(work, tn_stream_vocab(reader), content, tn_input_name(input)));
    if (content == TN_CONTENT_PAIRS)
        return feed_pairs(work, reader);
    uint32_t separator = tn_vocab_special(work->loaded->vocab, TN_END_OF_TEXT);

    tn_run run = {0};
    while (work->room > 0) {
        bool follows_document = run.ends_document, ended;
        TN_TRY(tn_stream_read(reader, &run, &ended));
        if (ended)
            break;
        if (follows_document && content == TN_CONTENT_CHAT) {
            work->is_mid_run = false;
            TN_TRY(tn_scorer_end_run(work->scorer));
        } else if (follows_document && separator != TN_NO_TOKEN) {
            TN_TRY(feed(work, &separator, 1, TN_ROLE_TARGET));
        }
        TN_TRY(feed(work, run.ids, run.count, run.role));
    }
    return tn_scorer_end_run(work->scorer);
}

/* The text gets the tokens that the model's own tokenizer would give it, the first included. */
static tn_status feed_text(measurement *work, tn_input *input)
{
    TN_TRY(tn_check_content(&work->loaded->model->config, TN_CONTENT_TEXT, tn_input_name(input)));
    uint32_t begin = tn_vocab_special(work->loaded->vocab, TN_BEGIN_TEXT);
    if (begin != TN_NO_TOKEN)
        TN_TRY(feed(work, &begin, 1, TN_ROLE_TARGET));
    TN_SCOPED(text_reader) reader = {input, work->loaded->vocab};
    while (!reader.has_ended && work->room > 0) {
        TN_TRY(read_more_tokens(&reader));
        work->text_bytes = tn_input_expected_size(input);
        TN_TRY(feed(work, reader.ids.data, reader.ids.count, TN_ROLE_TARGET));
    }
    return tn_scorer_end_run(work->scorer);
}

static tn_status score_file(measurement *work, tn_score *score)
{
    if (work->settings->has_split)
        return usage_error("--part applies only to a shard directory");
    TN_OWNED(tn_input) *input = NULL;
    bool is_stream;
    TN_TRY(tn_scorer_create(work->runner, work->loaded->vocab, &work->options, &work->scorer));
    TN_TRY(tn_input_open(work->settings->data, TN_INPUT_TEXT, &input));
    TN_TRY(tn_stream_detect(input, &is_stream));

    progress_start("tokens", 0, (double)work->settings->limit);
    TN_TRY(is_stream ? feed_stream(work, input) : feed_text(work, input));
    TN_TRY(tn_scorer_flush(work->scorer));
    *score = *tn_scorer_totals(work->scorer);
    return TN_OK;
}

static tn_status report(const eval_settings *settings, const tn_score *score)
{
    if (score->tokens == 0)
        return tn_fail(TN_ERROR_DATA, "%s: has no token to predict",
                       tn_name_of_path(settings->data));
    warn_of_lengths(&(length_check){TOO_LONG_TRUNCATE, settings->context, score->cut_pairs},
                    "pair");
    double loss = score->loss_sum / (double)score->tokens;
    if (!isfinite(loss))
        warn_of_divergence(settings->checkpoint);
    figure figures[] = {
        {"tokens", (double)score->tokens, FIGURE_COUNT},
        {"loss", loss},
        {"perplexity", exp(loss)},
        {"bits_per_byte", score->loss_sum / M_LN2 / (double)score->bytes},
    };
    return settings->per_token ? TN_OK : print_summary(figures, TN_COUNT(figures), settings->json);
}

tn_status measure_loss(const eval_settings *settings, const loaded_model *loaded)
{
    if (settings->stride > 0 && loaded->model->config.has_encoder)
        return usage_error("--stride does not apply to an encoder-decoder");
    TN_SCOPED(measurement) work = {settings, loaded};
    work.room = settings->limit ? settings->limit : UINT64_MAX;
    work.options = (tn_score_options){settings->context, settings->stride, show_progress,
                                      settings->per_token ? print_token : NULL, &work};
    size_t rows = tn_max(BATCH_ROWS, settings->context);
    TN_TRY(tn_runner_create(loaded->model, &(tn_runner_options){rows, BATCH_ROWS}, &work.runner));

    bool is_folder = strcmp(settings->data, "-") != 0 && tn_is_folder(settings->data);
    tn_score score;
    TN_TRY(is_folder ? score_shards(&work, &score) : score_file(&work, &score));
    return report(settings, &score);
}
