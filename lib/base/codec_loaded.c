/* zstd, xz and bzip2. Each library is loaded when its format is first met, so that a tool's start
 * does not pay for them. libarchive reads all three, but fills a buffer before it returns, which
 * would hold back a line that is waiting in a pipe. */
#include "base/codec.h"

#include <bzlib.h>
#include <dlfcn.h>
#include <lzma.h>
#include <zstd.h>
#include <zstd_errors.h>

/* A library's functions are listed once, for a struct of pointers and for the names to look up. */
#define AS_POINTER(function) __typeof__(function) *function; /* NOLINT(bugprone-macro-*) */
#define AS_NAME(function) #function,
#define LOAD(library, functions, pointers)                                                         \
    load(library, (const char *const[]){functions(AS_NAME) NULL}, pointers)

static tn_status load(const char *library, const char *const *names, void *pointers)
{
    void *loaded = dlopen(library, RTLD_LAZY | RTLD_LOCAL);
    for (size_t i = 0; names[i]; i++) {
        void *function = loaded ? dlsym(loaded, names[i]) : NULL;
        if (!function)
            return tn_fail(TN_ERROR_UNSUPPORTED, "%s; install it, or unpack the file first",
                           dlerror());
        memcpy((char *)pointers + i * sizeof function, (const void *)&function, sizeof function);
    }
    return TN_OK;
}

static tn_status refuse_window(const char *format)
{
    return tn_fail(TN_ERROR_DATA, "the %s data needs a window past the limit of %d GiB", format,
                   1 << (CODEC_WINDOW_LOG - 30));
}

#define ZSTD_FUNCTIONS(AS)                                                                         \
    AS(ZSTD_createDCtx)                                                                            \
    AS(ZSTD_DCtx_setParameter)                                                                     \
    AS(ZSTD_decompressStream) AS(ZSTD_getErrorCode) AS(ZSTD_getErrorName) AS(ZSTD_freeDCtx)

typedef struct zstd_state {
    struct {
        ZSTD_FUNCTIONS(AS_POINTER)
    } library;
    ZSTD_DCtx *context;
    bool is_between_frames;
} zstd_state;

static tn_status zstd_start(void *state)
{
    zstd_state *zstd = state;
    TN_TRY(LOAD("libzstd.so.1", ZSTD_FUNCTIONS, &zstd->library));
    zstd->context = zstd->library.ZSTD_createDCtx();
    if (!zstd->context)
        return tn_fail_memory();
    zstd->library.ZSTD_DCtx_setParameter(zstd->context, ZSTD_d_windowLogMax, CODEC_WINDOW_LOG);
    return TN_OK;
}

static tn_status zstd_run(void *state, codec_call *call)
{
    zstd_state *zstd = state;
    call->may_end = zstd->is_between_frames && call->in.size == 0;
    if (call->may_end)
        return TN_OK;
    ZSTD_inBuffer in = {call->in.data, call->in.size};
    ZSTD_outBuffer out = {call->out, call->room};
    size_t result = zstd->library.ZSTD_decompressStream(zstd->context, &out, &in);
    codec_advance(call, in.pos, out.pos);
    zstd->is_between_frames = result == 0;
    switch (zstd->library.ZSTD_getErrorCode(result)) {
    case ZSTD_error_no_error:
        return TN_OK;
    case ZSTD_error_memory_allocation:
        return tn_fail_memory();
    case ZSTD_error_frameParameter_windowTooLarge:
        return refuse_window("zstd");
    default:
        return tn_fail(TN_ERROR_DATA, "damaged zstd data: %s",
                       zstd->library.ZSTD_getErrorName(result));
    }
}

static void zstd_release(void *state)
{
    zstd_state *zstd = state;
    if (zstd->context)
        zstd->library.ZSTD_freeDCtx(zstd->context);
}

const codec zstd_codec = {"zstd", sizeof(zstd_state), zstd_start, zstd_run, zstd_release};

#define XZ_FUNCTIONS(AS) AS(lzma_stream_decoder) AS(lzma_code) AS(lzma_end)

typedef struct xz_state {
    struct {
        XZ_FUNCTIONS(AS_POINTER)
    } library;
    lzma_stream stream;
} xz_state;

static tn_status xz_start(void *state)
{
    xz_state *xz = state;
    TN_TRY(LOAD("liblzma.so.5", XZ_FUNCTIONS, &xz->library));
    lzma_ret result = xz->library.lzma_stream_decoder(&xz->stream, UINT64_C(1) << CODEC_WINDOW_LOG,
                                                      LZMA_CONCATENATED);
    return result == LZMA_OK ? TN_OK : tn_fail_memory();
}

static tn_status xz_run(void *state, codec_call *call)
{
    xz_state *xz = state;
    lzma_stream *stream = &xz->stream;
    stream->next_in = (const uint8_t *)call->in.data;
    stream->avail_in = call->in.size;
    stream->next_out = (uint8_t *)call->out;
    stream->avail_out = call->room;
    lzma_ret result = xz->library.lzma_code(stream, call->is_last ? LZMA_FINISH : LZMA_RUN);
    codec_advance(call, call->in.size - stream->avail_in, call->room - stream->avail_out);
    call->may_end = result == LZMA_STREAM_END;
    switch (result) {
    case LZMA_OK:
    case LZMA_STREAM_END:
    case LZMA_BUF_ERROR:
        return TN_OK;
    case LZMA_MEM_ERROR:
        return tn_fail_memory();
    case LZMA_MEMLIMIT_ERROR:
        return refuse_window("xz");
    case LZMA_OPTIONS_ERROR:
        return tn_fail(TN_ERROR_DATA, "the xz data has options that liblzma does not know");
    default:
        return tn_fail(TN_ERROR_DATA, "damaged xz data");
    }
}

static void xz_release(void *state)
{
    xz_state *xz = state;
    if (xz->library.lzma_end)
        xz->library.lzma_end(&xz->stream);
}

const codec xz_codec = {"xz", sizeof(xz_state), xz_start, xz_run, xz_release};

#define BZIP2_FUNCTIONS(AS) AS(BZ2_bzDecompressInit) AS(BZ2_bzDecompress) AS(BZ2_bzDecompressEnd)

typedef struct bzip2_state {
    struct {
        BZIP2_FUNCTIONS(AS_POINTER)
    } library;
    bz_stream stream;
    bool is_in_stream; /* a file may be several, as parallel compressors write */
} bzip2_state;

static tn_status bzip2_start(void *state)
{
    return LOAD("libbz2.so.1", BZIP2_FUNCTIONS, &((bzip2_state *)state)->library);
}

static void bzip2_end_stream(void *state)
{
    bzip2_state *bzip2 = state;
    if (bzip2->is_in_stream)
        bzip2->library.BZ2_bzDecompressEnd(&bzip2->stream);
    bzip2->is_in_stream = false;
}

static tn_status bzip2_run(void *state, codec_call *call)
{
    bzip2_state *bzip2 = state;
    bz_stream *stream = &bzip2->stream;
    call->may_end = !bzip2->is_in_stream && call->in.size == 0;
    if (call->may_end)
        return TN_OK;
    if (!bzip2->is_in_stream && bzip2->library.BZ2_bzDecompressInit(stream, 0, 0) != BZ_OK)
        return tn_fail_memory();
    bzip2->is_in_stream = true;
    stream->next_in = (char *)call->in.data;
    stream->avail_in = (unsigned)call->in.size;
    stream->next_out = call->out;
    stream->avail_out = (unsigned)call->room;
    int result = bzip2->library.BZ2_bzDecompress(stream);
    codec_advance(call, call->in.size - stream->avail_in, call->room - stream->avail_out);
    if (result == BZ_STREAM_END)
        bzip2_end_stream(bzip2);
    if (result == BZ_OK || result == BZ_STREAM_END)
        return TN_OK;
    return result == BZ_MEM_ERROR ? tn_fail_memory() : tn_fail(TN_ERROR_DATA, "damaged bzip2 data");
}

const codec bzip2_codec = {"bzip2", sizeof(bzip2_state), bzip2_start, bzip2_run, bzip2_end_stream};
