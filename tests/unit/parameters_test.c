/* Architectures, left to their own choices, have the published numbers of parameters. */
#include "unit/unit.h"

#include "model/model.h"

static size_t count_parameters(tn_architecture architecture, size_t vocabulary, size_t context,
                               size_t layers, size_t width, size_t heads)
{
    tn_config config = tn_config_of(architecture);
    config.vocabulary = vocabulary;
    config.context = context;
    config.layers = layers;
    config.width = width;
    config.heads = heads;
    TN_OWNED(tn_model) *model = NULL;
    assert_ok(tn_model_create(&config, &model));
    return model->weight_count;
}

TEST(quadtrix_has_its_published_size)
{
    assert_int_equal(count_parameters(TN_QUADTRIX, 50257, 32, 4, 64, 4), 6684497);
}

TEST(gpt2_has_its_published_size)
{
    assert_int_equal(count_parameters(TN_GPT2, 50257, 1024, 12, 768, 12), 124439808);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quadtrix_has_its_published_size),
        cmocka_unit_test(gpt2_has_its_published_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
