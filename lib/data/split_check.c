/* Comparing the splits by the total variation distance between their frequencies of byte pairs.
 *
 * Bytes, not tokens, so that one threshold serves every vocabulary. Each ninth of the training
 * split is compared with the validation split, so that a small corpus before a large one shows too.
 * The distance between two samples of the validation split is sampling noise, and is subtracted.
 *
 * What is left is at most 0.12 for Shakespeare, TinyStories or WikiText-2, whole or in part. It is
 * 0.21 or more for any two of them joined, and for Banking77 in its order by label. */
#include "data/split_check.h"

#include "base/memory.h"

#include <math.h>

enum {
    TRAINING_PARTS = 9,
    WINDOWS = 64,        /* in a sample, evenly spaced */
    WINDOW_SIZE = 256,   /* tokens */
    FEWEST_BYTES = 8192, /* in a sample; fewer may be all on one topic, and are not judged */
    BYTE_PAIRS = 1 << 16,
};

static const double THRESHOLD = 0.16;

typedef struct pair_counts {
    uint64_t of[BYTE_PAIRS], total;
} pair_counts;

/* `windows` runs of tokens, which start at `first` and then every `stride`. */
typedef struct sample_plan {
    tn_split split;
    uint64_t first, stride, windows;
} sample_plan;

static tn_status count_pairs(tn_shards *shards, sample_plan plan, pair_counts *counts)
{
    const size_t longest_piece = 32;
    memset(counts, 0, sizeof *counts);
    for (uint64_t window = 0; window < plan.windows; window++) {
        uint32_t ids[WINDOW_SIZE];
        TN_TRY(tn_shards_read(shards, plan.split, plan.first + window * plan.stride, WINDOW_SIZE,
                              ids, NULL));
        uint16_t pair = ' ';
        for (size_t i = 0; i < WINDOW_SIZE; i++) {
            tn_span piece = tn_vocab_piece(tn_shards_vocab(shards), ids[i]);
            for (size_t at = 0; at < tn_min(piece.size, longest_piece); at++) {
                pair = (uint16_t)(pair << 8 | (uint8_t)piece.data[at]);
                counts->of[pair]++;
                counts->total++;
            }
        }
    }
    return TN_OK;
}

static double distance(const pair_counts *a, const pair_counts *b)
{
    double sum = 0;
    for (size_t i = 0; i < BYTE_PAIRS; i++)
        sum += fabs((double)a->of[i] / (double)a->total - (double)b->of[i] / (double)b->total);
    return sum / 2;
}

tn_status tn_compare_splits(tn_shards *shards, bool *is_unlike)
{
    *is_unlike = false;
    uint64_t held_out = tn_shards_tokens(shards, TN_SPLIT_VAL);
    uint64_t part = tn_shards_tokens(shards, TN_SPLIT_TRAIN) / TRAINING_PARTS;
    uint64_t windows = tn_min(tn_min(held_out / 2, part) / WINDOW_SIZE, WINDOWS);
    if (windows == 0)
        return TN_OK;

    TN_FREED pair_counts *counts = NULL;
    TN_TRY(TN_ALLOC(counts, 2));
    pair_counts *tail = &counts[0], *other = &counts[1];
    uint64_t stride = held_out / windows;
    TN_TRY(count_pairs(shards, (sample_plan){TN_SPLIT_VAL, 0, stride, windows}, tail));
    if (tail->total < FEWEST_BYTES)
        return TN_OK;
    TN_TRY(count_pairs(shards, (sample_plan){TN_SPLIT_VAL, stride / 2, stride, windows}, other));
    double noise = distance(tail, other);
    for (uint64_t i = 0; i < TRAINING_PARTS && !*is_unlike; i++) {
        sample_plan plan = {TN_SPLIT_TRAIN, i * part, part / windows, windows};
        TN_TRY(count_pairs(shards, plan, other));
        *is_unlike = distance(tail, other) - noise > THRESHOLD;
    }
    return TN_OK;
}
