/* From sample's settings to a beam search, and from its result to sample's output. */
#include "sample/search.h"

#include "tokenizer/prompt.h"

tn_status create_search(const printer *out, tn_generator *generator, size_t first_slot,
                        tn_beam **beam)
{
    const sample_settings *settings = out->settings;
    tn_beam_options options = {
        .width = settings->beam,
        .length_penalty = settings->length_penalty,
        .limit = settings->tokens,
        .ignores_end_tokens = settings->ignore_eot,
        .stops = settings->stops.texts,
        .stop_count = settings->stops.count,
    };
    return tn_beam_create(generator, first_slot, out->vocab, &options, beam);
}

tn_status add_hypothesis(const printer *out, output_record *record, const tn_hypothesis *result,
                         statistics *totals)
{
    for (size_t i = 0; i < result->count; i++) {
        tn_beam_token token = result->tokens[i];
        if (!out->settings->ignore_eot && tn_is_end_token(out->vocab, token.id))
            return TN_OK;
        TN_TRY(add_token(out, record, token.id, token.logprob));
        totals->new_tokens++;
    }
    totals->unfinished += !record->reply.has_stopped;
    return TN_OK;
}
