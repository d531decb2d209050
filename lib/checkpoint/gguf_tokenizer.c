/* Writing a tokenizer among a GGUF file's keys, as llama.cpp wants it. */
#include "checkpoint/gguf_tokenizer.h"

#include "base/memory.h"
#include "tokenizer/files.h"
#include "tokenizer/lookup.h"

static const char TOKENIZER[] = "tokenizer.ggml";
static const char OURS[] = "tokenizer.lmpipe";

static tn_status refuse(const char *reason)
{
    return tn_fail(TN_ERROR_UNSUPPORTED, "GGUF cannot express this tokenizer: %s", reason);
}

static bool is_step(tn_step step, tn_step_kind kind, const char *pattern)
{
    return step.kind == kind && strcmp(step.pattern, pattern ? pattern : "") == 0;
}

/* With no merges, it cannot matter how words are cut. */
static bool fits(const gguf_pre_tokenizer *row, const tn_rules *rules)
{
    size_t count = row->steps[1].kind ? 2 : 1;
    bool is_nfc =
        rules->normalizer_count == 1 && is_step(rules->normalizers[0], TN_STEP_FORM, "NFC");
    if (rules->flags != row->flags || (rules->normalizer_count > 0 && !(row->has_nfc && is_nfc)))
        return false;
    if (rules->merge_count == 0 && rules->flags == 0)
        return true;
    bool is_same = rules->step_count == count;
    for (size_t i = 0; is_same && i < count; i++)
        is_same = is_step(rules->steps[i], row->steps[i].kind, row->steps[i].pattern);
    return is_same;
}

static tn_status set_byte_level(gguf_header *header, const tn_vocab *vocab)
{
    const tn_rules *rules = tn_vocab_rules(vocab);
    const gguf_pre_tokenizer *row = gguf_pre_tokenizers;
    while (row->name && !fits(row, rules))
        row++;
    if (!row->name)
        return refuse("it must normalize and cut words as GPT-2's, SmolLM's, Llama 3's, Qwen's or "
                      "Mistral's does");
    gguf_set_text(header, TOKENIZER, "model", tn_span_of("gpt2"));
    gguf_set_text(header, TOKENIZER, "pre", tn_span_of(row->name));
    TN_SCOPED(tn_buffer) line = {0};
    gguf_set_array(header, TOKENIZER, "merges", GGUF_STRING, rules->merge_count);
    for (size_t i = 0; i < rules->merge_count; i++) {
        line.size = 0;
        TN_TRY(tn_vocab_spell_merge(vocab, rules->merges[i], &line));
        gguf_put_string(header, tn_buffer_span(&line));
    }
    return TN_OK;
}

/* Whether the steps only mark the spaces, as Llama 2's, Mistral's and Gemma's do in their three
 * ways. Gemma's then splits at spaces, of which none is left. */
static bool only_marks_spaces(const tn_rules *rules, bool *adds_space)
{
    const tn_step *normalizers = rules->normalizers, *steps = rules->steps;
    if (has_metaspace(rules)) {
        tn_metaspace step = tn_metaspace_of(steps[0]);
        *adds_space = step.scheme != TN_PREPEND_NEVER;
        return rules->normalizer_count == 0 && rules->step_count == 1 && !step.splits &&
               tn_span_equal(step.replacement, tn_span_of(SPACE_MARK));
    }
    *adds_space =
        rules->normalizer_count > 0 && is_step(normalizers[0], TN_STEP_PREPEND, SPACE_MARK);
    return rules->normalizer_count == 1u + *adds_space &&
           is_step(normalizers[*adds_space], TN_STEP_REPLACE, " " SPACE_MARK) &&
           (rules->step_count == 0 ||
            (rules->step_count == 1 && is_step(steps[0], TN_STEP_SPLIT_AFTER, " ")));
}

/* A token's score is minus the rank of the first merge that makes it. */
static tn_status set_sentencepiece(gguf_header *header, const tn_vocab *vocab, size_t rows)
{
    const tn_rules *rules = tn_vocab_rules(vocab);
    bool adds_space;
    if (!vocab->has_every_fallback || !only_marks_spaces(rules, &adds_space))
        return refuse("it must be byte-level, or else have byte fallback and do nothing to text "
                      "but mark its spaces, as SentencePiece does");
    TN_FREED float *scores = NULL;
    TN_TRY(TN_ALLOC(scores, rows));
    for (size_t rank = rules->merge_count; rank-- > 0;)
        scores[rules->merges[rank].result] = -(float)rank;
    gguf_set_text(header, TOKENIZER, "model", tn_span_of("llama"));
    gguf_set_text(header, TOKENIZER, "pre", tn_span_of("default"));
    gguf_set_flag(header, TOKENIZER, "add_space_prefix", adds_space);
    gguf_set_array(header, TOKENIZER, "scores", GGUF_F32, rows);
    gguf_put_bytes(header, scores, rows * sizeof *scores);
    return TN_OK;
}

/* llama.cpp would print a user-defined token's space marks as they are. So where merges make such
 * a token, as they do Gemma's runs of spaces, it is left to them. */
static gguf_token_type type_of(const tn_vocab *vocab, uint32_t id)
{
    unsigned flags = tn_vocab_token_flags(vocab, id);
    tn_span piece = stored_piece(vocab, id);
    int byte = tn_fallback_byte(piece);
    if (flags & TN_TOKEN_UNKNOWN)
        return GGUF_TOKEN_UNKNOWN;
    if (flags & TN_TOKEN_SPECIAL)
        return GGUF_TOKEN_CONTROL;
    if (byte >= 0 && vocab->fallback_ids[byte] == id)
        return GGUF_TOKEN_BYTE;
    bool is_merged = (flags & TN_TOKEN_SHARED) && has_space_mark(piece);
    return flags && !is_merged ? GGUF_TOKEN_USER_DEFINED : GGUF_TOKEN_NORMAL;
}

/* llama.cpp takes the number of rows from the number of tokens, so spare rows get unused ones. */
static tn_status set_tokens(gguf_header *header, const tn_vocab *vocab, size_t rows)
{
    size_t count = tn_vocab_size(vocab);
    TN_SCOPED(tn_buffer) spelling = {0};
    if (vocab->added_options)
        return refuse("it has added tokens with lstrip, rstrip or single_word");
    gguf_set_array(header, TOKENIZER, "tokens", GGUF_STRING, rows);
    for (uint32_t id = 0; id < rows; id++) {
        spelling.size = 0;
        TN_TRY(id < count ? tn_vocab_spell(vocab, id, &spelling)
                          : tn_buffer_print(&spelling, "[PAD%u]", id));
        gguf_put_string(header, tn_buffer_span(&spelling));
    }
    gguf_set_array(header, TOKENIZER, "token_type", GGUF_I32, rows);
    for (uint32_t id = 0; id < rows; id++)
        gguf_put_u32(header, id < count ? type_of(vocab, id) : GGUF_TOKEN_UNUSED);
    return TN_OK;
}

/* Left without a BOS, llama.cpp would take some ordinary token for it. And it adds BOS to chats
 * too, so it must not be told to if the template has none. */
static void set_bos(gguf_header *header, const tn_vocab *vocab, uint32_t eos)
{
    uint32_t begin = tn_vocab_special(vocab, TN_BEGIN_TEXT);
    uint32_t bos = begin != TN_NO_TOKEN ? begin : tn_vocab_named(vocab, TN_BOS_TOKEN);
    bool spoils_chat = begin != TN_NO_TOKEN && template_lacks_bos(tn_vocab_chat_template(vocab),
                                                                  stored_piece(vocab, begin));
    gguf_set_flag(header, TOKENIZER, "add_bos_token", begin != TN_NO_TOKEN && !spoils_chat);
    gguf_set_count(header, TOKENIZER, "bos_token_id", bos != TN_NO_TOKEN ? bos : eos);
    if (spoils_chat)
        gguf_set_flag(header, OURS, "add_bos_token", true);
    if (bos == TN_NO_TOKEN)
        gguf_set_flag(header, OURS, "has_bos_token", false);
}

/* llama.cpp stops at EOS, at the end of a turn, at the end of a message, and at usual spellings. */
static tn_status set_special_tokens(gguf_header *header, const tn_vocab *vocab)
{
    uint32_t stops[TN_STOP_TOKEN_LIMIT], turn_end = tn_vocab_special(vocab, TN_TURN_END);
    size_t count = tn_vocab_stop_tokens(vocab, stops);
    if (count == 0)
        return refuse("it has no end token");
    set_bos(header, vocab, stops[0]);
    gguf_set_count(header, TOKENIZER, "eos_token_id", stops[0]);
    for (tn_token_name name = TN_PAD_TOKEN; name < TN_TOKEN_NAMES; name++)
        if (tn_vocab_named(vocab, name) != TN_NO_TOKEN)
            gguf_set_count(header, TOKENIZER, gguf_token_keys[name], tn_vocab_named(vocab, name));
    const uint32_t *others = vocab->names.stops;
    uint32_t eot = turn_end != TN_NO_TOKEN ? turn_end : *others++;
    if (eot != TN_NO_TOKEN)
        gguf_set_count(header, TOKENIZER, "eot_token_id", eot);
    if (*others != TN_NO_TOKEN)
        gguf_set_count(header, TOKENIZER, "eom_token_id", *others);
    gguf_set_array(header, OURS, "eos_token_ids", GGUF_U32, count);
    gguf_put_bytes(header, stops, count * sizeof *stops);
    if (tn_vocab_max_length(vocab) > 0 && tn_vocab_max_length(vocab) <= UINT32_MAX)
        gguf_set_count(header, OURS, "model_max_length", tn_vocab_max_length(vocab));
    return TN_OK;
}

static tn_status read_back(const gguf_header *keys, tn_vocab **vocab)
{
    TN_SCOPED(gguf_header) whole = {.status = keys->status};
    TN_SCOPED(gguf_file) file = {0};
    gguf_put_bytes(&whole, "GGUF\3\0\0", 8);
    gguf_put_u64(&whole, 0);
    gguf_put_u64(&whole, keys->key_count);
    gguf_put_bytes(&whole, keys->bytes.data, keys->bytes.size);
    TN_TRY(whole.status);
    TN_TRY(gguf_parse(tn_buffer_span(&whole.bytes), &file));
    return gguf_get_tokenizer(&file, vocab);
}

/* Reading the keys back shows which merges the scores imply, and whether anything was lost. */
static tn_status set_exact_copy(gguf_header *keys, const tn_vocab *vocab)
{
    TN_OWNED(tn_vocab) *seen = NULL;
    TN_TRY(read_back(keys, &seen));
    if (tn_vocab_equal(vocab, seen) && memcmp(vocab->flags, seen->flags, tn_vocab_size(vocab)) == 0)
        return TN_OK;
    for (size_t i = 0; (seen->rules.flags & TN_VOCAB_CHARACTERS) && i < seen->rules.merge_count;
         i++)
        if (lookup_pair(vocab, seen->rules.merges[i].left, seen->rules.merges[i].right)->rank ==
            NO_RANK)
            return refuse("its merges must join every two tokens that make a third, as "
                          "SentencePiece's do");
    TN_SCOPED(tn_buffer) json = {0};
    TN_TRY(tn_vocab_json(vocab, &json));
    gguf_set_text(keys, "tokenizer", "huggingface.json", tn_buffer_span(&json));
    return keys->status;
}

tn_status gguf_set_tokenizer(gguf_header *header, const tn_vocab *vocab, size_t rows)
{
    TN_SCOPED(gguf_header) keys = {0};
    TN_TRY(vocab->rules.flags & TN_VOCAB_CHARACTERS ? set_sentencepiece(&keys, vocab, rows)
                                                    : set_byte_level(&keys, vocab));
    TN_TRY(set_tokens(&keys, vocab, rows));
    TN_TRY(set_special_tokens(&keys, vocab));
    if (tn_vocab_chat_template(vocab).size > 0)
        gguf_set_text(&keys, "tokenizer", "chat_template", tn_vocab_chat_template(vocab));
    TN_TRY(set_exact_copy(&keys, vocab));
    header->key_count += keys.key_count;
    gguf_put_bytes(header, keys.bytes.data, keys.bytes.size);
    return header->status;
}
