/* ckpt-convert: models in and out of other programs' formats, in other types, or averaged. */
#include "checkpoint/convert.h"
#include "common/options.h"
#include "common/progress.h"
#include "common/signals.h"
#include "common/tool.h"
#include "lm/tokenizer.h"

#include <fnmatch.h>

typedef struct settings {
    tn_target target;
    const char *vocab, *base;
    bool average, info;
} settings;

static const option_spec options[] = {
    {TN_CHOICE_FIELD("to", settings, target.format, tn_model_format_names), 0, "FORMAT",
     "native (default), hf, gguf (default for *.gguf), llmc or peft", .heading = "Converting"},
    {TN_CHOICE_FIELD("dtype", settings, target.dtype, tn_dtype_names), 0, "TYPE",
     "weight type: f32, f16, bf16, q8_0 or q4_0 (default: IN's)"},
    {TN_TEXT_FIELD("vocab", settings, vocab), 'v', "VOCAB", "tokenizer to use if IN has none"},
    {TN_TEXT_FIELD("base", settings, base), 0, "MODEL",
     "path of a LoRA adapter's base model, if it has moved"},
    {TN_FLAG_FIELD("average", settings, average), 0, NULL,
     "average the weights of several checkpoints"},
    {TN_TEXT_FIELD("output", settings, target.path), 'o', "OUT", "output file or folder"},
    {TN_FLAG_FIELD("info", settings, info), 0, NULL, "print IN's configuration and tensors",
     .heading = "Inspecting"},
};

static const command_spec command = {
    .summary =
        "Convert a model: a checkpoint, Hugging Face folder, GGUF, PyTorch export or llm.c file.",
    .usages = (const char *const[]){"[--to FORMAT] [--dtype TYPE] [-v VOCAB] IN OUT",
                                    "--average [options] -o OUT IN...", "--info IN", NULL},
    .example = "ckpt-convert gpt2/ gpt2.safetensors | xargs sample -p 'Once upon a time'",
    .options = options,
    .option_count = TN_COUNT(options),
};

static tn_status print_settings(const tn_config *config)
{
    for (const tn_field *field = tn_config_fields; field->name; field++) {
        if (!tn_config_stores(field, config))
            continue;
        TN_SCOPED(tn_buffer) value = {0};
        TN_TRY(tn_field_print(field, config, &value));
        TN_TRY(print("%s\t%s\n", field->name, value.data));
    }
    return TN_OK;
}

static tn_status print_info(const tn_source *source)
{
    const tn_model *model = tn_source_adapted_model(source);
    const tn_lora_config *lora = tn_source_lora(source);
    const tn_vocab *vocab = tn_source_vocab(source);
    TN_TRY(print("format\t%s\n", tn_source_kind(source)));
    TN_TRY(print("dtype\t%s\n", tn_dtype_names[tn_source_type(source)]));
    TN_TRY(print("parameters\t%zu\n", model->weight_count));
    TN_TRY(print("tokenizer\t%zu\n", vocab ? tn_vocab_size(vocab) : 0));
    TN_TRY(print_settings(&model->config));
    if (lora->rank > 0)
        TN_TRY(print("lora\t%zu\nlora-alpha\t%g\nlora-targets\t%s\n", lora->rank, lora->alpha,
                     lora->targets));
    for (size_t i = lora->rank > 0 ? model->base_count : 0; i < model->parameter_count; i++) {
        const tn_parameter *parameter = &model->parameters[i];
        TN_TRY(print("tensor\t%s\t%s\t", parameter->name,
                     tn_dtype_names[parameter->value.blocks[0].matrix.dtype]));
        if (parameter->group != TN_GROUP_VECTOR)
            TN_TRY(print("%zux", parameter->rows));
        TN_TRY(print("%zu\n", parameter->columns));
    }
    return TN_OK;
}

static tn_status show_progress(size_t weights)
{
    static double done;
    done += (double)weights;
    progress_update(done, "%s weights", abbreviated(done).text);
    return check_stop_signals();
}

/* Leaves only the inputs among the operands. */
static tn_status take_output(command_line *line, settings *chosen)
{
    if (chosen->info) {
        for (size_t i = 0; i < TN_COUNT(options); i++)
            if (line->given[i] && fnmatch("@(info|base)", options[i].field.name, FNM_EXTMATCH) != 0)
                return usage_error("--%s does not go with --info", options[i].field.name);
        return line->operand_count == 1 ? TN_OK : usage_error("--info takes one model");
    }
    if (!chosen->target.path && !chosen->average && line->operand_count == 2)
        chosen->target.path = line->operands[--line->operand_count];
    if (chosen->average && (!chosen->target.path || line->operand_count == 0))
        return usage_error("--average needs -o OUT and the models");
    if (!chosen->average && (!chosen->target.path || line->operand_count != 1))
        return usage_error("name one model to read, and where to write");
    if (!*chosen->target.path || strcmp(chosen->target.path, "-") == 0)
        return usage_error("OUT must be the name of a file or folder");
    if (!was_given(line, "to"))
        chosen->target.format = tn_model_format_of_name(chosen->target.path);
    if (chosen->target.format != TN_FORMAT_HUGGING_FACE &&
        chosen->target.format != TN_FORMAT_PEFT && fnmatch("*/", chosen->target.path, 0) == 0)
        return usage_error("only --to hf writes a folder; add that, or name a file");
    return TN_OK;
}

static tn_status add_vocab(tn_source *source, const char *path)
{
    TN_OWNED(tn_vocab) *vocab = NULL;
    TN_TRY(tn_vocab_load(path, &vocab));
    TN_TRY_AT(tn_source_set_vocab(source, vocab), "-v %s", path);
    return TN_OK;
}

static tn_status run(int argc, char **argv)
{
    settings chosen = {.target.progress = show_progress};
    command_line line = {&command, &chosen};
    TN_TRY(parse_command_line(&line, argc, argv));
    TN_TRY(take_output(&line, &chosen));

    TN_OWNED(tn_source) *source = NULL;
    TN_TRY(tn_source_open(line.operands[0], chosen.base, &source));
    TN_TRY(tn_source_expect_base(source, chosen.base));
    if (chosen.info)
        return print_info(source);
    for (size_t i = 1; i < line.operand_count; i++)
        TN_TRY(tn_source_average_with(source, line.operands[i], chosen.base));
    if (chosen.vocab)
        TN_TRY(add_vocab(source, chosen.vocab));
    if (!was_given(&line, "dtype"))
        chosen.target.dtype = tn_source_usual_type(source, chosen.target.format);

    defer_stop_signals();
    progress_start("weights", 0, (double)tn_source_model(source)->weight_count);
    TN_TRY(tn_source_write(source, &chosen.target));
    return print("%s\n", chosen.target.path);
}

int main(int argc, char **argv)
{
    return tool_main(argc, argv, run);
}
