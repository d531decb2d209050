/* usage: spell TOKENIZER < cases
 * For constraints_check.py. Each line of JSON has a "regex" or a "schema", as text, and "texts".
 * Prints a digit for each text: 1 if the token masks allow its tokens and then an end token. */
#include "base/json.h"
#include "generate/constraint/constraint.h"
#include "tokenizer/files.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct speller {
    tn_vocab *vocab;
    tn_encoder *encoder;
    tn_token_trie *trie;
} speller;

static void speller_release(speller *s)
{
    tn_token_trie_free(s->trie);
    tn_encoder_free(s->encoder);
    tn_vocab_free(s->vocab);
}

static tn_status spell(const speller *s, tn_constraint *constraint, tn_span text, bool *is_allowed)
{
    TN_SCOPED(tn_ids) ids = {0};
    TN_OWNED(tn_guide) *guide = NULL;
    TN_TRY(tn_guide_create(constraint, s->trie, s->vocab, TN_NO_TOKEN, &guide));
    TN_TRY(tn_encode_part(s->encoder, text, TN_AFTER_TEXT, &ids));
    TN_TRY(tn_ids_append(&ids, guide->ends, 1));
    for (size_t i = 0;; i++) {
        TN_TRY(tn_guide_find_allowed(guide));
        *is_allowed = tn_has_bit(guide->allowed, ids.data[i]);
        if (!*is_allowed || i + 1 == ids.count)
            return TN_OK;
        TN_TRY(tn_guide_add(guide, tn_vocab_piece(s->vocab, ids.data[i])));
    }
}

static tn_status answer(const speller *s, tn_span line)
{
    TN_OWNED(tn_json) *json = NULL;
    TN_OWNED(tn_constraint) *constraint = NULL;
    TN_TRY(tn_json_parse(line, NULL, &json));
    bool is_regex = json_has(json, "regex");
    TN_TRY(tn_constraint_create(is_regex ? TN_CONSTRAINT_REGEX : TN_CONSTRAINT_SCHEMA,
                                json_span(json_at(json, is_regex ? "regex" : "schema")),
                                &constraint));
    const tn_json *texts = json_at(json, "texts");
    for (size_t i = 0; i < json_array_size(texts); i++) {
        bool is_allowed;
        TN_TRY(spell(s, constraint, json_span(json_array_get(texts, i)), &is_allowed));
        putchar('0' + is_allowed);
    }
    return TN_OK;
}

static tn_status run(const char *path)
{
    TN_SCOPED(speller) s = {0};
    TN_TRY(tn_vocab_read_files(path, &s.vocab));
    TN_TRY(tn_encoder_create(s.vocab, TN_SPECIALS_ARE_TEXT, &s.encoder));
    TN_TRY(tn_token_trie_create(s.vocab, &s.trie));
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;)
        puts(answer(&s, tn_span_of(line)) == TN_OK ? "" : tn_error_message());
    free(line);
    return TN_OK;
}

int main(int argc, char **argv)
{
    if (argc == 2 && run(argv[1]) == TN_OK)
        return 0;
    fprintf(stderr, "spell: %s\n", argc == 2 ? tn_error_message() : "name a tokenizer");
    return 1;
}
