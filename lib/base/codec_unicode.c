/* UTF-16 and UTF-32 to UTF-8, through iconv, which reads the byte-order mark and drops it. */
#include "base/codec.h"

#include "base/input_formats.h"

#include <errno.h>
#include <iconv.h>

typedef struct unicode_state {
    const char *encoding; /* NULL until the converter is open */
    iconv_t converter;
    size_t offset;
} unicode_state;

static tn_status start_converter(unicode_state *unicode, const char *encoding)
{
    unicode->converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)unicode->converter == -1)
        return tn_fail_errno("cannot convert from %s", encoding);
    unicode->encoding = encoding;
    return TN_OK;
}

static tn_status utf16_start(void *state)
{
    return start_converter(state, "UTF-16");
}

static tn_status utf32_start(void *state)
{
    return start_converter(state, "UTF-32");
}

static tn_status unicode_run(void *state, codec_call *call)
{
    unicode_state *unicode = state;
    size_t offered = call->in.size;
    size_t result =
        iconv(unicode->converter, (char **)&call->in.data, &call->in.size, &call->out, &call->room);
    unicode->offset += offered - call->in.size;
    if (result == SIZE_MAX && errno == EILSEQ)
        return tn_fail(TN_ERROR_DATA, "damaged %s data: no character starts at byte %zu",
                       unicode->encoding, unicode->offset);
    call->may_end = call->in.size == 0;
    return TN_OK;
}

static void unicode_release(void *state)
{
    unicode_state *unicode = state;
    if (unicode->encoding)
        iconv_close(unicode->converter);
}

const codec utf16_codec = {"UTF-16", sizeof(unicode_state), utf16_start, unicode_run,
                           unicode_release};
const codec utf32_codec = {"UTF-32", sizeof(unicode_state), utf32_start, unicode_run,
                           unicode_release};

static bool starts_as_text(const codec *decoder, tn_span start)
{
    char text[FORMAT_SAMPLE_SIZE];
    codec_call call = {start, .out = text, .room = sizeof text};
    unicode_state state = {0};
    bool decodes = decoder->start(&state) == TN_OK && unicode_run(&state, &call) == TN_OK;
    unicode_release(&state);
    return decodes && !looks_binary((tn_span){text, sizeof text - call.room});
}

bool utf16_is_readable(tn_span start, int fd)
{
    (void)fd;
    return starts_as_text(&utf16_codec, start);
}

bool utf32_is_readable(tn_span start, int fd)
{
    (void)fd;
    return starts_as_text(&utf32_codec, start);
}
