/* The layout of the token files of llm.c and nanoGPT.
 *
 *     nanoGPT   id:u16[]
 *     llm.c     20240520:i32 1:i32 count:i32 0:i32[253] id:u16[count]
 *           or  20240801:i32 7:i32 count:i32 0:i32[253] id:u32[count]
 *
 * Neither has a tokenizer, a checksum or an index. Their scripts put the end-of-text id before each
 * document or after it; here it stands between documents, so one at either end of the data makes an
 * empty document. That way the tokens come back exactly as they were. */
#ifndef DATA_TOKEN_FILE_LAYOUT_H
#define DATA_TOKEN_FILE_LAYOUT_H

#include <stdint.h>

enum {
    TOKEN_FILE_CHUNK = 16384, /* tokens handled at a time */
    LLMC_NARROW_MAGIC = 20240520,
    LLMC_NARROW_VERSION = 1,
    LLMC_WIDE_MAGIC = 20240801,
    LLMC_WIDE_VERSION = 7,
};

typedef struct llmc_token_header {
    int32_t magic, version, count;
    int32_t unused[253];
} llmc_token_header;

#endif
