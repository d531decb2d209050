/* The -v VOCAB option. */
#include "common/vocab.h"

#include "base/file.h"
#include "checkpoint/checkpoint.h"
#include "tokenizer/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* A safetensors file starts with the 64-bit size of its header, and then the header's brace.
 * A pipe is not opened to find out, since that would use it up. */
static bool is_checkpoint(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    char start[9];
    TN_CLOSED int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && read(fd, start, sizeof start) == sizeof start &&
           tn_load_u64(start) <= UINT32_MAX && start[8] == '{';
}

tn_status load_vocab(const char *path, tn_vocab **vocab)
{
    if (!path)
        return tn_vocab_of_bytes(vocab);
    if (!is_checkpoint(path))
        return tn_tokenizer_read(path, vocab);
    TN_OWNED(tn_checkpoint) *checkpoint = NULL;
    TN_TRY(tn_checkpoint_open(path, &checkpoint));
    return tn_vocab_parse(tn_vocab_blob(tn_checkpoint_vocab(checkpoint)), vocab);
}
