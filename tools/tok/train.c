/* Text to a tokenizer.json. */
#include "tok/corpus.h"

#include "common/progress.h"
#include "common/tool.h"
#include "tokenizer/files.h"
#include "tokenizer/vocab_trainer.h"

#include <inttypes.h>

static tn_status learn(const settings *chosen, tn_vocab_trainer *trainer, tn_vocab **vocab)
{
    if (chosen->train_characters) {
        uint64_t left_out;
        TN_TRY(tn_train_characters(trainer, vocab, &left_out));
        if (left_out > 0)
            warn("bytes that are NUL or not UTF-8, and so have no token: %" PRIu64, left_out);
        return TN_OK;
    }
    TN_TRY(tn_train_bpe(trainer, chosen->train_size, vocab));
    if (tn_vocab_size(*vocab) < chosen->train_size)
        warn("the text ran out of pairs to merge: the vocabulary has %zu tokens, not %zu",
             tn_vocab_size(*vocab), chosen->train_size);
    return TN_OK;
}

tn_status train_vocab(const settings *chosen)
{
    TN_OWNED(tn_vocab) *bytes = NULL;
    TN_SCOPED(corpus) text = {0};
    TN_TRY(tn_vocab_of_bytes(&bytes));
    TN_TRY(corpus_open(&text, chosen, bytes));

    TN_OWNED(tn_vocab_trainer) *trainer = NULL;
    TN_OWNED(tn_vocab) *vocab = NULL;
    TN_TRY(tn_vocab_trainer_create(chosen->special ? TN_SPECIALS_ARE_TOKENS : TN_SPECIALS_ARE_TEXT,
                                   (int)chosen->threads, &trainer));
    TN_TRY(corpus_read(&text, tn_vocab_trainer_sink(trainer)));
    TN_TRY(learn(chosen, trainer, &vocab));

    TN_SCOPED(tn_buffer) json = {0};
    TN_TRY(tn_tokenizer_json(vocab, &json));
    progress_erase();
    return print_bytes(tn_buffer_span(&json));
}
