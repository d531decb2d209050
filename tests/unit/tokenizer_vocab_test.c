/* The tokenizer's binary form, and its round trip through other programs' files. */
#include "base/random.h"
#include "tokenizer/encoder.h"
#include "tokenizer/files.h"
#include "unit/scratch.h"
#include "unit/texts.h"
#include "unit/unit.h"

#include <zlib.h>

static uint64_t number_at(const void *data, size_t offset, size_t size)
{
    uint64_t value = 0;
    while (size-- > 0)
        value = value << 8 | ((const uint8_t *)data)[offset + size];
    return value;
}

static uint32_t checksum(tn_span blob)
{
    return (uint32_t)crc32(0, (const Bytef *)blob.data + 16, (uInt)blob.size - 16);
}

/* Uses nothing but what lmpipe-tokenizer(5) says. */
TEST(a_reader_written_from_the_manual_finds_everything)
{
    TN_OWNED(tn_vocab) *vocab = sample_vocab(RULES_LLAMA);
    tn_span blob = tn_vocab_blob(vocab);
    const char *data = blob.data;
    assert_memory_equal(data, "lmpVOCAB\1\0\0\0", 12);
    assert_int_equal(number_at(data, 12, 4), checksum(blob));
    const uint32_t specials_and_flags[] = {256, 257, 258, 257, 258, 1};
    for (size_t i = 0; i < 6; i++)
        assert_int_equal(number_at(data, 16 + 4 * i, 4), specials_and_flags[i]);

    size_t tokens = number_at(data, 40, 8), merge_count = number_at(data, 48, 8);
    assert_int_equal(tokens, 703);
    assert_int_equal(merge_count, 700 - 259);
    const char *starts = data + 80, *merges = starts + 4 * (tokens + 1);
    const char *flags = merges + 12 * merge_count, *pieces = flags + tokens;
    const char *steps = pieces + number_at(data, 56, 8), *chat = steps + number_at(data, 64, 8);
    assert_ptr_equal(chat + number_at(data, 72, 8), data + blob.size);

    tn_span piece[703];
    for (size_t id = 0; id < TN_COUNT(piece); id++) {
        size_t start = number_at(starts, 4 * id, 4), end = number_at(starts, 4 * id + 4, 4);
        piece[id] = (tn_span){pieces + start, end - start};
    }
    assert_true(tn_span_equal(piece['A'], tn_span_of("A")));
    assert_true(tn_span_equal(piece[256], tn_span_of("<|endoftext|>")));
    for (size_t i = 0; i < merge_count; i++) {
        tn_span left = piece[number_at(merges, 12 * i, 4)];
        tn_span right = piece[number_at(merges, 12 * i + 4, 4)];
        assert_int_equal(number_at(merges, 12 * i + 8, 4), 259 + i);
        assert_int_equal(piece[259 + i].size, left.size + right.size);
        assert_memory_equal(piece[259 + i].data, left.data, left.size);
        assert_memory_equal(piece[259 + i].data + left.size, right.data, right.size);
    }
    assert_memory_equal(flags + 255, "\0\3\3\3\0", 5);
    assert_memory_equal(flags + 700, "\1\1\5", 3);
    assert_memory_equal(steps, "P(?i:'s|", 8);
    assert_ptr_equal(steps + strlen(steps) + 1, chat);
    assert_memory_equal(chat, "{{ messages }}", 14);
}

TEST(a_changed_or_missing_byte_is_noticed)
{
    TN_OWNED(tn_vocab) *vocab = NULL, *none = NULL;
    TN_SCOPED(tn_buffer) copy = {0};
    assert_ok(tn_vocab_of_bytes(&vocab));
    assert_ok(tn_buffer_append(&copy, tn_vocab_blob(vocab).data, tn_vocab_blob(vocab).size));
    for (size_t at = 0; at < copy.size; at++) {
        assert_fails(tn_vocab_parse((tn_span){copy.data, at}, &none), TN_ERROR_DATA, "damaged");
        copy.data[at] ^= 1;
        assert_int_not_equal(tn_vocab_parse(tn_buffer_span(&copy), &none), TN_OK);
        copy.data[at] ^= 1;
    }
    copy.data[8] = 3;
    assert_fails(tn_vocab_parse(tn_buffer_span(&copy), &none), TN_ERROR_UNSUPPORTED, "version 3");
}

TEST(nonsense_under_a_good_checksum_is_refused_or_still_encodes_safely)
{
    TN_OWNED(tn_vocab) *sound = sample_vocab(RULES_GPT2);
    TN_SCOPED(tn_buffer) text = awkward_text(1, 100);
    size_t accepted = 0, trials = 2000;
    for (uint64_t seed = 0; seed < trials; seed++) {
        TN_SCOPED(tn_buffer) blob = {0};
        assert_ok(tn_buffer_append(&blob, tn_vocab_blob(sound).data, tn_vocab_blob(sound).size));
        blob.data[seed < 80 ? seed : tn_random(seed, 0) % blob.size] ^= (char)(1 << seed % 8);
        tn_store_u32(blob.data + 12, checksum(tn_buffer_span(&blob)));
        TN_OWNED(tn_vocab) *vocab = NULL;
        if (tn_vocab_parse(tn_buffer_span(&blob), &vocab) != TN_OK)
            continue;
        TN_OWNED(tn_encoder) *encoder = NULL;
        TN_SCOPED(tn_ids) ids = {0};
        assert_ok(tn_encoder_create(vocab, TN_SPECIALS_ARE_TOKENS, &encoder));
        tn_encoder_skip_unknown(encoder);
        assert_ok(tn_encode(encoder, tn_buffer_span(&text), &ids));
        size_t bytes = tn_encoder_skipped(encoder);
        for (size_t i = 0; i < ids.count; i++)
            bytes += tn_vocab_piece(vocab, ids.data[i]).size;
        assert_int_equal(bytes, text.size);
        accepted++;
    }
    assert_in_range(accepted, 1, trials / 4);
}

static void assert_survives_json(const tn_vocab *vocab)
{
    TN_SCOPED(tn_buffer) json = {0}, config = {0};
    TN_OWNED(tn_vocab) *read = NULL;
    assert_ok(tn_vocab_json(vocab, &json));
    assert_ok(tn_vocab_config_json(vocab, 0, &config));
    scratch_file("tokenizer_config.json", tn_buffer_span(&config));
    assert_ok(tn_vocab_read_files(scratch_file("tokenizer.json", tn_buffer_span(&json)), &read));
    assert_true(tn_span_equal(tn_vocab_blob(read), tn_vocab_blob(vocab)));
}

TEST(every_kind_of_vocabulary_comes_back_from_json_byte_for_byte)
{
    TN_OWNED(tn_vocab) *bytes = NULL;
    assert_ok(tn_vocab_of_bytes(&bytes));
    assert_survives_json(bytes);
    for (sample_rules rules = 0; rules < RULES_COUNT; rules++) {
        TN_OWNED(tn_vocab) *vocab = sample_vocab(rules);
        assert_survives_json(vocab);
    }
}

TEST(bytes_are_spelled_as_gpt2_spells_them)
{
    TN_OWNED(tn_vocab) *bytes = NULL;
    TN_SCOPED(tn_buffer) text = {0};
    assert_ok(tn_vocab_of_bytes(&bytes));
    const uint32_t ids[] = {0, '\n', ' ', '!', 0x7f, 0xa0, 0xa1, 0xad, 0xff, 256};
    for (size_t i = 0; i < TN_COUNT(ids); i++)
        assert_ok(tn_vocab_spell(bytes, ids[i], &text));
    assert_string_equal(text.data, "ĀĊĠ!ġł¡Ńÿ<|endoftext|>");
}

TEST(equality_minds_the_rules_but_not_the_chat_template)
{
    TN_OWNED(tn_vocab) *bytes = NULL, *with_template = NULL, *with_step = NULL;
    TN_SCOPED(tn_vocab_builder) builder = {0};
    assert_ok(tn_vocab_of_bytes(&bytes));
    assert_ok(tn_vocab_builder_add_bytes(&builder));
    assert_ok(tn_vocab_builder_add_specials(&builder));
    assert_ok(tn_buffer_print(&builder.chat_template, "{{ messages }}"));
    assert_ok(tn_vocab_builder_finish(&builder, &with_template));
    assert_ok(tn_vocab_builder_add_step(&builder, (tn_step){TN_STEP_GPT2}));
    assert_ok(tn_vocab_builder_finish(&builder, &with_step));
    assert_true(tn_vocab_equal(bytes, with_template));
    assert_false(tn_vocab_equal(bytes, with_step));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reader_written_from_the_manual_finds_everything),
        cmocka_unit_test(a_changed_or_missing_byte_is_noticed),
        cmocka_unit_test(nonsense_under_a_good_checksum_is_refused_or_still_encodes_safely),
        cmocka_unit_test(every_kind_of_vocabulary_comes_back_from_json_byte_for_byte),
        cmocka_unit_test(bytes_are_spelled_as_gpt2_spells_them),
        cmocka_unit_test(equality_minds_the_rules_but_not_the_chat_template),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
