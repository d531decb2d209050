/* Checkpoints, and the other models that ckpt-convert reads. Converting one reads every weight. */
#include "fuzz/fuzz.h"

#include "checkpoint/convert.h"

tn_status fuzz(tn_span input)
{
    bool is_folder = input.size > 1 && input.data[0] == '\n' && input.data[1] == '@';
    const char *path = is_folder ? "folder" : "model";
    (is_folder ? put_folder : put_file)(path, input);
    TN_OWNED(tn_source) *source = NULL;
    TN_TRY(tn_source_open(path, NULL, &source));
    TN_OWNED(tn_vocab) *bytes = NULL;
    if (!tn_source_vocab(source)) {
        TN_TRY(tn_vocab_of_bytes(&bytes));
        TN_TRY(tn_source_set_vocab(source, bytes));
    }
    return tn_source_write(source, &(tn_target){"converted", TN_FORMAT_NATIVE, TN_F32});
}
