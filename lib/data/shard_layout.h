/* The layout of a shard directory; lmpipe-shards(5) has it in full.
 *
 * A sequence is a run of tokens, held as three columns: ids, roles (not for plain text), and the
 * position at which each document starts. A column is an array stored in numbered files:
 *
 *     column file = column_header  item[count]  sum:u32[one for each 4096 bytes of items]
 *     manifest    = shard_manifest  tokenizer  sum:u32
 *
 * - A data split is a range of a sequence. The input's length is known only at its end, so the two
 *   splits are usually ranges of sequence 0, and nothing is moved. Splitting by hash puts the
 *   validation split in sequence 1.
 * - All files of a column but the last are equally long, so a position gives its file by division
 *   and the manifest need not list them.
 * - Every file carries the directory's identity and its own position, so that one from elsewhere is
 *   noticed. The identity is a digest of the contents: the same input gives the same bytes. */
#ifndef DATA_SHARD_LAYOUT_H
#define DATA_SHARD_LAYOUT_H

#include "base/hash.h"

#define SHARD_MAGIC "\x89LMSHRD\n"
#define SHARD_MANIFEST "manifest"

enum {
    SHARD_MAGIC_SIZE = 8,
    SHARD_VERSION = 2,         /* the latest */
    SHARD_BLOCK = 4096,        /* bytes per checksum */
    SHARD_FILE_LIMIT = 100000, /* files in a column */
};

typedef enum column_kind {
    COLUMN_TOKENS,
    COLUMN_ROLES,
    COLUMN_DOCUMENTS,
    COLUMN_KINDS,
} column_kind;

typedef struct shard_counts {
    uint64_t tokens, documents;
} shard_counts;

typedef struct shard_range {
    uint64_t sequence;
    uint64_t first_token, tokens;
    uint64_t first_document, documents;
    uint64_t digest;
} shard_range;

typedef struct shard_manifest {
    char magic[SHARD_MAGIC_SIZE];
    uint32_t version, content, id_width;
    uint32_t separator; /* the id between documents, or TN_NO_TOKEN */
    uint64_t file_items;
    uint64_t identity;
    shard_counts sequences[2];
    shard_range splits[2]; /* by tn_split */
    uint64_t tokenizer_size;
} shard_manifest;

typedef struct column_header {
    char magic[SHARD_MAGIC_SIZE];
    uint32_t version, item_size, sequence, kind;
    uint64_t number, items, identity;
    uint64_t zeros[2];
} column_header;

_Static_assert(sizeof(shard_manifest) == 176 && sizeof(column_header) == 64, "no padding");

/* A range's digest is a sum of terms: one for each token, and one for each document's start.
 * Being a sum, the training split's is the whole sequence's less that of the rest, so it can be had
 * without reading the training split again. */
static inline uint64_t shard_token_term(uint64_t position, uint32_t id, uint64_t role)
{
    return tn_split_mix(position * 0x9e3779b97f4a7c15 + (role << 32) + id);
}

static inline uint64_t shard_start_term(uint64_t position)
{
    return shard_token_term(position, 0, 2);
}

#endif
