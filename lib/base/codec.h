/* Codecs: streaming decoders for compressed or re-encoded input. None waits to fill its output, so
 * whatever has arrived is decoded at once. */
#ifndef BASE_CODEC_H
#define BASE_CODEC_H

#include "base/bytes.h"

enum {
    CODEC_WINDOW_LOG = 31, /* the largest window, 2 GiB, is that of `zstd --long=31` */
    CODEC_ROOM = 256 << 10 /* bytes of output that each call is offered */
};

/* The codec advances `in` and `out`. Input that it leaves is offered again, with more after it. */
typedef struct codec_call {
    tn_span in;
    bool is_last; /* no more input will come */
    char *out;
    size_t room;
    bool may_end;     /* set if the data is complete, should nothing follow */
    const char *name; /* of the input, for warnings */
} codec_call;

/* The state is `state_size` bytes that start as zeros. `start` and `release` may be NULL; `release`
 * is called even if `start` failed. Error messages leave out the input's name. */
typedef struct codec {
    const char *name;
    size_t state_size;
    tn_status (*start)(void *state);
    tn_status (*run)(void *state, codec_call *call);
    void (*release)(void *state);
} codec;

static inline void codec_advance(codec_call *call, size_t used, size_t produced)
{
    call->in = (tn_span){call->in.data + used, call->in.size - used};
    call->out += produced;
    call->room -= produced;
}

extern const codec gzip_codec, zip_codec;             /* codec_deflate.c */
extern const codec zstd_codec, xz_codec, bzip2_codec; /* codec_loaded.c */
extern const codec lzw_codec;                         /* codec_lzw.c */
extern const codec utf16_codec, utf32_codec;          /* codec_unicode.c */

enum {
    ZIP_HEADER_SIZE = 30,
    LZW_HEADER_SIZE = 3,
};

/* Whether the codec can read a file that starts so. `fd` is the file, to look at its end. */
bool zip_is_readable(tn_span start, int fd);
bool lzw_is_readable(tn_span start, int fd);
/* These two also ask that the start decode to text, since binary data may begin like a mark. */
bool utf16_is_readable(tn_span start, int fd);
bool utf32_is_readable(tn_span start, int fd);

#endif
