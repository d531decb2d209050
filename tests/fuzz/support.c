/* libFuzzer's entry point, and the files that it makes. */
#include "fuzz/fuzz.h"

#include "base/file.h"
#include "base/memory.h"
#include "tokenizer/encoder.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (fuzz((tn_span){(const char *)data, size}) != TN_OK)
        PROMISE(*tn_error_message());
    return 0;
}

void put_file(const char *path, tn_span contents)
{
    TN_CLOSED int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    PROMISE(fd >= 0 && tn_write_fully(fd, path, contents.data, contents.size) == TN_OK);
}

static void empty_folder(const char *path)
{
    PROMISE(tn_make_folders(path) == TN_OK);
    DIR *folder = opendir(path);
    PROMISE(folder);
    for (const struct dirent *entry; (entry = readdir(folder));)
        unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
}

void put_folder(const char *path, tn_span input)
{
    static const char MARK[] = "\n@@@@";
    empty_folder(path);
    const char *end = input.data + input.size;
    const char *entry = memmem(input.data, input.size, MARK, strlen(MARK));
    while (entry) {
        const char *name = entry + strlen(MARK);
        entry = memmem(name, (size_t)(end - name), MARK, strlen(MARK));
        const char *entry_end = entry ? entry : end;
        const char *newline = memchr(name, '\n', (size_t)(entry_end - name));
        int length = newline ? (int)(newline - name) : 0;
        if (length == 0 || length > 64 || *name == '.' || *name == '\0' ||
            memchr(name, '/', (size_t)length))
            continue;
        TN_FREED char *file = NULL;
        PROMISE(tn_format(&file, "%s/%.*s", path, length, name) == TN_OK);
        put_file(file, (tn_span){newline + 1, (size_t)(entry_end - newline - 1)});
    }
}

tn_status try_vocab(const tn_vocab *vocab)
{
    TN_OWNED(tn_encoder) *encoder = NULL;
    TN_SCOPED(tn_ids) ids = {0};
    TN_TRY(tn_encoder_create(vocab, TN_SPECIALS_ARE_TOKENS, &encoder));
    tn_encoder_skip_unknown(encoder);
    TN_TRY(tn_encode(encoder, tn_span_of("the king's  12 é\xff\n<|endoftext|> queen"), &ids));
    for (size_t i = 0; i < ids.count; i++)
        PROMISE(ids.data[i] < tn_vocab_size(vocab) && tn_vocab_piece(vocab, ids.data[i]).size > 0);
    return TN_OK;
}
