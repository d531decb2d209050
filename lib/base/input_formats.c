/* The table of input formats, and what else an input's start and name say about it.
 *
 * The magic of a format that is decoded has no newline in it, so matching it byte by byte never
 * holds back a line of text. Other formats are looked for only in what has already arrived. */
#include "base/input_formats.h"

#include "base/lfs.h"
#include "base/size.h"

#include <strings.h>

#define MAGIC(text) .magic = {text, sizeof(text) - 1}
#define COMPRESSED(with, ending) .suffix = (ending), .kind = FORMAT_COMPRESSED, .codec = &(with)
#define ENCODED(with, check) .kind = FORMAT_ENCODED, .codec = &(with), .is_readable = (check)

static const char AS_UTF8[] = "if it is text, save it as UTF-8";
static const char FROM_PARQUET[] =
    "make JSON Lines of it, as in: duckdb -c \"COPY (FROM 'data.parquet') TO '/dev/stdout' "
    "(FORMAT json)\" | tok --jsonl text";
static const char FROM_ARROW[] = "export it as JSON Lines, as with Dataset.to_json";
static const char FROM_WORKBOOK[] = "save the sheet as CSV";
static const char FROM_GZIP[] = "pipe it through gzip -d";
static const char HAS_NO_TEXT[] = "leave it out";
static const char IS_A_MODEL[] = "check the order of the arguments";

const input_format input_formats[] = {
    {MAGIC("\x1f\x8b\x08"), COMPRESSED(gzip_codec, ".gz")},
    {MAGIC("\x28\xb5\x2f\xfd"), COMPRESSED(zstd_codec, ".zst")},
    {MAGIC("\x50\x2a\x4d\x18"), COMPRESSED(zstd_codec, ".zstd")}, /* a skippable frame */
    {MAGIC("\3757zXZ\0"), COMPRESSED(xz_codec, ".xz")},
    {MAGIC("BZh?1AY&SY"), COMPRESSED(bzip2_codec, ".bz2")},
    {MAGIC("BZh?\x17rE8P\x90"), COMPRESSED(bzip2_codec, ".bz2")}, /* an empty one */
    {MAGIC("\x1f\x9d"), COMPRESSED(lzw_codec, ".Z"), lzw_is_readable, LZW_HEADER_SIZE},
    {MAGIC("PK\3\4"), COMPRESSED(zip_codec, ".zip"), zip_is_readable, ZIP_HEADER_SIZE},
    {MAGIC("PK\3\4"), "an Excel workbook", FROM_WORKBOOK, .suffix = ".xlsx"},
    {MAGIC("PK\3\4"), "a spreadsheet", FROM_WORKBOOK, .suffix = ".ods"},
    {MAGIC("PK\3\4"), "a Word document", "save it as plain text", .suffix = ".docx"},
    {MAGIC("PK\3\4"), "a zip archive of several files, or one packed in an unusual way",
     "unpack it with unzip"},

    {MAGIC("\xff\xfe\0\0"), ENCODED(utf32_codec, utf32_is_readable)},
    {MAGIC("\0\0\xfe\xff"), ENCODED(utf32_codec, utf32_is_readable)},
    {MAGIC("\xff\xfe"), ENCODED(utf16_codec, utf16_is_readable)},
    {MAGIC("\xfe\xff"), ENCODED(utf16_codec, utf16_is_readable)},
    {MAGIC("\xff\xfe"), "binary data or damaged UTF-16", AS_UTF8},
    {MAGIC("\xfe\xff"), "binary data or damaged UTF-16", AS_UTF8},

    {MAGIC("\x1f\x1e"), "the output of pack", FROM_GZIP},
    {MAGIC("\x1f\xa0"), "the output of compress -H", FROM_GZIP},
    {MAGIC("\x1f\x9e"), "the output of gzip 0.5", FROM_GZIP},
    {MAGIC("\x04\x22\x4d\x18"), "LZ4 data", "pipe it through lz4 -d"},
    {MAGIC("LZIP\1"), "lzip data", "pipe it through lzip -d"},
    {MAGIC("\x5d\0\0"), "LZMA data", "pipe it through xz -d"},
    {MAGIC("7z\xbc\xaf\x27\x1c"), "a 7z archive", "unpack it with 7z x"},
    {MAGIC("Rar!\x1a\x07"), "a RAR archive", "unpack it with unrar x"},
    {MAGIC("ustar\0"), "a tar archive", "unpack it with tar -xf", .offset = 257},
    {MAGIC("ustar  \0"), "a tar archive", "unpack it with tar -xf", .offset = 257},

    {MAGIC("PAR1\x15"), "a Parquet file", FROM_PARQUET},
    {MAGIC("ARROW1\0\0"), "an Arrow file", FROM_ARROW},
    {MAGIC("\xff\xff\xff\xff"), "an Arrow stream", FROM_ARROW, .suffix = ".arrow"},
    {MAGIC("SQLite format 3\0"), "an SQLite database", "export a query with sqlite3 -json"},
    {MAGIC("\x93NUMPY"), "a NumPy array", "if it holds token ids, see shard --from"},
    {MAGIC("\xd0\xcf\x11\xe0"), "a Microsoft Office file", "save it as CSV or plain text"},
    {MAGIC("%PDF-"), "a PDF file", "extract its text with pdftotext"},
    {MAGIC("\x89PNG\r\n"), "a PNG image", HAS_NO_TEXT},
    {MAGIC("\xff\xd8\xff"), "a JPEG image", HAS_NO_TEXT},
    {MAGIC("GIF87a"), "a GIF image", HAS_NO_TEXT},
    {MAGIC("GIF89a"), "a GIF image", HAS_NO_TEXT},
    {MAGIC("WEBPVP8"), "a WebP image", HAS_NO_TEXT, .offset = 8},
    {MAGIC(LFS_POINTER_START), "a Git LFS pointer", "fetch the real file with git lfs pull"},

    {MAGIC("\x89LMTOKS\n"), "a token stream", "tok -d makes text of it"},
    {MAGIC("\x89LMSHRD\n"), "part of a shard directory", "shard --cat reads that"},
    {MAGIC("\0\0\0\0{\""), "a safetensors checkpoint", IS_A_MODEL, .offset = 4},
    {MAGIC("GGUF\3\0\0\0"), "a GGUF model", IS_A_MODEL},
    {MAGIC("GGUF\2\0\0\0"), "a GGUF model", IS_A_MODEL},
};

const size_t input_format_count = TN_COUNT(input_formats);

static const input_format compressed_twice = {.name = "compressed twice", "unpack it first"};
static const input_format other_binary = {
    .name = "binary data",
    .remedy = "if it is text in UTF-16 or another encoding, convert it to UTF-8 with iconv",
};

static bool has_suffix(tn_span name, const char *suffix)
{
    size_t size = strlen(suffix);
    return name.size >= size && strncasecmp(name.data + name.size - size, suffix, size) == 0;
}

/* Random bytes have one such character in ten. A terminal's log may have many BS, BEL and ESC. */
bool looks_binary(tn_span start)
{
    size_t size = tn_min(start.size, FORMAT_SAMPLE_SIZE), controls = 0;
    for (size_t at = 0; at < size; at++) {
        uint8_t byte = (uint8_t)start.data[at];
        controls += byte < '\a' || (byte > '\r' && byte < '\033');
    }
    return controls >= 4 && controls > size / 32;
}

bool agrees_with_magic(const input_format *format, tn_span start)
{
    for (size_t i = 0; i < format->magic.size && format->offset + i < start.size; i++) {
        char wanted = format->magic.data[i], found = start.data[format->offset + i];
        if (wanted == '?' ? found == '\n' : found != wanted)
            return false;
    }
    return true;
}

const input_format *find_foreign_format(tn_span start, const char *name)
{
    for (size_t i = 0; i < input_format_count; i++) {
        const input_format *format = &input_formats[i];
        if (start.size < format->offset + format->magic.size || !agrees_with_magic(format, start))
            continue;
        if (format->kind == FORMAT_COMPRESSED && !format->is_readable)
            return &compressed_twice;
        if (format->kind == FORMAT_NAMED &&
            (!format->suffix || has_suffix(tn_span_of(name), format->suffix)))
            return format;
    }
    return looks_binary(start) ? &other_binary : NULL;
}

static tn_span without_compression_suffix(const char *path)
{
    tn_span name = tn_span_of(path);
    for (size_t i = 0; i < input_format_count; i++)
        if (input_formats[i].kind == FORMAT_COMPRESSED && has_suffix(name, input_formats[i].suffix))
            return (tn_span){path, name.size - strlen(input_formats[i].suffix)};
    return name;
}

bool tn_is_named_as_compressed(const char *path)
{
    return without_compression_suffix(path).size < strlen(path);
}

/* An object with a key, alone or first in a list. */
static bool starts_as_json(tn_span text)
{
    tn_span_skip(&text, TN_BYTE_ORDER_MARK);
    char marks[3] = "";
    size_t count = 0, at = 0;
    for (; at < text.size && count < sizeof marks; at++)
        if (text.data[at] == '\0' || !strchr(" \t\r\n", text.data[at]))
            marks[count++] = text.data[at];
    return (memcmp(marks, "{\"", 2) == 0 || memcmp(marks, "[{\"", 3) == 0) &&
           memmem(text.data, text.size, "\":", 2);
}

tn_syntax syntax_of_text(tn_span start, const char *path)
{
    tn_span name = without_compression_suffix(path);
    if (starts_as_json((tn_span){start.data, tn_min(start.size, FORMAT_SAMPLE_SIZE)}) ||
        has_suffix(name, ".jsonl") || has_suffix(name, ".ndjson"))
        return TN_SYNTAX_JSON;
    return has_suffix(name, ".csv") || has_suffix(name, ".tsv") ? TN_SYNTAX_CSV : TN_SYNTAX_PLAIN;
}
