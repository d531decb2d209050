/* gzip, and a zip archive of one file, through zlib. This calls inflate rather than gzread, which
 * takes a truncated file for a whole one and holds back a line that is waiting in a pipe. */
#include "base/codec.h"

#include "base/size.h"

#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

static tn_status start_inflater(z_stream *inflater, int window_bits)
{
    return inflateInit2(inflater, window_bits) == Z_OK ? TN_OK : tn_fail_memory();
}

static tn_status inflate_some(z_stream *inflater, codec_call *call, const char *format, bool *ended)
{
    inflater->next_in = (Bytef *)call->in.data;
    inflater->avail_in = (uInt)call->in.size;
    inflater->next_out = (Bytef *)call->out;
    inflater->avail_out = (uInt)call->room;
    int result = inflate(inflater, Z_NO_FLUSH);
    codec_advance(call, call->in.size - inflater->avail_in, call->room - inflater->avail_out);
    *ended = result == Z_STREAM_END;
    if (result == Z_OK || result == Z_BUF_ERROR || *ended)
        return TN_OK;
    if (result == Z_MEM_ERROR)
        return tn_fail_memory();
    return tn_fail(TN_ERROR_DATA, "damaged %s data: %s", format,
                   inflater->msg ? inflater->msg : zError(result));
}

typedef struct gzip_state {
    z_stream inflater;
    enum {
        GZIP_IN_MEMBER,
        GZIP_AFTER_MEMBER,
        GZIP_IN_GARBAGE
    } place;
} gzip_state;

static tn_status gzip_start(void *state)
{
    return start_inflater(&((gzip_state *)state)->inflater, 16 + MAX_WBITS);
}

/* As gzip does, this ignores zeros after a member in silence, and other bytes with a warning. */
static void find_next_member(gzip_state *gzip, codec_call *call)
{
    while (call->in.size > 0 && call->in.data[0] == '\0')
        codec_advance(call, 1, 0);
    tn_span magic = tn_span_of("\x1f\x8b");
    if (tn_span_starts_with(call->in, magic)) {
        gzip->place = GZIP_IN_MEMBER;
        inflateReset(&gzip->inflater);
    } else if (!tn_span_starts_with(magic, call->in)) {
        gzip->place = GZIP_IN_GARBAGE;
        tn_warn("%s: trailing garbage after the gzip data is ignored", call->name);
    }
}

static tn_status gzip_run(void *state, codec_call *call)
{
    gzip_state *gzip = state;
    if (gzip->place == GZIP_AFTER_MEMBER)
        find_next_member(gzip, call);
    if (gzip->place == GZIP_IN_GARBAGE)
        codec_advance(call, call->in.size, 0);
    if (gzip->place == GZIP_IN_MEMBER) {
        bool ended;
        TN_TRY(inflate_some(&gzip->inflater, call, "gzip", &ended));
        if (ended)
            gzip->place = GZIP_AFTER_MEMBER;
    }
    call->may_end = gzip->place != GZIP_IN_MEMBER && call->in.size == 0;
    return TN_OK;
}

static void gzip_release(void *state)
{
    inflateEnd(&((gzip_state *)state)->inflater);
}

const codec gzip_codec = {"gzip", sizeof(gzip_state), gzip_start, gzip_run, gzip_release};

/* A zip archive is, for each file, a header, its name, extra fields, its data and perhaps a data
 * descriptor; then the central directory, and an end record that counts the files. */
typedef struct __attribute__((packed)) zip_header {
    uint32_t magic;
    uint16_t version, flags, method, time, date;
    uint32_t crc, compressed_size, size;
    uint16_t name_size, extra_size;
} zip_header;
_Static_assert(sizeof(zip_header) == ZIP_HEADER_SIZE, "the header has no padding");

typedef struct __attribute__((packed)) zip_end {
    uint32_t magic;
    uint16_t disk, directory_disk, files_on_disk, files;
    uint32_t directory_size, directory_offset;
    uint16_t comment_size;
} zip_end;

static const uint32_t ZIP64_SIZE = UINT32_MAX; /* the real one is in an extra field */

enum {
    ZIP_ENCRYPTED = 1, /* flags */
    ZIP_HAS_DESCRIPTOR = 8,
    ZIP_STORED = 0, /* methods */
    ZIP_DEFLATED = 8,
};

/* False also where it cannot be told, as in a pipe. zip_run then meets the second file. */
static bool has_several_files(int fd)
{
    char tail[4096];
    struct stat about;
    if (fstat(fd, &about) != 0 || !S_ISREG(about.st_mode))
        return false;
    size_t size = tn_min((size_t)about.st_size, sizeof tail);
    if (pread(fd, tail, size, about.st_size - (off_t)size) != (ssize_t)size)
        return false;
    for (size_t back = sizeof(zip_end); back <= size; back++) {
        zip_end end;
        memcpy(&end, tail + size - back, sizeof end);
        if (end.magic == tn_load_u32("PK\5\6"))
            return end.files > 1;
    }
    return false;
}

bool zip_is_readable(tn_span start, int fd)
{
    zip_header header;
    if (start.size < sizeof header)
        return true; /* and will be found to be cut short */
    memcpy(&header, start.data, sizeof header);
    bool has_size =
        (header.size > 0 && header.size != ZIP64_SIZE) || !(header.flags & ZIP_HAS_DESCRIPTOR);
    return !(header.flags & ZIP_ENCRYPTED) &&
           (header.method == ZIP_DEFLATED || (header.method == ZIP_STORED && has_size)) &&
           !has_several_files(fd);
}

typedef struct zip_state {
    z_stream inflater;
    enum {
        ZIP_AT_HEADER,
        ZIP_IN_DATA,
        ZIP_AFTER_DATA,
        ZIP_IN_DIRECTORY
    } place;
    zip_header header;
    uint64_t left; /* bytes of a stored file */
    uint32_t crc;
} zip_state;

static tn_status zip_start(void *state)
{
    return start_inflater(&((zip_state *)state)->inflater, -MAX_WBITS);
}

/* An extra field is a 16-bit kind and size, and then its data. That of kind 1 starts with the size.
 */
static uint64_t zip64_size(tn_span extra)
{
    for (size_t at = 0; at + 12 <= extra.size; at += 4 + (tn_load_u32(extra.data + at) >> 16))
        if ((tn_load_u32(extra.data + at) & 0xffff) == 1)
            return tn_load_u64(extra.data + at + 4);
    return ZIP64_SIZE;
}

static void zip_read_header(zip_state *zip, codec_call *call)
{
    if (call->in.size < sizeof zip->header)
        return;
    memcpy(&zip->header, call->in.data, sizeof zip->header);
    size_t size = sizeof zip->header + zip->header.name_size + zip->header.extra_size;
    if (call->in.size < size)
        return;
    tn_span extra = {call->in.data + size - zip->header.extra_size, zip->header.extra_size};
    zip->left = zip->header.size == ZIP64_SIZE ? zip64_size(extra) : zip->header.size;
    codec_advance(call, size, 0);
    zip->place = ZIP_IN_DATA;
}

static tn_status zip_read_data(zip_state *zip, codec_call *call)
{
    const char *out = call->out;
    bool ended;
    if (zip->header.method == ZIP_DEFLATED) {
        TN_TRY(inflate_some(&zip->inflater, call, "zip", &ended));
    } else {
        size_t size = tn_min(zip->left, tn_min(call->in.size, call->room));
        memcpy(call->out, call->in.data, size);
        codec_advance(call, size, size);
        zip->left -= size;
        ended = zip->left == 0;
    }
    zip->crc = tn_crc32(zip->crc, out, (size_t)(call->out - out));
    if (ended)
        zip->place = ZIP_AFTER_DATA;
    return TN_OK;
}

/* A descriptor is an optional mark, the CRC, and two sizes of 4 or 8 bytes each. */
static tn_status zip_check_data(zip_state *zip, codec_call *call)
{
    const size_t longest_descriptor = 24;
    tn_span rest = call->in;
    if (rest.size < longest_descriptor + 4)
        return TN_OK;
    uint32_t crc = zip->header.crc;
    if (zip->header.flags & ZIP_HAS_DESCRIPTOR) {
        tn_span_skip(&rest, tn_span_of("PK\7\10"));
        crc = tn_load_u32(rest.data);
        uint32_t next = tn_load_u32(rest.data + 12);
        size_t size = next == tn_load_u32("PK\1\2") || next == tn_load_u32("PK\3\4") ? 12 : 20;
        rest = (tn_span){rest.data + size, rest.size - size};
    }
    if (crc != zip->crc)
        return tn_fail(TN_ERROR_DATA, "damaged zip data: wrong checksum");
    if (tn_span_starts_with(rest, tn_span_of("PK\3\4")))
        return tn_fail(TN_ERROR_DATA, "is a zip archive of several files; unpack it with unzip");
    if (!tn_span_starts_with(rest, tn_span_of("PK\1\2")))
        return tn_fail(TN_ERROR_DATA, "damaged zip data: no directory follows the file");
    zip->place = ZIP_IN_DIRECTORY;
    return TN_OK;
}

static tn_status zip_run(void *state, codec_call *call)
{
    zip_state *zip = state;
    if (zip->place == ZIP_AT_HEADER)
        zip_read_header(zip, call);
    if (zip->place == ZIP_IN_DATA)
        TN_TRY(zip_read_data(zip, call));
    if (zip->place == ZIP_AFTER_DATA)
        TN_TRY(zip_check_data(zip, call));
    call->may_end = zip->place == ZIP_IN_DIRECTORY;
    if (call->may_end)
        codec_advance(call, call->in.size, 0);
    return TN_OK;
}

static void zip_release(void *state)
{
    inflateEnd(&((zip_state *)state)->inflater);
}

const codec zip_codec = {"zip", sizeof(zip_state), zip_start, zip_run, zip_release};
