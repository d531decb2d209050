/* Byte-level BPE's alphabet: GPT-2's bytes_to_unicode, which writes bytes as visible characters.
 * A byte that is a visible Latin-1 character
 * stands for itself. The other 68 become U+0100 onwards, in order. */
#include "tokenizer/files.h"
#include "tokenizer/files_internal.h"
#include "tokenizer/lookup.h"

enum {
    FIRST_STAND_IN = 0x100,
    LOW_HIDDEN = 0x21,           /* 0x00 to 0x20 */
    MIDDLE_HIDDEN = 0xa1 - 0x7f, /* 0x7f to 0xa0 */
    SOFT_HYPHEN = 0xad,          /* the last */
};

static unsigned code_of_byte(unsigned byte)
{
    if (byte < LOW_HIDDEN)
        return FIRST_STAND_IN + byte;
    if (byte >= 0x7f && byte < 0x7f + MIDDLE_HIDDEN)
        return FIRST_STAND_IN + LOW_HIDDEN + byte - 0x7f;
    return byte == SOFT_HYPHEN ? FIRST_STAND_IN + LOW_HIDDEN + MIDDLE_HIDDEN : byte;
}

/* The inverse, for a code that has one. */
static uint8_t byte_of_code(unsigned code)
{
    if (code < FIRST_STAND_IN + LOW_HIDDEN)
        return (uint8_t)code;
    unsigned rest = code - FIRST_STAND_IN - LOW_HIDDEN;
    return rest < MIDDLE_HIDDEN ? (uint8_t)(0x7f + rest) : SOFT_HYPHEN;
}

tn_status tn_vocab_spell(const tn_vocab *vocab, uint32_t id, tn_buffer *text)
{
    tn_span piece = stored_piece(vocab, id);
    if ((vocab->flags[id] & (TN_TOKEN_ADDED | TN_TOKEN_SHARED)) == TN_TOKEN_ADDED ||
        (vocab->rules.flags & TN_VOCAB_CHARACTERS))
        return tn_buffer_append(text, piece.data, piece.size);
    for (size_t at = 0; at < piece.size; at++) {
        unsigned code = code_of_byte((uint8_t)piece.data[at]);
        uint8_t two_bytes[] = {0xc0 | code >> 6, 0x80 | (code & 0x3f)};
        TN_TRY(code < 0x80 ? tn_buffer_append(text, piece.data + at, 1)
                           : tn_buffer_append(text, two_bytes, 2));
    }
    return TN_OK;
}

tn_status tn_vocab_spell_merge(const tn_vocab *vocab, tn_merge merge, tn_buffer *text)
{
    TN_TRY(tn_vocab_spell(vocab, merge.left, text));
    TN_TRY(tn_buffer_append(text, " ", 1));
    return tn_vocab_spell(vocab, merge.right, text);
}

tn_status tokenizer_unspell(tn_span spelling, tn_buffer *piece)
{
    for (size_t at = 0; at < spelling.size; at++) {
        unsigned code = (uint8_t)spelling.data[at];
        if (code >= 0x80 && at + 1 < spelling.size)
            code = (code & 0x3f) << 6 | (spelling.data[++at] & 0x3f);
        uint8_t byte = byte_of_code(code);
        if (code_of_byte(byte) != code)
            return tn_fail(TN_ERROR_DATA,
                           "the token '%.*s' is not spelled in GPT-2's byte alphabet",
                           (int)tn_min(spelling.size, 60), spelling.data);
        TN_TRY(tn_buffer_append(piece, &byte, 1));
    }
    return TN_OK;
}
