/* Checkpoints: what is saved comes back, the manual is true, and damage never passes. */
#include "checkpoint/checkpoint.h"
#include "unit/scratch.h"
#include "unit/unit.h"

#include <zlib.h>

static tn_device *device;
static tn_model *model;
static tn_vocab *vocab;
static tn_buffer saved;

static tn_model *placed_model(const tn_config *config)
{
    tn_model *placed = NULL;
    assert_ok(tn_model_create(config, &placed));
    assert_ok(tn_model_place(placed, device));
    return placed;
}

static int save_a_model(void **state __attribute__((unused)))
{
    tn_config config = tn_config_of(TN_QUADTRIX);
    config.vocabulary = 259;
    config.context = 3;
    config.layers = 1;
    config.width = 2;
    config.heads = 1;
    assert_ok(tn_device_open(&(tn_device_request){"cpu"}, &device));
    assert_ok(tn_vocab_of_bytes(&vocab));
    model = placed_model(&config);
    assert_ok(tn_model_initialize(model, 1));
    for (size_t i = 0; i < model->flat_size; i++)
        model->gradients[i] = 3 * model->weights[i];
    tn_checkpoint_contents contents = {
        model, vocab, &(tn_note){"step", "\"7\"\n"}, 1, &(tn_state){"thrice", model->gradients}, 1};
    assert_ok(tn_checkpoint_save(scratch_path("whole"), &contents));
    saved = file_contents(scratch_path("whole"));
    return 0;
}

static int free_the_model(void **state __attribute__((unused)))
{
    tn_buffer_release(&saved);
    tn_vocab_free(vocab);
    tn_model_free(model);
    tn_device_free(device);
    return 0;
}

static tn_status open_and_verify(tn_span bytes)
{
    TN_OWNED(tn_checkpoint) *checkpoint = NULL;
    TN_TRY(tn_checkpoint_open(scratch_file("other", bytes), &checkpoint));
    return tn_checkpoint_verify(checkpoint);
}

TEST(all_that_was_saved_comes_back)
{
    TN_OWNED(tn_checkpoint) *checkpoint = NULL;
    assert_ok(tn_checkpoint_open(scratch_path("whole"), &checkpoint));
    assert_ok(tn_checkpoint_verify(checkpoint));
    assert_true(tn_vocab_equal(tn_checkpoint_vocab(checkpoint), vocab));
    assert_string_equal(tn_checkpoint_note(checkpoint, "step"), "\"7\"\n");
    assert_null(tn_checkpoint_note(checkpoint, "other"));

    TN_OWNED(tn_model) *loaded = placed_model(tn_checkpoint_config(checkpoint));
    assert_int_equal(loaded->config.activation, TN_RELU);
    assert_int_equal(loaded->flat_size, model->flat_size);
    assert_ok(tn_checkpoint_load_weights(checkpoint, loaded));
    assert_ok(
        tn_checkpoint_load_state(checkpoint, loaded, (tn_state){"thrice", loaded->gradients}));
    assert_memory_equal(loaded->weights, model->weights, model->flat_size * sizeof(float));
    assert_memory_equal(loaded->gradients, model->gradients, model->flat_size * sizeof(float));
    assert_fails(
        tn_checkpoint_load_state(checkpoint, loaded, (tn_state){"none", loaded->gradients}),
        TN_ERROR_DATA, "'none.tokens.weight' is missing");
}

static size_t offset_in(const tn_json *entry, size_t which)
{
    return (size_t)json_integer_value(json_array_get(json_at(entry, "data_offsets"), which));
}

/* Uses nothing of ours but what lmpipe-checkpoint(5) says. */
TEST(a_reader_written_from_the_manual_finds_the_weights_and_checksums)
{
    size_t header_size = tn_load_u64(saved.data);
    const char *data = saved.data + 8 + header_size;
    assert_int_equal((8 + header_size) % 64, 0);
    tn_json *header;
    assert_ok(tn_json_parse((tn_span){saved.data + 8, header_size}, NULL, &header));
    const tn_json *metadata = json_at(header, "__metadata__");
    assert_string_equal(json_string_value(json_at(metadata, "lmpipe.version")), "1");
    assert_string_equal(json_string_value(json_at(metadata, "model.ffn")), "8");

    const char *checksum = data + offset_in(json_at(header, "checksums"), 0);
    assert_int_equal(tn_load_u32(checksum), crc32_z(0, (Bytef *)saved.data, 8 + header_size));
    for (json_member member = json_members(header); json_next(&member);) {
        const tn_json *entry = member.value;
        if (entry == metadata || strcmp(member.key, "checksums") == 0)
            continue;
        checksum += 4;
        size_t start = offset_in(entry, 0);
        assert_int_equal(tn_load_u32(checksum),
                         crc32_z(0, (Bytef *)data + start, offset_in(entry, 1) - start));
    }
    assert_ptr_equal(checksum + 4, saved.data + saved.size);
    assert_memory_equal(data + offset_in(json_at(header, "blocks.0.qkv.weight"), 0),
                        model->blocks[0].qkv.weight->value.blocks[0].matrix.data,
                        6 * 2 * sizeof(float));
    tn_json_free(header);
}

TEST(a_flipped_bit_anywhere_is_noticed)
{
    for (size_t at = 0; at < saved.size; at += at < 16 ? 1 : 23) {
        saved.data[at] ^= (char)(1 << at % 8);
        assert_int_not_equal(open_and_verify(tn_buffer_span(&saved)), TN_OK);
        saved.data[at] ^= (char)(1 << at % 8);
    }
}

TEST(a_file_that_is_short_or_long_says_so)
{
    assert_fails(open_and_verify((tn_span){saved.data, saved.size - 1}), TN_ERROR_DATA,
                 "truncated");
    assert_fails(open_and_verify((tn_span){saved.data, 100}), TN_ERROR_DATA, "truncated");
    assert_fails(open_and_verify((tn_span){saved.data, saved.size + 1}), TN_ERROR_DATA, "follow");
}

TEST(a_file_that_is_something_else_is_named)
{
    const struct {
        tn_span bytes;
        const char *words;
    } cases[] = {
        {{"", 0}, "empty"},
        {tn_span_of("version https://git-lfs.github.com/spec/v1\noid sha256:0\n"), "Git LFS"},
        {tn_span_of("PK\3\4archive/data.pkl"), "pickles are never read"},
        {tn_span_of("\x80\2}q(X"), "a pickle"},
        {{"\377\377\377\377\377\377\377\177{}", 10}, "past the limit"},
        {{"\2\0\0\0\0\0\0\0{}", 10}, "not an lmpipe checkpoint"},
    };
    for (size_t i = 0; i < TN_COUNT(cases); i++)
        assert_fails(open_and_verify(cases[i].bytes), TN_ERROR_DATA, cases[i].words);
}

/* The checkpoint with a piece of its header replaced, and the header's checksum made good. */
static tn_status open_edited(const char *from, const char *to)
{
    TN_SCOPED(tn_buffer) copy = {0};
    TN_TRY(tn_buffer_append(&copy, saved.data, saved.size));
    memcpy(memmem(copy.data, copy.size, from, strlen(from)), to, strlen(from));
    size_t checksum_count = 2 * model->parameter_count + 2;
    tn_store_u32(copy.data + copy.size - 4 * checksum_count,
                 tn_crc32(0, copy.data, 8 + tn_load_u64(copy.data)));
    return open_and_verify(tn_buffer_span(&copy));
}

TEST(a_configuration_that_would_be_misread_is_refused)
{
    assert_ok(open_edited("\"relu\"", "\"relu\""));
    assert_fails(open_edited("version\":\"1", "version\":\"3"), TN_ERROR_UNSUPPORTED, "upgrade");
    assert_ok(open_edited("version\":\"1", "version\":\"2"));
    assert_fails(open_edited("note.step", "model.new"), TN_ERROR_UNSUPPORTED, "'model.new'");
    assert_fails(open_edited("\"relu\"", "\"mish\""), TN_ERROR_DATA, "model.activation");
    assert_fails(open_edited("ffn\":\"8", "ffn\":\"9"), TN_ERROR_DATA, "is [8, 2], but");
    assert_fails(open_edited("ary\":\"259", "ary\":\"258"), TN_ERROR_DATA, "has 259 tokens");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(all_that_was_saved_comes_back),
        cmocka_unit_test(a_reader_written_from_the_manual_finds_the_weights_and_checksums),
        cmocka_unit_test(a_flipped_bit_anywhere_is_noticed),
        cmocka_unit_test(a_file_that_is_short_or_long_says_so),
        cmocka_unit_test(a_file_that_is_something_else_is_named),
        cmocka_unit_test(a_configuration_that_would_be_misread_is_refused),
    };
    return cmocka_run_group_tests(tests, save_a_model, free_the_model);
}
