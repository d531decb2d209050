/* A file grows as PATH.partial and is hashed on the way. It gets its name once the size and sum are
 * right, so a process can be killed at any moment, and the next goes on from the bytes it left. */
#include "ckpt-fetch/download.h"

#include "base/file.h"
#include "base/memory.h"
#include "common/progress.h"
#include "common/tool.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sha1.h>
#include <sha2.h>
#include <stdio.h>
#include <unistd.h>

typedef struct transfer {
    hub_file file;
    const char *path; /* of the partial file */
    int fd;
    uint64_t size; /* so far */
    SHA2_CTX sha256;
    SHA1_CTX sha1;
} transfer;

static void hash_start(transfer *partial)
{
    partial->size = 0;
    SHA256Init(&partial->sha256);
    SHA1Init(&partial->sha1);
    char header[32]; /* git hashes this too, with its NUL */
    int size = snprintf(header, sizeof header, "blob %" PRIu64, partial->file.size);
    SHA1Update(&partial->sha1, (const uint8_t *)header, (size_t)size + 1);
}

static void hash_add(transfer *partial, tn_span block)
{
    if (partial->file.is_lfs)
        SHA256Update(&partial->sha256, (const uint8_t *)block.data, block.size);
    else
        SHA1Update(&partial->sha1, (const uint8_t *)block.data, block.size);
    partial->size += block.size;
}

/* Ends the hash. */
static bool is_sound(transfer *partial)
{
    char sum[SHA256_DIGEST_STRING_LENGTH];
    if (partial->file.is_lfs)
        SHA256End(&partial->sha256, sum);
    else
        SHA1End(&partial->sha1, sum);
    return partial->size == partial->file.size && strcmp(sum, partial->file.sum) == 0;
}

static tn_status hash_stored(transfer *partial)
{
    hash_start(partial);
    progress_start("bytes", 0, 0);
    char block[1 << 16];
    for (size_t got = sizeof block; got == sizeof block;) {
        TN_TRY(tn_read_fully(partial->fd, partial->path, block, sizeof block, &got));
        hash_add(partial, (tn_span){block, got});
        progress_update((double)partial->size, "checking %s", partial->file.path);
    }
    return TN_OK;
}

static tn_status discard(transfer *partial)
{
    hash_start(partial);
    return ftruncate(partial->fd, 0) == 0 ? TN_OK : tn_fail_errno("%s", partial->path);
}

static tn_status receive(void *context, tn_span block)
{
    transfer *partial = context;
    if (block.size > partial->file.size - partial->size)
        return tn_fail(TN_ERROR_DATA, "is longer than the %" PRIu64 " bytes that the hub lists",
                       partial->file.size);
    TN_TRY(tn_write_fully(partial->fd, partial->path, block.data, block.size));
    hash_add(partial, block);
    progress_update((double)partial->size, "%s, %sB of %sB", partial->file.path,
                    abbreviated((double)partial->size).text,
                    abbreviated((double)partial->file.size).text);
    return TN_OK;
}

/* A try that gets further than any before it is not counted as a failure. */
static tn_status receive_rest(const repository *hub, transfer *partial)
{
    TN_SCOPED(tn_buffer) url = {0};
    TN_TRY(repository_url(hub, partial->file.path, &url));
    uint64_t furthest = partial->size;
    for (unsigned failures = 0; partial->size < partial->file.size;) {
        http_request request = {url.data, hub->token.data, partial->size, receive, partial};
        http_reply reply;
        progress_start("bytes", (double)partial->size, (double)partial->file.size);
        TN_TRY(http_get(&request, &reply));
        if (reply.is_whole)
            break;
        if (partial->size > furthest) {
            furthest = partial->size;
            failures = 0;
        }
        if (reply.refused_offset && request.offset > 0)
            TN_TRY(discard(partial));
        else
            TN_TRY(repository_retry(hub, &reply, &failures));
    }
    return TN_OK;
}

static tn_status complete(const repository *hub, transfer *partial)
{
    TN_TRY(hash_stored(partial));
    if (partial->size > 0) {
        TN_TRY(receive_rest(hub, partial));
        if (is_sound(partial))
            return TN_OK;
        /* What was stored may be damaged, or of an earlier version. */
        note("%s: the stored part does not fit; starting again", partial->file.path);
        TN_TRY(discard(partial));
    }
    TN_TRY(receive_rest(hub, partial));
    if (is_sound(partial))
        return TN_OK;
    const char *wrong = partial->size == partial->file.size ? "checksum" : "size";
    TN_TRY(discard(partial));
    return tn_fail(TN_ERROR_DATA, "does not have the %s that the hub lists; try again", wrong);
}

static bool is_stored(const hub_file *file, const char *path)
{
    TN_CLOSED int fd = open(path, O_RDONLY | O_CLOEXEC);
    transfer stored = {*file, path, fd};
    return fd >= 0 && hash_stored(&stored) == TN_OK && is_sound(&stored);
}

static tn_status make_parent(char *path)
{
    char *slash = strrchr(path, '/');
    *slash = '\0';
    tn_status status = tn_make_folders(path);
    *slash = '/';
    return status;
}

static tn_status store(const repository *hub, const char *folder, const char *name)
{
    hub_file file;
    TN_TRY(repository_find(hub, name, &file));
    TN_FREED char *path = NULL;
    TN_FREED char *partial_path = NULL;
    TN_TRY(tn_format(&path, "%s/%s", folder, name));
    TN_TRY(tn_format(&partial_path, "%s.partial", path));
    if (is_stored(&file, path))
        return TN_OK;

    TN_TRY(make_parent(path));
    TN_CLOSED int fd =
        open(partial_path, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (fd < 0)
        return tn_fail_errno("%s", partial_path);
    transfer partial = {file, partial_path, fd};
    tn_status status = complete(hub, &partial);
    if (status != TN_OK && lseek(fd, 0, SEEK_END) == 0)
        unlink(partial_path);
    TN_TRY(status);
    return fsync(fd) == 0 && rename(partial_path, path) == 0 ? TN_OK : tn_fail_errno("%s", path);
}

tn_status download(const repository *hub, const char *folder, const char *path)
{
    TN_TRY_AT(store(hub, folder, path), "%.200s", path);
    return TN_OK;
}
