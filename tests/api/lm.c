/* The model handle, on the stored checkpoints. scorer.c holds its logits to the scorer's losses. */
#include "api/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    VOCABULARY = 270
};

static const uint32_t ids[] = {65, 32, 102, 105, 108, 101, 32, 116, 104};

tn_lm *open_stored_model(const char *name)
{
    char path[4096];
    snprintf(path, sizeof path, "%s%s", name[0] == '/' ? "" : STORED, name);
    tn_lm *lm;
    assert_ok(tn_lm_create(&lm));
    assert_ok(tn_set(lm, "threads", "1"));
    assert_ok(tn_set(lm, "precision", "fp32"));
    assert_ok(tn_lm_open(lm, path));
    return lm;
}

const char *make_temporary_file(char path[4096], const char *text)
{
    const char *folder = getenv("TMPDIR");
    snprintf(path, 4096, "%s/lmpipe-api-XXXXXX", folder ? folder : "/tmp");
    int fd = mkstemp(path);
    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    assert_int_equal(close(fd), 0);
    return path;
}

TEST(an_open_model_has_its_configuration_as_properties)
{
    tn_lm *lm;
    assert_ok(tn_lm_create(&lm));
    assert_null(tn_get(lm, "arch"));
    assert_ok(tn_set(lm, "context", "9"));
    assert_fails(tn_lm_open(lm, STORED "gpt2-q8.safetensors"), TN_ERROR_ARGUMENT, "`context`");
    assert_ok(tn_set(lm, "context", "5"));
    assert_ok(tn_lm_open(lm, STORED "gpt2-q8.safetensors"));
    assert_string_equal(tn_get(lm, "arch"), "gpt2");
    assert_string_equal(tn_get(lm, "encoder"), "false");
    assert_near(tn_get_number(lm, "width"), 32, 0);
    assert_near(tn_get_number(lm, "vocabulary"), VOCABULARY, 0);
    assert_near(tn_get_number(lm, "context"), 5, 0);
    assert_null(tn_get(lm, "depth"));
    assert_int_equal(tn_set(lm, "width", "64"), TN_ERROR_ARGUMENT);
    tn_lm_free(lm);
}

TEST(a_row_of_logits_depends_only_on_the_ids_up_to_its_own)
{
    tn_lm *lm = open_stored_model("run/best.safetensors");
    float all[8][VOCABULARY], last[VOCABULARY];
    assert_ok(tn_lm_logits(lm, ids, 8, (float *)all, sizeof all / sizeof(float)));
    for (size_t count = 1; count <= 8; count++) {
        assert_ok(tn_lm_logits(lm, ids, count, last, VOCABULARY));
        for (size_t id = 0; id < VOCABULARY; id++)
            assert_near(last[id], all[count - 1][id], 1e-5);
    }
    assert_memory_not_equal(all[0], all[1], sizeof last);
    tn_lm_free(lm);
}

TEST(a_saved_model_is_the_one_that_was_opened_though_its_file_is_gone)
{
    char path[4096];
    float original[VOCABULARY], exact[VOCABULARY], rounded[VOCABULARY];
    tn_lm *lm = open_stored_model("run/best.safetensors");
    assert_ok(tn_lm_logits(lm, ids, 4, original, VOCABULARY));
    assert_ok(tn_lm_save(lm, make_temporary_file(path, ""), NULL));
    tn_lm_free(lm);

    lm = open_stored_model(path);
    assert_ok(tn_lm_logits(lm, ids, 4, exact, VOCABULARY));
    assert_memory_equal(exact, original, sizeof exact);
    assert_int_equal(unlink(path), 0);
    assert_ok(tn_lm_save(lm, path, "bf16"));
    tn_lm_free(lm);

    lm = open_stored_model(path);
    assert_ok(tn_lm_logits(lm, ids, 4, rounded, VOCABULARY));
    assert_memory_not_equal(rounded, original, sizeof rounded);
    for (size_t id = 0; id < VOCABULARY; id++)
        assert_near(rounded[id], original[id], 0.02);
    tn_lm_free(lm);
    unlink(path);
}

TEST(an_adapter_opens_on_its_base_and_is_saved_merged)
{
    const char *adapter = STORED "../2/lora/adapter.safetensors";
    float base[VOCABULARY], adapted[VOCABULARY], merged[VOCABULARY];
    char path[4096];
    tn_lm *lm;
    assert_ok(tn_lm_create(&lm));
    assert_ok(tn_set(lm, "precision", "fp32"));
    assert_ok(tn_set(lm, "base", STORED "run/best.safetensors"));
    assert_fails(tn_lm_open(lm, adapter), TN_ERROR_DATA, "with `base`");
    assert_ok(tn_set(lm, "base", STORED "gpt2-q8.safetensors"));
    assert_ok(tn_lm_open(lm, adapter));
    assert_ok(tn_lm_logits(lm, ids, 5, adapted, VOCABULARY));
    assert_ok(tn_lm_save(lm, make_temporary_file(path, ""), "f32"));
    tn_lm_free(lm);

    lm = open_stored_model(path);
    assert_ok(tn_lm_logits(lm, ids, 5, merged, VOCABULARY));
    tn_lm_free(lm);
    unlink(path);
    lm = open_stored_model("gpt2-q8.safetensors");
    assert_ok(tn_lm_logits(lm, ids, 5, base, VOCABULARY));
    tn_lm_free(lm);
    size_t changed = 0;
    for (size_t i = 0; i < VOCABULARY; i++) {
        assert_near(merged[i], adapted[i], 1e-3);
        changed += base[i] > adapted[i] + 0.01 || base[i] < adapted[i] - 0.01;
    }
    assert_true(changed > VOCABULARY / 2);
}

static void assert_saves_gguf(const tn_lm *lm, const char *path, int is_gguf)
{
    char magic[5] = "";
    assert_ok(tn_lm_save(lm, path, NULL));
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    assert_int_equal(fread(magic, 1, 4, file), 4);
    fclose(file);
    unlink(path);
    assert_int_equal(strcmp(magic, "GGUF") == 0, is_gguf);
}

TEST(a_model_is_saved_in_the_format_of_its_name_or_of_the_setting)
{
    char plain[4096], named[4200];
    snprintf(named, sizeof named, "%s.gguf", make_temporary_file(plain, ""));
    tn_lm *lm = open_stored_model("run/best.safetensors");
    assert_saves_gguf(lm, plain, 0);
    assert_saves_gguf(lm, named, 1);
    assert_ok(tn_set(lm, "to", "gguf"));
    assert_saves_gguf(lm, plain, 1);
    assert_ok(tn_set(lm, "to", "native"));
    assert_saves_gguf(lm, named, 0);
    tn_lm_free(lm);
}

TEST(misuse_of_a_model_is_refused)
{
    float logits[2 * VOCABULARY];
    tn_lm *lm;
    assert_fails(tn_lm_create(NULL), TN_ERROR_ARGUMENT, "NULL");
    assert_ok(tn_lm_create(&lm));
    assert_fails(tn_lm_open(lm, NULL), TN_ERROR_ARGUMENT, "NULL");
    assert_fails(tn_lm_logits(lm, ids, 1, logits, VOCABULARY), TN_ERROR_ARGUMENT, "not open");
    assert_fails(tn_lm_save(NULL, "unused", NULL), TN_ERROR_ARGUMENT, "NULL");
    assert_ok(tn_lm_open(lm, STORED "run/best.safetensors"));
    assert_fails(tn_lm_open(lm, "unused"), TN_ERROR_ARGUMENT, "already open");
    assert_fails(tn_lm_logits(lm, NULL, 1, logits, VOCABULARY), TN_ERROR_ARGUMENT, "NULL");
    assert_fails(tn_lm_logits(lm, ids, 0, logits, VOCABULARY), TN_ERROR_ARGUMENT, "1 to 8 ids");
    assert_fails(tn_lm_logits(lm, ids, 9, logits, VOCABULARY), TN_ERROR_ARGUMENT, "1 to 8 ids");
    assert_fails(tn_lm_logits(lm, ids, 1, logits, COUNT(logits)), TN_ERROR_ARGUMENT, "rows of 270");
    assert_fails(tn_lm_logits(lm, ids, 2, logits, 271), TN_ERROR_ARGUMENT, "rows of 270");
    assert_fails(tn_lm_logits(lm, (uint32_t[]){UINT32_MAX}, 1, logits, VOCABULARY), TN_ERROR_DATA,
                 "not among the model's 270");
    assert_fails(tn_lm_save(lm, NULL, NULL), TN_ERROR_ARGUMENT, "NULL");
    assert_fails(tn_lm_save(lm, "unused", "f64"), TN_ERROR_ARGUMENT, "bf16");
    tn_lm_free(lm);

    lm = open_stored_model("encdec-bf16.safetensors");
    assert_fails(tn_lm_logits(lm, ids, 1, logits, 259), TN_ERROR_UNSUPPORTED, "encoder-decoder");
    tn_lm_free(lm);
}

int test_lm(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_open_model_has_its_configuration_as_properties),
        cmocka_unit_test(a_row_of_logits_depends_only_on_the_ids_up_to_its_own),
        cmocka_unit_test(a_saved_model_is_the_one_that_was_opened_though_its_file_is_gone),
        cmocka_unit_test(an_adapter_opens_on_its_base_and_is_saved_merged),
        cmocka_unit_test(a_model_is_saved_in_the_format_of_its_name_or_of_the_setting),
        cmocka_unit_test(misuse_of_a_model_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
