/* The classes of characters that pre-tokenizers tell apart. */
#ifndef TOKENIZER_CLASSES_H
#define TOKENIZER_CLASSES_H

#include "base/utf8.h"
#include "tokenizer/pattern.h"

typedef enum character_class {
    CLASS_UNKNOWN, /* not looked up yet */
    CLASS_LETTER,  /* \p{L} */
    CLASS_NUMBER,  /* \p{N} */
    CLASS_SPACE,   /* \s */
    CLASS_OTHER,
    CLASS_INVALID, /* a byte that is part of no character */
} character_class;

typedef struct character {
    character_class class;
    uint32_t size;
} character;

/* A per-thread cache of the class that PCRE2 gives each character. */
typedef struct classifier {
    uint8_t of_byte[256]; /* ASCII; the rest are CLASS_UNKNOWN */
    uint8_t *of_code;
    text_pattern *patterns[CLASS_OTHER];
} classifier;

tn_status classifier_init(classifier *classes) TN_CHECKED;
void classifier_release(classifier *classes);

character classify_beyond_ascii(classifier *classes, tn_span text, size_t at);

static inline character classify(classifier *classes, tn_span text, size_t at)
{
    character_class class = classes->of_byte[(uint8_t)text.data[at]];
    return class != CLASS_UNKNOWN ? (character){class, 1}
                                  : classify_beyond_ascii(classes, text, at);
}

/* Whether the digit steps count the character at text[at]: \p{N}, but of Unicode 17. */
static inline bool classify_is_numeral(character found, tn_span text, size_t at)
{
    uint32_t code;
    if (found.size < 4 || found.class == CLASS_NUMBER)
        return found.class == CLASS_NUMBER;
    utf8_decode(text, at, &code);
    return (code >= 0x11de0 && code <= 0x11de9) || (code >= 0x16ff4 && code <= 0x16ff6);
}

#endif
