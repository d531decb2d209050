/* The binary form of a tokenizer; lmpipe-tokenizer(5) has the rules. After the header come:
 *
 *     blob_names                          in version 2 only
 *
 *     uint32_t starts[token_count + 1]    where each piece begins among the piece bytes
 *     tn_merge merges[merge_count]
 *     uint8_t  flags[token_count]
 *     the piece bytes
 *     the steps, each a letter, its pattern and a NUL
 *     the chat template
 *
 * Everything from `flags` in the header up to the template, less the template's size and the names,
 * decides the ids of a text. One tokenizer has one encoding, so comparing those bytes compares
 * tokenizers. */
#ifndef TOKENIZER_BLOB_H
#define TOKENIZER_BLOB_H

#include "tokenizer/vocab.h"

#define BLOB_MAGIC "lmpVOCAB"

enum {
    BLOB_VERSION = 2, /* the latest; version 1 is written wherever it suffices */
    BLOB_STOP_LIMIT = TN_STOP_TOKEN_LIMIT - 3,
};

typedef struct blob_header {
    char magic[8];
    uint32_t version;
    uint32_t crc; /* of all that follows it */
    uint32_t specials[TN_SPECIAL_KINDS];
    uint32_t flags;
    uint64_t token_count, merge_count, piece_bytes, step_bytes, template_bytes;
} blob_header;

/* TN_NO_TOKEN stands for none. */
typedef struct blob_names {
    uint64_t max_length;
    uint32_t bos, pad, unk, unused;
    uint32_t stops[BLOB_STOP_LIMIT]; /* those that are not among the header's specials */
} blob_names;

_Static_assert(sizeof(blob_header) == 80 && sizeof(blob_names) == 88 && sizeof(tn_merge) == 12,
               "the layout has no padding");

/* What version 1 implies. */
static inline blob_names blob_no_names(void)
{
    blob_names names;
    memset(&names, 0xff, sizeof names);
    names.max_length = 0;
    return names;
}

static inline uint32_t blob_crc(tn_span blob)
{
    size_t start = offsetof(blob_header, specials);
    return tn_crc32(0, blob.data + start, blob.size - start);
}

#endif
