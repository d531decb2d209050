/* Beam search. Each step ranks all one-token extensions of the live hypotheses. Of the best
 * `width`, those that end become results. The best `width` that do not end, among the best 2
 * `width`, stay live. These rules, and the first rule for early stopping, are Hugging Face
 * transformers'. */
#include "generate/beam.h"

#include "base/memory.h"
#include "generate/top_k.h"
#include "tokenizer/prompt.h"

#include <math.h>

/* A slot's hypothesis. The slot itself may have dropped the oldest of these tokens. */
typedef struct beam_entry {
    tn_hypothesis hypothesis;
    bool is_live;
} beam_entry;

struct tn_beam {
    tn_beam_options options;
    tn_generator *generator;
    const tn_vocab *vocab;
    tn_slot *slots;      /* [width] */
    beam_entry *entries; /* [width] */
    size_t length;       /* of the current candidates */
    tn_top_k candidates;

    double *scores; /* [result_count] of the best results, best first; at most `width` */
    size_t result_count;
    tn_hypothesis best;

    size_t longest_stop;
    tn_buffer tail; /* of a candidate's text */
};

tn_status tn_beam_create(tn_generator *generator, tn_slot *slots, const tn_vocab *vocab,
                         const tn_beam_options *options, tn_beam **result)
{
    TN_OWNED(tn_beam) *beam = NULL;
    TN_TRY(TN_ALLOC(beam, 1));
    *beam = (tn_beam){*options, generator, vocab, slots};
    TN_TRY(TN_ALLOC(beam->entries, options->width));
    TN_TRY(TN_ALLOC(beam->scores, options->width + 1));
    TN_TRY(tn_top_k_init(&beam->candidates, 2 * options->width, tn_vocab_size(vocab),
                         generator->runner->model->config.vocabulary));
    for (size_t i = 0; i < options->stop_count; i++)
        beam->longest_stop = tn_max(beam->longest_stop, options->stops[i].size);
    beam->entries[0].is_live = true;
    *result = TN_TAKE(beam);
    return TN_OK;
}

void tn_beam_free(tn_beam *beam)
{
    if (!beam)
        return;
    for (size_t i = 0; beam->entries && i < beam->options.width; i++)
        free(beam->entries[i].hypothesis.tokens);
    free(beam->entries);
    free(beam->scores);
    free(beam->best.tokens);
    tn_top_k_release(&beam->candidates);
    tn_buffer_release(&beam->tail);
    free(beam);
}

/* `to` may be the parent. */
static tn_status extend(tn_hypothesis *to, const tn_hypothesis *parent, const tn_candidate *next)
{
    size_t count = parent->count;
    TN_TRY(TN_RESERVE(to->tokens, to->capacity, count + 1));
    for (size_t i = 0; to != parent && i < count; i++)
        to->tokens[i] = parent->tokens[i];
    to->tokens[count] = (tn_beam_token){next->id, next->logprob};
    to->count = count + 1;
    to->total = next->total;
    return TN_OK;
}

/* The parent holds no stop string, so only the end of its text is looked at. */
static tn_status completes_stop(tn_beam *beam, const tn_candidate *candidate, bool *completes)
{
    const tn_hypothesis *parent = &beam->entries[candidate->parent].hypothesis;
    size_t first = parent->count;
    for (size_t size = 0; first > 0 && size < beam->longest_stop;)
        size += tn_vocab_piece(beam->vocab, parent->tokens[--first].id).size;
    beam->tail.size = 0;
    for (size_t i = first; i <= parent->count; i++) {
        uint32_t id = i < parent->count ? parent->tokens[i].id : candidate->id;
        tn_span piece = tn_vocab_piece(beam->vocab, id);
        TN_TRY(tn_buffer_append(&beam->tail, piece.data, piece.size));
    }
    tn_span tail = tn_buffer_span(&beam->tail);
    const tn_span *stops = beam->options.stops;
    for (size_t i = 0; i < beam->options.stop_count && !*completes; i++)
        *completes = memmem(tail.data, tail.size, stops[i].data, stops[i].size) != NULL;
    return TN_OK;
}

static double score_of(const tn_beam *beam, double total, size_t length)
{
    return total / pow((double)length, beam->options.length_penalty);
}

static tn_status add_result(tn_beam *beam, const tn_candidate *last)
{
    double score = score_of(beam, last->total, beam->length);
    size_t place = beam->result_count;
    for (; place > 0 && beam->scores[place - 1] < score; place--)
        beam->scores[place] = beam->scores[place - 1];
    beam->scores[place] = score;
    beam->result_count += beam->result_count < beam->options.width;
    return place == 0 ? extend(&beam->best, &beam->entries[last->parent].hypothesis, last) : TN_OK;
}

/* Turns the candidates that end into results, and leaves only those that stay live. */
static tn_status collect_results(tn_beam *beam)
{
    const tn_beam_options *options = &beam->options;
    tn_top_k *list = &beam->candidates;
    size_t kept = 0;
    for (size_t rank = 0; rank < list->count && kept < options->width; rank++) {
        const tn_candidate *candidate = &list->best[rank];
        bool ends = beam->length == options->limit ||
                    (!options->ignores_end_tokens && tn_is_end_token(beam->vocab, candidate->id));
        if (!ends && options->stop_count > 0)
            TN_TRY(completes_stop(beam, candidate, &ends));
        if (!ends)
            list->best[kept++] = *candidate;
        else if (rank < options->width)
            TN_TRY(add_result(beam, candidate));
    }
    list->count = kept;
    return TN_OK;
}

/* Early stopping: the search ends once `width` results score as well as the best live hypothesis
 * would by ending here. It also ends if that one could not beat the best result at any length, even
 * with all its further tokens certain: that changes no result, and saves steps. */
static bool should_continue(const tn_beam *beam)
{
    if (beam->candidates.count == 0)
        return false;
    size_t width = beam->options.width;
    double leader = beam->candidates.best[0].total, now = score_of(beam, leader, beam->length);
    if (beam->result_count == width && now <= beam->scores[width - 1])
        return false;
    return beam->result_count == 0 ||
           fmax(now, score_of(beam, leader, beam->options.limit)) > beam->scores[0];
}

static tn_status place(tn_beam *beam, size_t to, const tn_candidate *candidate)
{
    size_t from = candidate->parent;
    if (to != from)
        TN_TRY(tn_generator_fork(beam->generator, &beam->slots[to], &beam->slots[from]));
    tn_generator_append(beam->generator, &beam->slots[to], &candidate->id, 1);
    beam->entries[to].is_live = true;
    return extend(&beam->entries[to].hypothesis, &beam->entries[from].hypothesis, candidate);
}

/* A parent's last child stays in its slot, at no cost. Its other children are copied first, into
 * the slots of hypotheses that have no child. */
static tn_status place_candidates(tn_beam *beam)
{
    const tn_top_k *list = &beam->candidates;
    size_t children[TN_BEAM_LIMIT] = {0}, vacant = 0;
    for (size_t i = 0; i < list->count; i++)
        children[list->best[i].parent]++;
    for (size_t i = 0; i < beam->options.width; i++)
        beam->entries[i].is_live = children[i] > 0;
    for (size_t i = 0; i < list->count; i++) {
        size_t to = list->best[i].parent;
        if (--children[to] > 0) {
            while (beam->entries[vacant].is_live)
                vacant++;
            to = vacant;
        }
        TN_TRY(place(beam, to, &list->best[i]));
    }
    return TN_OK;
}

/* After the context slides, a chunked prefill may bring some hypotheses to their ends before
 * others. Logits last for one run, so those compute their last token again until all have arrived.
 */
static bool wait_for_prefill(tn_beam *beam)
{
    bool waits = false;
    for (size_t i = 0; i < beam->options.width; i++)
        waits |= beam->entries[i].is_live && !beam->slots[i].next.logits;
    for (size_t i = 0; waits && i < beam->options.width; i++)
        if (beam->slots[i].next.logits)
            beam->slots[i].cached--;
    return waits;
}

tn_status tn_beam_step(tn_beam *beam, const tn_hypothesis **result)
{
    *result = NULL;
    if (wait_for_prefill(beam))
        return TN_OK;
    beam->length++;
    beam->candidates.count = 0;
    for (size_t i = 0; i < beam->options.width; i++)
        if (beam->entries[i].is_live)
            TN_TRY(tn_top_k_offer(&beam->candidates, i, beam->entries[i].hypothesis.total,
                                  beam->slots[i].next.logits));
    TN_TRY(collect_results(beam));
    *result = should_continue(beam) ? NULL : &beam->best;
    return *result ? TN_OK : place_candidates(beam);
}
