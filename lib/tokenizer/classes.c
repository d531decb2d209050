/* Classifying characters. PCRE2 is asked once about each, so no Unicode table is kept here. */
#include "tokenizer/classes.h"

#include "base/memory.h"

static character_class ask_patterns(classifier *classes, tn_span spelling)
{
    for (character_class class = CLASS_LETTER; class < CLASS_OTHER; class ++) {
        tn_span match;
        if (text_pattern_find(classes->patterns[class], spelling, 0, &match) == TN_OK && match.size)
            return class;
    }
    return CLASS_OTHER;
}

tn_status classifier_init(classifier *classes)
{
    TN_TRY(text_pattern_compile("\\p{L}", &classes->patterns[CLASS_LETTER]));
    TN_TRY(text_pattern_compile("\\p{N}", &classes->patterns[CLASS_NUMBER]));
    TN_TRY(text_pattern_compile("\\s", &classes->patterns[CLASS_SPACE]));
    for (int byte = 0; byte < 0x80; byte++) {
        char spelling[16] = {(char)byte};
        classes->of_byte[byte] = (uint8_t)ask_patterns(classes, (tn_span){spelling, 1});
    }
    return TN_ALLOC(classes->of_code, UTF8_CODE_POINTS);
}

void classifier_release(classifier *classes)
{
    for (size_t i = 0; i < TN_COUNT(classes->patterns); i++)
        text_pattern_free(classes->patterns[i]);
    free(classes->of_code);
}

character classify_beyond_ascii(classifier *classes, tn_span text, size_t at)
{
    uint32_t code;
    size_t size = utf8_decode(text, at, &code);
    if (size == 0)
        return (character){CLASS_INVALID, 1};
    if (classes->of_code[code] == CLASS_UNKNOWN)
        classes->of_code[code] = (uint8_t)ask_patterns(classes, (tn_span){text.data + at, size});
    return (character){classes->of_code[code], (uint32_t)size};
}
