/* Encoding choices, and merging their tokens into a prefix tree. */
#include "generate/constraint/choice_tree.h"

#include "base/memory.h"
#include "tokenizer/prompt.h"

/* A normalizer may have changed the text, or a character may have no token. */
static bool spells(const tn_vocab *vocab, const tn_ids *ids, tn_span text)
{
    for (size_t i = 0; i < ids->count; i++)
        if (tn_is_end_token(vocab, ids->data[i]) ||
            !tn_span_skip(&text, tn_vocab_piece(vocab, ids->data[i])))
            return false;
    return text.size == 0;
}

static tn_status insert(tn_choice_tree *tree, const tn_ids *ids)
{
    TN_TRY(TN_RESERVE(tree->nodes, tree->capacity, tree->count + ids->count));
    tn_choice_node *nodes = tree->nodes;
    uint32_t at = 0;
    for (uint32_t i = 0; i < ids->count; i++) {
        uint32_t *child = &nodes[at].first_child;
        while (*child && nodes[*child].id != ids->data[i])
            child = &nodes[*child].sibling;
        if (!*child) {
            *child = (uint32_t)tree->count++;
            nodes[*child] = (tn_choice_node){ids->data[i], at, .depth = i + 1};
        }
        at = *child;
    }
    nodes[at].is_choice = true;
    tree->depth = tn_max(tree->depth, ids->count);
    return TN_OK;
}

tn_status tn_choice_tree_create(const tn_vocab *vocab, tn_encoder *encoder, tn_span choices,
                                bool adds_space, tn_choice_tree **result)
{
    TN_OWNED(tn_choice_tree) *tree = NULL;
    TN_TRY(TN_ALLOC(tree, 1));
    TN_TRY(TN_ALLOC(tree->nodes, 1));
    tree->count = tree->capacity = 1;
    TN_SCOPED(tn_buffer) text = {0};
    TN_SCOPED(tn_ids) ids = {0};
    for (const char *at = choices.data; at < choices.data + choices.size; at += strlen(at) + 1) {
        text.size = ids.count = 0;
        TN_TRY(tn_buffer_print(&text, "%s%s", adds_space ? " " : "", at));
        TN_TRY_AT(tn_encode_part(encoder, tn_buffer_span(&text), TN_AFTER_TEXT, &ids),
                  "the choice '%.64s'", at);
        if (!spells(vocab, &ids, tn_buffer_span(&text)))
            return tn_fail(TN_ERROR_DATA, "the tokenizer cannot spell the choice '%.64s' as it is",
                           at);
        TN_TRY(insert(tree, &ids));
    }
    *result = TN_TAKE(tree);
    return TN_OK;
}

void tn_choice_tree_free(tn_choice_tree *tree)
{
    if (!tree)
        return;
    free(tree->nodes);
    free(tree);
}
