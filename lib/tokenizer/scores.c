/* SentencePiece's scores as BPE merges. SentencePiece joins any two neighbours that make a token,
 * the highest score first. So each way to cut a token into two others is a merge. */
#include "tokenizer/token_list.h"

#include "base/utf8.h"

#include <math.h>
#include <stdlib.h>

typedef struct scored_merge {
    tn_merge ids;
    float score;
    uint16_t left_length, right_length; /* in characters */
} scored_merge;

/* Of equal scores SentencePiece takes the leftmost pair, which in a run of spaces is the one with
 * the longest left side. transformers orders its merges in the same way. */
static int compare_merges(const void *first, const void *second)
{
    const scored_merge *a = first, *b = second;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    if (a->left_length != b->left_length)
        return b->left_length - a->left_length;
    if (a->right_length != b->right_length)
        return b->right_length - a->right_length;
    return (a->ids.result > b->ids.result) - (a->ids.result < b->ids.result);
}

static uint32_t find_scored(const token_list *list, const float *scores, tn_span spelling)
{
    uint32_t id = token_list_find(list, spelling);
    return id == TN_NO_TOKEN || isnan(scores[id]) ? TN_NO_TOKEN : id;
}

static tn_status list_cuts(const token_list *list, const float *scores, uint32_t id,
                           tn_buffer *merges)
{
    tn_span text = list->tokens[id].spelling;
    if (text.size > TN_SPELLING_LIMIT)
        return tn_fail(TN_ERROR_DATA, "token %u is longer than the limit of %d bytes", id,
                       TN_SPELLING_LIMIT);
    scored_merge merge = {.ids.result = id, .score = scores[id]};
    for (size_t at = 0; at < text.size; at++)
        merge.right_length += !utf8_is_continuation(text.data[at]);
    for (size_t at = 1; at < text.size; at++) {
        if (utf8_is_continuation(text.data[at]))
            continue;
        merge.left_length++;
        merge.right_length--;
        merge.ids.left = find_scored(list, scores, (tn_span){text.data, at});
        if (merge.ids.left == TN_NO_TOKEN)
            continue;
        merge.ids.right = find_scored(list, scores, (tn_span){text.data + at, text.size - at});
        if (merge.ids.right != TN_NO_TOKEN)
            TN_TRY(tn_buffer_append(merges, &merge, sizeof merge));
    }
    if (merges->size / sizeof merge > TN_VOCAB_BLOB_LIMIT / sizeof(tn_merge))
        return tn_fail(TN_ERROR_DATA, "the tokenizer is larger than the limit of %d MiB",
                       TN_VOCAB_BLOB_LIMIT >> 20);
    return TN_OK;
}

tn_status token_list_merge_by_scores(token_list *list, const float *scores,
                                     tn_vocab_builder *builder)
{
    TN_SCOPED(tn_buffer) found = {0};
    for (uint32_t id = 0; id < list->count; id++)
        if (find_scored(list, scores, list->tokens[id].spelling) == id)
            TN_TRY(list_cuts(list, scores, id, &found));
    scored_merge *merges = (scored_merge *)found.data;
    size_t count = found.size / sizeof *merges;
    if (count > 0)
        qsort(merges, count, sizeof *merges, compare_merges);
    for (size_t i = 0; i < count; i++) {
        tn_merge merge = merges[i].ids;
        list->tokens[merge.left].is_in_merge = list->tokens[merge.right].is_in_merge = true;
        list->tokens[merge.result].is_in_merge = true;
        TN_TRY(tn_vocab_builder_add_merge(builder, merge));
    }
    return TN_OK;
}
