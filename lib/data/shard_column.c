/* A column of a shard directory.
 *
 * The files can be mapped, but are read here with pread, and a block's checksum is checked each
 * time it is fetched. That costs microseconds per window. In return nothing grows with the data: no
 * table of blocks already checked, no address space, no resident pages. And a file that shrinks or
 * a disk that fails gives a message, not SIGBUS. */
#include "data/shard_column.h"

#include "base/file.h"
#include "base/lfs.h"
#include "base/memory.h"
#include "data/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    WINDOW_BLOCKS = 32,
    WINDOW = WINDOW_BLOCKS * SHARD_BLOCK, /* bytes read or written at a time */
    OPEN_FILES = 16,                      /* that a reader keeps */
    FILES_CHECKED_AT_ONCE = 64,
};

static const char *const KIND_NAMES[] = {"tokens", "roles", "documents"};

static column_name file_name(uint32_t sequence, column_kind kind, uint64_t number)
{
    column_name name;
    snprintf(name.text, sizeof name.text, "%s%s-%05" PRIu64 ".bin", sequence ? "val-" : "",
             KIND_NAMES[kind], number);
    return name;
}

column_name column_file_of(const column_ref *ref, uint64_t item)
{
    return file_name(ref->sequence, ref->kind, item / ref->manifest->file_items);
}

bool column_is_file_name(const char *name)
{
    const char *dash = strrchr(name, '-');
    uint64_t number = dash ? strtoull(dash + 1, NULL, 10) : 0;
    for (uint32_t sequence = 0; sequence < 2; sequence++)
        for (column_kind kind = 0; kind < COLUMN_KINDS; kind++)
            if (strcmp(name, file_name(sequence, kind, number).text) == 0)
                return true;
    return false;
}

static size_t column_item_size(const column_ref *ref)
{
    const size_t sizes[] = {ref->manifest->id_width, sizeof(uint8_t), sizeof(uint64_t)};
    return sizes[ref->kind];
}

static uint64_t column_items(const column_ref *ref)
{
    const shard_counts *counts = &ref->manifest->sequences[ref->sequence];
    if (ref->kind == COLUMN_ROLES && ref->manifest->content == TN_CONTENT_TEXT)
        return 0;
    return ref->kind == COLUMN_DOCUMENTS ? counts->documents : counts->tokens;
}

uint64_t column_files(const column_ref *ref)
{
    return tn_divide_up(column_items(ref), ref->manifest->file_items);
}

/* The manifest determines every byte of a file's header. */
static column_header header_of(const column_ref *ref, uint64_t number)
{
    const shard_manifest *manifest = ref->manifest;
    return (column_header){
        .magic = SHARD_MAGIC,
        .version = manifest->version,
        .item_size = column_item_size(ref),
        .sequence = ref->sequence,
        .kind = ref->kind,
        .number = number,
        .items = tn_min(manifest->file_items, column_items(ref) - number * manifest->file_items),
        .identity = manifest->identity,
    };
}

typedef struct file_path {
    char text[PATH_MAX + sizeof(column_name)];
} file_path;

/* For messages. It leaves errno alone. */
static file_path path_of(const column_ref *ref, uint64_t number)
{
    file_path path;
    int cause = errno;
    snprintf(path.text, sizeof path.text, "%s/%s", ref->path,
             file_name(ref->sequence, ref->kind, number).text);
    errno = cause;
    return path;
}

static int open_file(const column_ref *ref, uint64_t number, int flags)
{
    column_name name = file_name(ref->sequence, ref->kind, number);
    return openat(ref->folder, name.text, flags | O_CLOEXEC, 0666);
}

struct column_writer {
    column_ref ref;
    int fd;          /* of the file being written, or -1 */
    uint64_t number; /* of that file, or the next */
    size_t room;     /* bytes of items that it can still take */
    tn_buffer sums;
    size_t waiting;
    char window[WINDOW];
};

tn_status column_writer_create(const column_ref *ref, column_writer **result)
{
    column_writer *writer = NULL;
    TN_TRY(TN_ALLOC(writer, 1));
    writer->ref = *ref;
    writer->fd = -1;
    *result = writer;
    return TN_OK;
}

static tn_status put(const column_writer *writer, const void *data, size_t size)
{
    return tn_write_fully(writer->fd, path_of(&writer->ref, writer->number).text, data, size);
}

static tn_status open_for_writing(column_writer *writer, int flags)
{
    writer->fd = open_file(&writer->ref, writer->number, O_WRONLY | flags);
    if (writer->fd < 0)
        return tn_fail_errno("%s: cannot create", path_of(&writer->ref, writer->number).text);
    return TN_OK;
}

static tn_status close_written(column_writer *writer)
{
    int fd = writer->fd;
    writer->fd = -1;
    if (close(fd) != 0)
        return tn_fail_errno("%s: cannot write", path_of(&writer->ref, writer->number).text);
    writer->number++;
    return TN_OK;
}

static tn_status start_file(column_writer *writer)
{
    if (writer->number == SHARD_FILE_LIMIT)
        return tn_fail(TN_ERROR_DATA, "%s: needs more than the limit of %d files; raise `size`",
                       writer->ref.path, SHARD_FILE_LIMIT);
    TN_TRY(open_for_writing(writer, O_CREAT | O_EXCL));
    writer->room = writer->ref.manifest->file_items * column_item_size(&writer->ref);
    writer->sums.size = 0;
    return put(writer, &(column_header){.magic = SHARD_MAGIC}, sizeof(column_header));
}

static tn_status drain_window(column_writer *writer)
{
    size_t size = writer->waiting;
    for (size_t at = 0; at < size; at += SHARD_BLOCK) {
        uint32_t sum = tn_crc32(0, writer->window + at, tn_min(SHARD_BLOCK, size - at));
        TN_TRY(tn_buffer_append(&writer->sums, &sum, sizeof sum));
    }
    writer->waiting = 0;
    return put(writer, writer->window, size);
}

static tn_status end_file(column_writer *writer)
{
    TN_TRY(drain_window(writer));
    TN_TRY(put(writer, writer->sums.data, writer->sums.size));
    return close_written(writer);
}

tn_status column_append(column_writer *writer, const void *items, size_t count)
{
    size_t size = count * column_item_size(&writer->ref);
    for (size_t done = 0; done < size;) {
        if (writer->fd < 0)
            TN_TRY(start_file(writer));
        size_t taken = tn_min(size - done, tn_min(writer->room, WINDOW - writer->waiting));
        memcpy(writer->window + writer->waiting, (const char *)items + done, taken);
        writer->waiting += taken;
        writer->room -= taken;
        done += taken;
        if (writer->room == 0)
            TN_TRY(end_file(writer));
        else if (writer->waiting == WINDOW)
            TN_TRY(drain_window(writer));
    }
    return TN_OK;
}

tn_status column_seal(column_writer *writer)
{
    if (writer->fd >= 0)
        TN_TRY(end_file(writer));
    for (writer->number = 0; writer->number < column_files(&writer->ref);) {
        column_header header = header_of(&writer->ref, writer->number);
        TN_TRY(open_for_writing(writer, 0));
        TN_TRY(put(writer, &header, sizeof header));
        if (fsync(writer->fd) != 0)
            return tn_fail_errno("%s: cannot write", path_of(&writer->ref, writer->number).text);
        TN_TRY(close_written(writer));
    }
    return TN_OK;
}

void column_writer_free(column_writer *writer)
{
    if (!writer)
        return;
    tn_close_descriptor(&writer->fd);
    tn_buffer_release(&writer->sums);
    free(writer);
}

typedef struct open_slot {
    int fd;
    uint64_t number;
    bool checked;
} open_slot;

struct column_reader {
    column_ref ref;
    open_slot slots[OPEN_FILES]; /* a file's slot is its number modulo OPEN_FILES */
    uint64_t first, count;       /* the items in the window */
    char window[WINDOW];
};

static tn_status file_fault(const column_ref *ref, uint64_t number, const char *cause)
{
    return tn_fail(TN_ERROR_DATA, "%s: %s", path_of(ref, number).text, cause);
}

static tn_status read_at(const column_ref *ref, const open_slot *file, uint64_t offset, void *data,
                         size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(file->fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (count == 0)
            return file_fault(ref, file->number, "is cut short");
        if (count > 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return tn_fail_errno("%s", path_of(ref, file->number).text);
    }
    return TN_OK;
}

static tn_status check_file(const column_ref *ref, const open_slot *file)
{
    column_header expected = header_of(ref, file->number);
    column_header found;
    TN_TRY(read_at(ref, file, 0, &found, sizeof found));
    if (memcmp(found.magic, SHARD_MAGIC, SHARD_MAGIC_SIZE) != 0)
        return file_fault(ref, file->number,
                          is_lfs_pointer((tn_span){(char *)&found, sizeof found})
                              ? "is " LFS_POINTER_ADVICE
                              : "is damaged, or not a file of a shard directory");
    if (found.identity != expected.identity)
        return file_fault(ref, file->number, "belongs to another shard directory, or is damaged");
    if (memcmp(&found, &expected, sizeof found) != 0)
        return file_fault(ref, file->number, "has another file's name, or is damaged");

    struct stat about;
    if (fstat(file->fd, &about) != 0)
        return tn_fail_errno("%s", path_of(ref, file->number).text);
    uint64_t items_size = expected.items * expected.item_size;
    uint64_t size =
        sizeof expected + items_size + tn_divide_up(items_size, SHARD_BLOCK) * sizeof(uint32_t);
    if ((uint64_t)about.st_size != size)
        return tn_fail(TN_ERROR_DATA, "%s: is %s: it has %jd bytes, and should have %" PRIu64,
                       path_of(ref, file->number).text,
                       (uint64_t)about.st_size < size ? "cut short" : "too long",
                       (intmax_t)about.st_size, size);
    return TN_OK;
}

static tn_status explain_failed_open(const column_ref *ref, uint64_t number)
{
    struct stat folder;
    if (errno != ENOENT)
        return tn_fail_errno("%s", path_of(ref, number).text);
    if (fstat(ref->folder, &folder) == 0 && folder.st_nlink == 0)
        return tn_fail(TN_ERROR_DATA, "%s: was replaced or removed while in use", ref->path);
    return file_fault(ref, number, "is missing");
}

static tn_status use_file(column_reader *reader, uint64_t number, const open_slot **file)
{
    open_slot *slot = &reader->slots[number % OPEN_FILES];
    *file = slot;
    if (slot->checked && slot->number == number)
        return TN_OK;
    tn_close_descriptor(&slot->fd);
    *slot = (open_slot){open_file(&reader->ref, number, O_RDONLY | O_NONBLOCK), number};
    if (slot->fd < 0)
        return explain_failed_open(&reader->ref, number);
    TN_TRY(check_file(&reader->ref, slot));
    slot->checked = true;
    return TN_OK;
}

TN_OWNABLE(column_reader);

tn_status column_reader_create(const column_ref *ref, column_reader **result)
{
    TN_OWNED(column_reader) *reader = NULL;
    TN_TRY(TN_ALLOC(reader, 1));
    reader->ref = *ref;
    for (size_t i = 0; i < OPEN_FILES; i++)
        reader->slots[i].fd = -1;
    /* The last files are the ones that an interrupted copy lacks. */
    uint64_t files = column_files(ref);
    for (uint64_t number = files - tn_min(files, FILES_CHECKED_AT_ONCE); number < files; number++) {
        const open_slot *file;
        TN_TRY(use_file(reader, number, &file));
    }
    *result = TN_TAKE(reader);
    return TN_OK;
}

/* Fetches the blocks that hold the items, as far as their file and the window go. */
static tn_status fill_window(column_reader *reader, uint64_t first, size_t wanted)
{
    const column_ref *ref = &reader->ref;
    uint64_t file_items = ref->manifest->file_items;
    column_header header = header_of(ref, first / file_items);
    uint64_t items_size = header.items * header.item_size;
    uint64_t offset = first % file_items * header.item_size;
    uint64_t start = offset - offset % SHARD_BLOCK;
    uint64_t end = tn_round_up(offset + tn_min(wanted, WINDOW) * header.item_size, SHARD_BLOCK);
    size_t size = tn_min(tn_min(end, items_size) - start, WINDOW);
    size_t blocks = tn_divide_up(size, SHARD_BLOCK);

    const open_slot *file;
    uint32_t sums[WINDOW_BLOCKS] = {0};
    reader->count = 0;
    TN_TRY(use_file(reader, header.number, &file));
    TN_TRY(read_at(ref, file, sizeof header + start, reader->window, size));
    TN_TRY(read_at(ref, file, sizeof header + items_size + start / SHARD_BLOCK * sizeof *sums, sums,
                   blocks * sizeof *sums));
    for (size_t at = 0; at < size; at += SHARD_BLOCK) {
        if (tn_crc32(0, reader->window + at, tn_min(SHARD_BLOCK, size - at)) !=
            sums[at / SHARD_BLOCK])
            return tn_fail(TN_ERROR_DATA,
                           "%s: is damaged: wrong checksum for the block at byte %" PRIu64,
                           path_of(ref, header.number).text, sizeof header + start + at);
    }
    reader->first = header.number * file_items + start / header.item_size;
    reader->count = size / header.item_size;
    return TN_OK;
}

tn_status column_view(column_reader *reader, uint64_t first, size_t wanted, const char **items,
                      size_t *count)
{
    if (first < reader->first || first - reader->first >= reader->count)
        TN_TRY(fill_window(reader, first, wanted));
    size_t skipped = first - reader->first;
    *items = reader->window + skipped * column_item_size(&reader->ref);
    *count = tn_min(wanted, reader->count - skipped);
    return TN_OK;
}

const column_ref *column_ref_of(const column_reader *reader)
{
    return &reader->ref;
}

void column_reader_free(column_reader *reader)
{
    if (!reader)
        return;
    for (size_t i = 0; i < OPEN_FILES; i++)
        tn_close_descriptor(&reader->slots[i].fd);
    free(reader);
}
