/* Other programs' tokenizer files. What we accept must also survive our own packed form. */
#include "fuzz/fuzz.h"

#include "tokenizer/files.h"

tn_status fuzz(tn_span input)
{
    put_folder("tokenizer", input);
    TN_OWNED(tn_vocab) *vocab = NULL;
    TN_OWNED(tn_vocab) *again = NULL;
    TN_TRY(tn_vocab_read_files("tokenizer", &vocab));
    PROMISE(tn_vocab_parse(tn_vocab_blob(vocab), &again) == TN_OK && tn_vocab_equal(vocab, again));
    TN_SCOPED(tn_buffer) json = {0};
    TN_TRY(try_vocab(vocab));
    return tn_vocab_json(vocab, &json);
}
