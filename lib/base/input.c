/* Reading users' text. This calls inflate rather than gzread, which takes a truncated file for a
 * whole one and holds back a line that is waiting in a pipe. */
#include "base/input.h"

#include "base/file.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum {
    BLOCK = 256 << 10
};

struct tn_input {
    char *name;
    int fd;
    bool ended;
    tn_buffer text; /* what has arrived; the first `consumed` bytes have been handed out */
    size_t consumed;
    uint64_t dropped; /* bytes that came before `text` */
    uint64_t line_number;

    bool is_gzip, inside_member;
    tn_buffer compressed;
    z_stream inflater;
};

/* Appends what one read() gives, which is nothing at the end of the file. */
static tn_status read_some(tn_input *input, tn_buffer *buffer)
{
    TN_TRY(tn_buffer_reserve(buffer, BLOCK));
    ssize_t count;
    do
        count = read(input->fd, buffer->data + buffer->size, BLOCK);
    while (count < 0 && errno == EINTR);
    if (count < 0)
        return tn_fail_errno("%s", input->name);
    buffer->size += (size_t)count;
    return TN_OK;
}

/* Appends some inflated bytes, or nothing at the end of the last member. */
static tn_status inflate_some(tn_input *input)
{
    z_stream *inflater = &input->inflater;
    TN_TRY(tn_buffer_reserve(&input->text, BLOCK));
    inflater->next_out = (Bytef *)input->text.data + input->text.size;
    inflater->avail_out = BLOCK;
    for (;;) {
        if (inflater->avail_in > 0)
            input->inside_member = true;
        int result = inflate(inflater, Z_NO_FLUSH);
        if (result == Z_STREAM_END) {
            input->inside_member = false;
            inflateReset(inflater);
        } else if (result != Z_OK && result != Z_BUF_ERROR) {
            return tn_fail(TN_ERROR_DATA, "%s: damaged gzip data: %s", input->name,
                           inflater->msg ? inflater->msg : zError(result));
        }
        if (inflater->avail_out < BLOCK)
            break;
        if (inflater->avail_in > 0)
            continue;
        input->compressed.size = 0;
        TN_TRY(read_some(input, &input->compressed));
        if (input->compressed.size == 0 && input->inside_member)
            return tn_fail(TN_ERROR_DATA, "%s: the gzip data is cut short", input->name);
        if (input->compressed.size == 0)
            break;
        inflater->next_in = (Bytef *)input->compressed.data;
        inflater->avail_in = (uInt)input->compressed.size;
    }
    input->text.size += BLOCK - inflater->avail_out;
    return TN_OK;
}

static tn_span waiting(const tn_input *input)
{
    tn_span all = tn_buffer_span(&input->text);
    return (tn_span){all.data + input->consumed, all.size - input->consumed};
}

static tn_status fetch_more(tn_input *input)
{
    tn_span kept = waiting(input);
    if (input->consumed > 0)
        memmove(input->text.data, kept.data, kept.size);
    input->text.size = kept.size;
    input->dropped += input->consumed;
    input->consumed = 0;
    TN_TRY(input->is_gzip ? inflate_some(input) : read_some(input, &input->text));
    input->ended = input->text.size == kept.size;
    return TN_OK;
}

static tn_status recognise_gzip(tn_input *input)
{
    static const char magic[] = "\x1f\x8b\x08";
    tn_span start = {0};
    for (size_t count = 1; count < sizeof magic; count++) {
        TN_TRY(tn_input_peek(input, count, &start));
        if (!tn_span_starts_with(start, (tn_span){magic, count}))
            return TN_OK;
    }
    if (inflateInit2(&input->inflater, 16 + MAX_WBITS) != Z_OK)
        return tn_fail(TN_ERROR_MEMORY, "%s: out of memory", input->name);
    input->is_gzip = true;
    input->compressed = input->text;
    input->text = (tn_buffer){0};
    input->inflater.next_in = (Bytef *)input->compressed.data;
    input->inflater.avail_in = (uInt)input->compressed.size;
    return TN_OK;
}

tn_status tn_input_open(const char *path, tn_input_mode mode, tn_input **result)
{
    bool is_stdin = strcmp(path, "-") == 0;
    TN_OWNED(tn_input) *input = NULL;
    TN_TRY(TN_ALLOC(input, 1));
    input->fd = -1;
    TN_TRY(tn_format(&input->name, "%s", tn_name_of_path(path)));
    input->fd =
        is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (input->fd < 0)
        return tn_fail_errno("%s", input->name);
    if (mode == TN_INPUT_TEXT)
        TN_TRY(recognise_gzip(input));
    *result = TN_TAKE(input);
    return TN_OK;
}

void tn_input_free(tn_input *input)
{
    if (!input)
        return;
    if (input->is_gzip)
        inflateEnd(&input->inflater);
    tn_close_descriptor(&input->fd);
    tn_buffer_release(&input->text);
    tn_buffer_release(&input->compressed);
    free(input->name);
    free(input);
}

const char *tn_name_of_path(const char *path)
{
    return strcmp(path, "-") == 0 ? "stdin" : path;
}

const char *tn_input_name(const tn_input *input)
{
    return input->name;
}

uint64_t tn_input_line_number(const tn_input *input)
{
    return input->line_number;
}

uint64_t tn_input_offset(const tn_input *input)
{
    return input->dropped + input->consumed;
}

/* The rest of the file is taken to inflate as much as its start did. */
double tn_input_expected_size(const tn_input *input)
{
    struct stat about;
    off_t used = lseek(input->fd, 0, SEEK_CUR) - (off_t)input->inflater.avail_in;
    if (used <= 0 || fstat(input->fd, &about) != 0)
        return 0;
    return (double)(input->dropped + input->text.size) * (double)about.st_size / (double)used;
}

tn_status tn_input_peek(tn_input *input, size_t count, tn_span *bytes)
{
    while (waiting(input).size < count && !input->ended)
        TN_TRY(fetch_more(input));
    *bytes = waiting(input);
    return TN_OK;
}

void tn_input_skip(tn_input *input, size_t count)
{
    input->consumed += count;
}

tn_status tn_input_skip_mark(tn_input *input)
{
    tn_span start;
    TN_TRY(tn_input_peek(input, TN_BYTE_ORDER_MARK.size, &start));
    if (tn_span_starts_with(start, TN_BYTE_ORDER_MARK))
        tn_input_skip(input, TN_BYTE_ORDER_MARK.size);
    return TN_OK;
}

tn_status tn_input_block(tn_input *input, tn_span *block)
{
    TN_TRY(tn_input_peek(input, 1, block));
    tn_input_skip(input, block->size);
    return TN_OK;
}

static tn_status drop_byte_order_mark(const tn_input *input, tn_span *line)
{
    if (tn_span_starts_with(*line, tn_span_of("\xff\xfe")) ||
        tn_span_starts_with(*line, tn_span_of("\xfe\xff")))
        return tn_fail(TN_ERROR_DATA, "%s:1: the text is UTF-16; save it as UTF-8", input->name);
    tn_span_skip(line, TN_BYTE_ORDER_MARK);
    return TN_OK;
}

tn_status tn_input_line(tn_input *input, tn_span *line)
{
    tn_span bytes = {0};
    const char *newline = NULL;
    do {
        size_t searched = bytes.size;
        TN_TRY(tn_input_peek(input, searched + 1, &bytes));
        newline = memchr(bytes.data + searched, '\n', bytes.size - searched);
    } while (!newline && !input->ended && bytes.size <= TN_LINE_LIMIT);

    *line = (tn_span){bytes.data, newline ? (size_t)(newline - bytes.data) : bytes.size};
    if (line->size > TN_LINE_LIMIT)
        return tn_fail(TN_ERROR_DATA, "%s:%" PRIu64 ": the line is longer than the limit of %d MiB",
                       input->name, input->line_number + 1, TN_LINE_LIMIT >> 20);
    tn_input_skip(input, line->size + (newline != NULL));
    if (input->line_number == 0)
        TN_TRY(drop_byte_order_mark(input, line));
    if (!newline && line->size == 0) {
        *line = (tn_span){0};
        return TN_OK;
    }
    input->line_number++;
    if (line->size > 0 && line->data[line->size - 1] == '\r')
        line->size--;
    return TN_OK;
}

bool tn_input_would_wait(const tn_input *input)
{
    tn_span bytes = waiting(input);
    if (input->ended || input->inflater.avail_in > 0 || memchr(bytes.data, '\n', bytes.size))
        return false;
    return poll(&(struct pollfd){.fd = input->fd, .events = POLLIN}, 1, 0) <= 0;
}

tn_status tn_input_rest(tn_input *input, size_t limit, tn_buffer *buffer)
{
    size_t total = 0;
    tn_span block;
    do {
        TN_TRY(tn_input_block(input, &block));
        total += block.size;
        if (total > limit)
            return tn_fail(TN_ERROR_DATA, "%s: larger than the limit of %zu bytes", input->name,
                           limit);
        TN_TRY(tn_buffer_append(buffer, block.data, block.size));
    } while (block.size > 0);
    return TN_OK;
}
