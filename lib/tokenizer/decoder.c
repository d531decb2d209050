/* SentencePiece's decoders, applied once to every token, so that decoding only joins pieces. */
#include "base/memory.h"
#include "tokenizer/lookup.h"
#include "tokenizer/normalizer.h"

#include <ctype.h>

int tn_fallback_byte(tn_span spelling)
{
    const char *text = spelling.data;
    if (spelling.size != 6 || memcmp(text, "<0x", 3) != 0 || !isxdigit((uint8_t)text[3]) ||
        !isxdigit((uint8_t)text[4]) || text[5] != '>')
        return -1;
    return (int)strtol(text + 3, NULL, 16);
}

static tn_status append_decoded(tn_buffer *result, tn_step step, tn_span piece)
{
    tn_span from, to = tn_span_of(" ");
    if (step.kind == TN_STEP_DECODE_REPLACE) {
        replacement_of(step, &from, &to);
        return append_replaced(result, piece, from, to);
    }
    if (step.kind == TN_STEP_DECODE_METASPACE)
        return append_replaced(result, piece, tn_metaspace_of(step).replacement, to);
    int byte = step.kind == TN_STEP_DECODE_BYTES ? tn_fallback_byte(piece) : -1;
    return byte < 0 ? tn_buffer_append(result, piece.data, piece.size)
                    : tn_buffer_append(result, &(uint8_t){(uint8_t)byte}, 1);
}

tn_status decode_pieces(tn_vocab *vocab)
{
    const tn_rules *rules = &vocab->rules;
    if (rules->decoder_count == 0)
        return TN_OK;
    TN_SCOPED(normalizer) scratch = {0};
    TN_TRY(TN_ALLOC(vocab->decoded_starts, tn_vocab_size(vocab) + 1));
    for (uint32_t id = 0; id < tn_vocab_size(vocab); id++) {
        tn_span piece = stored_piece(vocab, id);
        for (size_t i = 0; i < rules->decoder_count; i++) {
            scratch.texts[i % 2].size = 0;
            TN_TRY(append_decoded(&scratch.texts[i % 2], rules->decoders[i], piece));
            piece = tn_buffer_span(&scratch.texts[i % 2]);
        }
        TN_TRY(tn_buffer_append(&vocab->decoded, piece.data, piece.size));
        vocab->decoded_starts[id + 1] = (uint32_t)vocab->decoded.size;
    }
    return TN_OK;
}

tn_span tn_vocab_piece(const tn_vocab *vocab, uint32_t id)
{
    const uint32_t *starts = vocab->decoded_starts;
    return starts ? (tn_span){vocab->decoded.data + starts[id], starts[id + 1] - starts[id]}
                  : stored_piece(vocab, id);
}

tn_span tn_vocab_first_piece(const tn_vocab *vocab, uint32_t id)
{
    tn_span piece = tn_vocab_piece(vocab, id);
    for (size_t i = 0; i < vocab->rules.decoder_count; i++) {
        tn_step step = vocab->rules.decoders[i];
        if (step.kind == TN_STEP_DECODE_STRIP || (step.kind == TN_STEP_DECODE_METASPACE &&
                                                  tn_metaspace_of(step).scheme != TN_PREPEND_NEVER))
            tn_span_skip(&piece, tn_span_of(" "));
    }
    return piece;
}
