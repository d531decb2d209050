/* The public scorer: its settings and properties, checking calls, and passing them to a task. */
#include "score/scorer.h"

#include "base/arguments.h"
#include "base/memory.h"
#include "base/utf8.h"
#include "score/exact.h"

#include <inttypes.h>
#include <math.h>

static const char *const task_names[] = {"loss", "likelihood", "lambada", "choice",
                                         "bleu", "exact",      NULL};
static const char *const tokenization_names[] = {"13a", "none", NULL};

#define COUNT(name, member) TN_COUNT_FIELD(name, tn_scorer, member, 0, 0), TN_READ_ONLY
#define REAL(name, member) TN_REAL_FIELD(name, tn_scorer, member, 0, 0), TN_READ_ONLY

static const tn_setting settings[] = {
    {TN_CHOICE_FIELD("task", tn_scorer, task, task_names)},
    {TN_COUNT_FIELD("stride", tn_scorer, stride, 1, INFINITY)},
    {TN_CHOICE_FIELD("part", tn_scorer, split, tn_split_names), TN_ANY_TIME},
    {TN_COUNT_FIELD("limit", tn_scorer, limit, 1, INFINITY)},
    {TN_TEXT_FIELD("delimiter", tn_scorer, delimiter)},
    {TN_CHOICE_FIELD("too-long", tn_scorer, lengths.action, tn_too_long_names)},
    {TN_FLAG_FIELD("lowercase", tn_scorer, bleu_options.lowercase)},
    {TN_CHOICE_FIELD("tokenize", tn_scorer, bleu_options.tokenization, tokenization_names)},
    {TN_TEXT_FIELD("jsonl", tn_scorer, file.jsonl)},
    {TN_TEXT_FIELD("csv", tn_scorer, file.csv)},
    {TN_TEXT_FIELD("fields", tn_scorer, file.fields)},
    {TN_CHOICE_FIELD("records", tn_scorer, file.syntax, tn_record_syntax_names)},
    {TN_CHOICE_FIELD("bad-records", tn_scorer, file.bad_records, tn_bad_record_policy_names)},
    {TN_FLAG_FIELD("per-example", tn_scorer, file.per_example)},
    {TN_TEXT_FIELD("into", tn_scorer, file.into)},

    {COUNT("tokens", totals.tokens)},
    {COUNT("examples", totals.examples)},
    {COUNT("expected", totals.expected)},
    {COUNT("too-long-count", lengths.count)},
    {COUNT("not-utf8-count", totals.not_utf8)},
    {COUNT("null-count", totals.nulls)},
    {COUNT("skipped-records", file.skipped)},
    {TN_TEXT_FIELD("first-skipped", tn_scorer, file.first_skipped), TN_READ_ONLY},
    {REAL("loss", totals.loss)},
    {REAL("perplexity", totals.perplexity)},
    {REAL("perplexity-stderr", totals.perplexity_stderr)},
    {REAL("bits-per-byte", totals.bits_per_byte)},
    {REAL("accuracy", totals.accuracy)},
    {REAL("accuracy-stderr", totals.accuracy_stderr)},
    {REAL("accuracy-norm", totals.accuracy_norm)},
    {REAL("accuracy-norm-stderr", totals.accuracy_norm_stderr)},
    {REAL("bleu", totals.bleu)},
    {REAL("chrf", totals.chrf)},

    {COUNT("token-position", token.position)},
    {COUNT("token-id", token.id)},
    {REAL("token-logprob", token.logprob)},
    {COUNT("example-index", example.index)},
    {COUNT("example-tokens", example.tokens)},
    {REAL("example-logprob", example.logprob)},
    {COUNT("example-choice", example.choice)},
    {TN_FLAG_FIELD("example-correct", tn_scorer, example.is_correct), TN_READ_ONLY},
    {TN_TEXT_FIELD("example-record", tn_scorer, file.example_record), TN_READ_ONLY},
};
static const tn_class scorer_class = {"scorer", settings, TN_COUNT(settings)};

tn_status tn_scorer_create(tn_scorer **scorer)
{
    if (!scorer)
        return api_refuse("the place for the scorer is NULL");
    TN_TRY(TN_ALLOC(*scorer, 1));
    (*scorer)->handle.class = &scorer_class;
    (*scorer)->delimiter = " ";
    for (size_t i = 0; i < TN_COUNT(settings); i++)
        if (settings[i].field.type == TN_FIELD_REAL && settings[i].access == TN_READ_ONLY)
            *(double *)((char *)*scorer + settings[i].field.offset) = NAN;
    return TN_OK;
}

static void undo_open(tn_scorer *scorer)
{
    tn_encoder_free(TN_TAKE(scorer->encoder));
    tn_windows_free(TN_TAKE(scorer->windows));
    tn_runner_free(TN_TAKE(scorer->runner));
    tn_continuations_free(TN_TAKE(scorer->waiting));
    tn_bleu_free(TN_TAKE(scorer->bleu));
    tn_lowercaser_free(TN_TAKE(scorer->lowercaser));
    tn_record_file_release(&scorer->file);
}

void tn_scorer_free(tn_scorer *scorer)
{
    if (!scorer)
        return;
    undo_open(scorer);
    tn_ids_release(&scorer->ids);
    tn_question_release(&scorer->question);
    free(scorer->candidates);
    tn_handle_release(&scorer->handle);
    free(scorer);
}

static tn_status open_task(tn_scorer *scorer, tn_lm *lm)
{
    TN_TRY(tn_record_file_open(&scorer->file));
    if (scorer->task == TN_TASK_EXACT)
        return scorer->bleu_options.lowercase ? tn_lowercaser_create(&scorer->lowercaser) : TN_OK;
    if (scorer->task == TN_TASK_BLEU)
        return tn_bleu_create(&scorer->bleu_options, &scorer->bleu);
    TN_TRY(tn_expect_open(lm));
    if (lm->config.has_encoder && scorer->task != TN_TASK_LOSS)
        return tn_fail(TN_ERROR_DATA, "%s: is an encoder-decoder, whose only `task` is loss",
                       lm->path);
    scorer->lm = lm;
    scorer->lengths.context = lm->context;
    TN_TRY(tn_encoder_create(lm->vocab, TN_SPECIALS_ARE_TEXT, &scorer->encoder));
    if (scorer->task == TN_TASK_LOSS)
        return tn_loss_open(scorer);
    return tn_continuations_create(lm->model, lm->context, scorer->task == TN_TASK_CHOICE,
                                   &scorer->waiting);
}

tn_status tn_scorer_open(tn_scorer *scorer, tn_lm *lm)
{
    TN_TRY(tn_expect_unopened(scorer));
    tn_status status = open_task(scorer, lm);
    scorer->room = scorer->limit ? scorer->limit : UINT64_MAX;
    scorer->handle.is_open = status == TN_OK;
    if (status != TN_OK)
        undo_open(scorer);
    return status;
}

tn_status tn_scorer_observe(tn_scorer *scorer, tn_scorer_observer *observer, void *state)
{
    if (!scorer)
        return api_refuse("the scorer is NULL");
    scorer->observer = observer;
    scorer->observer_state = state;
    return TN_OK;
}

static tn_status expect_idle(const tn_scorer *scorer)
{
    TN_TRY(tn_expect_open(scorer));
    return scorer->is_busy ? api_refuse("the scorer has failed, or was called by its own observer")
                           : TN_OK;
}

static tn_status expect_between_examples(const tn_scorer *scorer)
{
    TN_TRY(expect_idle(scorer));
    return scorer->is_mid_example ? api_refuse("the last example has not been ended") : TN_OK;
}

/* Ends what `is_busy = true` began. A failure leaves a batch half done, so the scorer stays busy.
 */
static tn_status finish(tn_scorer *scorer, tn_status status)
{
    scorer->failure = status != TN_OK ? status : scorer->batch_status;
    scorer->is_busy = scorer->failure != TN_OK;
    return scorer->failure;
}

/* Whether the task compares an output with references, and so has no model. */
static bool compares_texts(const tn_scorer *scorer)
{
    return scorer->task == TN_TASK_BLEU || scorer->task == TN_TASK_EXACT;
}

static tn_status expect_piece(const tn_scorer *scorer, tn_scorer_role role, bool has_data)
{
    TN_TRY(expect_idle(scorer));
    bool takes_references = scorer->task == TN_TASK_CHOICE || compares_texts(scorer);
    if (role != TN_SCORER_TARGET && !(role == TN_SCORER_REFERENCE && takes_references) &&
        !(role == TN_SCORER_CONTEXT && !compares_texts(scorer)))
        return api_refuse("the task %s takes no piece of role %d", task_names[scorer->task], role);
    return has_data ? TN_OK : api_refuse("the text or the ids are NULL");
}

tn_status tn_scorer_add_ids(tn_scorer *scorer, tn_scorer_role role, const uint32_t *ids,
                            size_t count)
{
    TN_TRY(expect_piece(scorer, role, ids || count == 0));
    if (scorer->task != TN_TASK_LOSS)
        return api_refuse("the task %s takes text, not ids", task_names[scorer->task]);
    size_t size = tn_vocab_size(scorer->lm->vocab);
    for (size_t i = 0; i < count; i++)
        if (ids[i] >= size)
            return api_refuse("id %" PRIu32 " is past the vocabulary's last, %zu", ids[i],
                              size - 1);
    scorer->is_busy = true;
    return finish(scorer, tn_loss_add(scorer, ids, count,
                                      role == TN_SCORER_TARGET ? TN_ROLE_TARGET : TN_ROLE_GIVEN));
}

/* A model may write bytes that are part of no character. Each becomes U+FFFD, and so a mistake like
 * any other. */
static tn_status append_translation(tn_scorer *scorer, tn_buffer *to, tn_span text)
{
    scorer->totals.not_utf8 += utf8_valid_size(text) < text.size;
    for (size_t valid; (valid = utf8_valid_size(text)) < text.size;) {
        TN_TRY(tn_buffer_append(to, text.data, valid));
        TN_TRY(tn_buffer_append(to, UTF8_REPLACEMENT, strlen(UTF8_REPLACEMENT)));
        text = (tn_span){text.data + valid + 1, text.size - valid - 1};
    }
    return tn_buffer_append(to, text.data, text.size);
}

static tn_status check_segment(const tn_scorer *scorer, tn_span text, bool is_reference)
{
    if (is_reference != (scorer->question.choice_count > 0))
        return api_refuse("an example is one translation, and then its references");
    if (text.size > TN_SEGMENT_LIMIT)
        return tn_fail(TN_ERROR_DATA, "the line is longer than the limit of %d MiB",
                       TN_SEGMENT_LIMIT >> 20);
    if (is_reference && utf8_valid_size(text) < text.size)
        return tn_fail(TN_ERROR_DATA, "the text is not UTF-8; convert it with iconv");
    return TN_OK;
}

static tn_status add_choice(tn_scorer *scorer, tn_span text, bool is_reference)
{
    tn_question *question = &scorer->question;
    bool is_bleu = scorer->task == TN_TASK_BLEU;
    size_t most = is_bleu                          ? 1 + TN_REFERENCE_LIMIT
                  : scorer->task == TN_TASK_CHOICE ? TN_CHOICE_LIMIT
                  : scorer->task == TN_TASK_EXACT  ? 2
                                                   : 1;
    if (question->choice_count == most)
        return api_refuse("the task %s takes at most %zu targets and references in an example",
                          task_names[scorer->task], most);
    if (is_bleu)
        TN_TRY(check_segment(scorer, text, is_reference));
    tn_buffer *choice = &question->choices[question->choice_count];
    choice->size = 0;
    TN_TRY(is_bleu && !is_reference ? append_translation(scorer, choice, text)
                                    : tn_buffer_append(choice, text.data, text.size));
    if (is_reference)
        question->label = question->choice_count;
    scorer->reference_count += is_reference;
    question->choice_count++;
    return TN_OK;
}

static void clear_question(tn_scorer *scorer)
{
    tn_question *question = &scorer->question;
    question->context.size = question->choice_count = question->label = 0;
    question->choices_come_first = false;
    scorer->reference_count = 0;
}

tn_status tn_scorer_add_text(tn_scorer *scorer, tn_scorer_role role, const char *text, size_t size)
{
    TN_TRY(expect_piece(scorer, role, text || size == 0));
    tn_span piece = {text ? text : "", size};
    if (scorer->task == TN_TASK_LOSS) {
        scorer->ids.count = 0;
        TN_TRY(tn_encode(scorer->encoder, piece, &scorer->ids));
        TN_TRY(tn_loss_begin_text(scorer));
        return tn_scorer_add_ids(scorer, role, scorer->ids.data, scorer->ids.count);
    }
    if (!scorer->is_mid_example)
        clear_question(scorer);
    TN_TRY(role == TN_SCORER_CONTEXT ? tn_buffer_append(&scorer->question.context, piece.data, size)
                                     : add_choice(scorer, piece, role == TN_SCORER_REFERENCE));
    scorer->is_mid_example = true;
    return TN_OK;
}

static tn_status count_translation(tn_scorer *scorer)
{
    tn_span texts[1 + TN_REFERENCE_LIMIT];
    for (size_t i = 0; i < scorer->question.choice_count; i++)
        texts[i] = tn_buffer_span(&scorer->question.choices[i]);
    scorer->room--;
    scorer->totals.examples++;
    return tn_bleu_add(scorer->bleu, texts, scorer->question.choice_count);
}

static tn_status count_match(tn_scorer *scorer)
{
    const tn_buffer *texts = scorer->question.choices;
    bool match;
    TN_TRY(tn_texts_match(scorer->lowercaser, tn_buffer_span(&texts[0]), tn_buffer_span(&texts[1]),
                          &match));
    scorer->is_busy = true;
    return finish(scorer, tn_benchmark_add_match(scorer, match));
}

tn_status tn_scorer_end_example(tn_scorer *scorer)
{
    TN_TRY(expect_idle(scorer));
    if (scorer->task == TN_TASK_LOSS) {
        scorer->is_busy = true;
        return finish(scorer, tn_loss_end_example(scorer));
    }
    bool is_bleu = scorer->task == TN_TASK_BLEU, skip = false;
    bool has_target = scorer->is_mid_example && scorer->question.choice_count > 0;
    scorer->is_mid_example = false;
    if (!has_target)
        return api_refuse("the example has no target");
    if (is_bleu && scorer->reference_count == 0)
        return api_refuse("the translation has no reference");
    if (scorer->task == TN_TASK_CHOICE && scorer->reference_count != 1)
        return api_refuse("exactly one of the choices must be the reference");
    if (scorer->task == TN_TASK_EXACT &&
        (scorer->question.choice_count != 2 || scorer->reference_count != 1))
        return api_refuse("an example is one target and one reference");
    if (scorer->room == 0)
        return TN_OK;
    if (scorer->task == TN_TASK_EXACT)
        return count_match(scorer);
    if (!is_bleu)
        TN_TRY(tn_benchmark_check(scorer, &skip));
    scorer->is_busy = true;
    return finish(scorer, is_bleu ? count_translation(scorer) : tn_benchmark_queue(scorer, skip));
}

tn_status tn_scorer_flush(tn_scorer *scorer)
{
    if (scorer && scorer->failure != TN_OK)
        return scorer->failure;
    TN_TRY(expect_between_examples(scorer));
    if (scorer->task == TN_TASK_BLEU) {
        scorer->totals.bleu = tn_bleu_score(scorer->bleu);
        scorer->totals.chrf = tn_chrf_score(scorer->bleu);
        return TN_OK;
    }
    scorer->is_busy = true;
    return finish(scorer, scorer->task == TN_TASK_LOSS ? tn_loss_flush(scorer)
                                                       : tn_benchmark_flush(scorer));
}

tn_status tn_scorer_add_file(tn_scorer *scorer, const char *path)
{
    TN_TRY(expect_between_examples(scorer));
    if (!path)
        return api_refuse("the path is NULL");
    if (scorer->task == TN_TASK_BLEU)
        return api_refuse("the task bleu takes text, not files");
    if (scorer->task == TN_TASK_LIKELIHOOD && !scorer->file.jsonl && !scorer->file.csv)
        return api_refuse(
            "the task likelihood takes text, not files, unless `jsonl` or `csv` is set");
    if (scorer->task == TN_TASK_EXACT && !scorer->file.fields)
        return api_refuse("the task exact takes text, not files, unless `fields` is set");
    scorer->is_busy = true;
    tn_status status = scorer->task == TN_TASK_LOSS ? tn_loss_add_file(scorer, path)
                                                    : tn_record_file_add(scorer, path);
    scorer->input = NULL;
    TN_TRY(finish(scorer, status));
    return tn_scorer_flush(scorer);
}
