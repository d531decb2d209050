/* LZW, as compress(1) writes it in a .Z file.
 *
 * Two magic bytes and a byte of flags are followed by codes, least significant bit first. Codes
 * start at 9 bits, and widen as the table fills. They are written in groups of eight, and the rest
 * of a group is padding when the width changes. There is no checksum and no end marker. */
#include "base/codec.h"

enum {
    FIRST_WIDTH = 9,
    WIDTH_LIMIT = 16,
    CODES = 1 << WIDTH_LIMIT, /* no code's string is longer than this, either */
    CLEAR = 256,
    NO_CODE = CODES,
    GROUP = 8,

    FLAG_LAST_WIDTH = 0x1f, /* a mask */
    FLAG_HAS_CLEAR = 0x80,
};

typedef struct lzw_state {
    unsigned flags; /* 0 until the header has been read */
    unsigned width, next_code, previous;
    unsigned codes_in_group, padding_codes, padding_width;
    uint32_t bits, bit_count;
    /* A code's string is that of its prefix, then its suffix. */
    struct {
        uint16_t prefix, length;
        char first, suffix;
    } table[CODES];
} lzw_state;

bool lzw_is_readable(tn_span start, int fd)
{
    (void)fd;
    unsigned width = start.size < LZW_HEADER_SIZE ? 0 : (uint8_t)start.data[2] & ~FLAG_HAS_CLEAR;
    return width >= FIRST_WIDTH && width <= WIDTH_LIMIT;
}

static void set_width(lzw_state *lzw, unsigned width)
{
    lzw->padding_codes = (GROUP - lzw->codes_in_group) % GROUP;
    lzw->padding_width = lzw->width;
    lzw->codes_in_group = 0;
    lzw->width = width;
}

static void clear_table(lzw_state *lzw)
{
    set_width(lzw, FIRST_WIDTH);
    lzw->next_code = lzw->flags & FLAG_HAS_CLEAR ? CLEAR + 1 : CLEAR;
    lzw->previous = NO_CODE;
}

static void read_header(lzw_state *lzw, codec_call *call)
{
    lzw->flags = (uint8_t)call->in.data[2];
    codec_advance(call, LZW_HEADER_SIZE, 0);
    for (unsigned byte = 0; byte < 256; byte++) {
        lzw->table[byte].length = 1;
        lzw->table[byte].first = lzw->table[byte].suffix = (char)byte;
    }
    clear_table(lzw);
}

/* False if the input runs out first. */
static bool read_bits(lzw_state *lzw, codec_call *call, unsigned width, unsigned *code)
{
    for (; lzw->bit_count < width; lzw->bit_count += 8) {
        if (call->in.size == 0)
            return false;
        lzw->bits |= (uint32_t)(uint8_t)call->in.data[0] << lzw->bit_count;
        codec_advance(call, 1, 0);
    }
    *code = lzw->bits & ((1U << width) - 1);
    lzw->bits >>= width;
    lzw->bit_count -= width;
    return true;
}

static bool read_code(lzw_state *lzw, codec_call *call, unsigned *code)
{
    for (; lzw->padding_codes > 0; lzw->padding_codes--)
        if (!read_bits(lzw, call, lzw->padding_width, code))
            return false;
    if (!read_bits(lzw, call, lzw->width, code))
        return false;
    lzw->codes_in_group = (lzw->codes_in_group + 1) % GROUP;
    return true;
}

/* Each code but the first defines a new one: the previous string, and the first byte of its own.
 * It may be that new code itself, whose first byte is the previous string's. */
static tn_status take_code(lzw_state *lzw, codec_call *call, unsigned code)
{
    unsigned last_width = lzw->flags & FLAG_LAST_WIDTH;
    if (lzw->previous != NO_CODE && lzw->next_code < 1U << last_width && code <= lzw->next_code) {
        unsigned added = lzw->next_code++;
        lzw->table[added].prefix = (uint16_t)lzw->previous;
        lzw->table[added].length = lzw->table[lzw->previous].length + 1;
        lzw->table[added].first = lzw->table[lzw->previous].first;
        lzw->table[added].suffix = lzw->table[code].first;
    }
    if (code >= lzw->next_code)
        return tn_fail(TN_ERROR_DATA, "damaged .Z data: a code is not in the table");
    lzw->previous = code;
    size_t length = lzw->table[code].length;
    for (size_t at = length; at-- > 0; code = lzw->table[code].prefix)
        call->out[at] = lzw->table[code].suffix;
    codec_advance(call, 0, length);
    /* As in gzip, codes widen once even if the table has only 9 bits. */
    if (lzw->next_code == 1U << lzw->width &&
        (lzw->width < last_width || lzw->width == FIRST_WIDTH))
        set_width(lzw, lzw->width + 1);
    return TN_OK;
}

static tn_status lzw_run(void *state, codec_call *call)
{
    lzw_state *lzw = state;
    if (!lzw->flags)
        read_header(lzw, call); /* lzw_is_readable has seen that it is there */
    for (unsigned code; call->room >= CODES && read_code(lzw, call, &code);) {
        if (code == CLEAR && lzw->flags & FLAG_HAS_CLEAR)
            clear_table(lzw);
        else
            TN_TRY(take_code(lzw, call, code));
    }
    call->may_end = lzw->bit_count < 8;
    return TN_OK;
}

const codec lzw_codec = {".Z", sizeof(lzw_state), .run = lzw_run};
