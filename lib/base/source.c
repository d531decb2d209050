/* Filling a source's buffer, from its file or through its codec. */
#include "base/source.h"

#include "base/file.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    READ_SIZE = 256 << 10,
    BULK_PATIENCE_MS = 10,
};

tn_status source_open(byte_source *source, const char *path)
{
    source->fd = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                        : open(path, O_RDONLY | O_CLOEXEC);
    struct stat about;
    if (source->fd < 0 || fstat(source->fd, &about) != 0)
        return tn_fail_to_open(source->name);
    source->may_block = !S_ISREG(about.st_mode);
    return TN_OK;
}

tn_status source_decode(byte_source *source, byte_source *below, const codec *decoder)
{
    source->fd = -1;
    source->below = below;
    char *state;
    TN_TRY(TN_ALLOC(state, decoder->state_size));
    source->state = state;
    source->codec = decoder;
    if (decoder->start)
        TN_TRY_AT(decoder->start(state), "%s", source->name);
    return TN_OK;
}

void source_release(byte_source *source)
{
    if (source->codec && source->codec->release)
        source->codec->release(source->state);
    free(source->state);
    tn_close_descriptor(&source->fd);
    tn_buffer_release(&source->bytes);
}

/* A writer of bulk data leaves its pipe empty for moments. It is given a little time, so that the
 * reader's batches stay large. One that writes a line and awaits the answer is given none. */
static bool is_idle(const byte_source *file)
{
    int patience = file->latest_read >= PIPE_BUF ? BULK_PATIENCE_MS : 0;
    return file->may_block &&
           poll(&(struct pollfd){.fd = file->fd, .events = POLLIN}, 1, patience) <= 0;
}

static tn_status read_some(byte_source *file, bool *would_wait)
{
    if ((would_wait || file->before_waiting) && is_idle(file)) {
        file->latest_read = 0;
        if (would_wait) {
            *would_wait = true;
            return TN_OK;
        }
        TN_TRY(file->before_waiting(file->context));
    }
    TN_TRY(tn_buffer_reserve(&file->bytes, READ_SIZE));
    ssize_t count;
    do
        count = read(file->fd, file->bytes.data + file->bytes.size, READ_SIZE);
    while (count < 0 && errno == EINTR);
    if (count < 0)
        return tn_fail_errno("%s", file->name);
    file->latest_read = (size_t)count;
    file->bytes.size += (size_t)count;
    file->ended = count == 0;
    return TN_OK;
}

static tn_status decode_some(byte_source *source, bool *would_wait)
{
    byte_source *below = source->below;
    TN_TRY(tn_buffer_reserve(&source->bytes, CODEC_ROOM));
    while (!(would_wait && *would_wait)) {
        tn_span offered = source_at_hand(below);
        codec_call call = {offered, below->ended, source->bytes.data + source->bytes.size,
                           CODEC_ROOM, .name = source->name};
        TN_TRY_AT(source->codec->run(source->state, &call), "%s", source->name);
        below->consumed += offered.size - call.in.size;
        source->bytes.size += CODEC_ROOM - call.room;
        if (call.room < CODEC_ROOM)
            break;
        if (call.in.size < offered.size)
            continue;
        if (below->ended && !call.may_end)
            return tn_fail(TN_ERROR_DATA, "%s: the %s data is cut short", source->name,
                           source->codec->name);
        source->ended = below->ended;
        if (source->ended)
            break;
        TN_TRY(source_fetch(below, would_wait));
    }
    return TN_OK;
}

tn_status source_fetch(byte_source *source, bool *would_wait)
{
    tn_span kept = source_at_hand(source);
    if (source->consumed > 0)
        memmove(source->bytes.data, kept.data, kept.size);
    source->bytes.size = kept.size;
    source->dropped += source->consumed;
    source->consumed = 0;
    return source->codec ? decode_some(source, would_wait) : read_some(source, would_wait);
}
