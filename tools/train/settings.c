/* train's options. The library's trainer has their types, ranges and defaults. */
#include "settings.h"

#include "common/compute.h"

#define FLAG(name) SETTING_OF(train_settings, trainer, name)
#define OPTION(name, value) FLAG(name), .value_name = (value)
#define N(name) OPTION(name, "N")
#define X(name) OPTION(name, "X")

/* clang-format off */
static const option_spec options[] = {
    {OPTION("output", "RUN"), .letter = 'o', .heading = "Files",
     .help = "the run's folder (default: run)"},
    {OPTION("data", "DIR"), .help = "the same as the operand"},
    {OPTION("val-data", "DIR"), .help = "validate on these shards instead"},
    {FLAG("resume"), .help = "go on with the run in RUN, or start it"},
    {FLAG("force"), .help = "replace the run in RUN"},
    {OPTION("config", "FILE"), .letter = 'c',
     .help = "read settings, as key = value", .reads_file = true},
    {OPTION("preset", "NAME"),
     .help = "quick, nanogpt-cpu, quadtrix-cpu, quadtrix-gpu, gpt2-124m or multi30k"},
    {FLAG("print-config"), .help = "show every setting, and do not train"},

    {OPTION("arch", "NAME"), .heading = "Model", .help = "gpt2, quadtrix, llama or encdec"},
    {N("layers"), .help = "transformer blocks"},
    {N("heads"), .help = "attention heads"},
    {N("kv-heads"), .help = "KV heads, for GQA (default: as --heads)"},
    {N("width"), .help = "hidden size (d_model)"},
    {N("ffn"), .help = "hidden size of the MLP"},
    {N("context"), .help = "tokens per sequence"},
    {X("dropout"), .help = "share of activations to drop"},
    {FLAG("tie"), .help = "use the token embeddings as the output layer"},
    {FLAG("no-tie"), .help = "give the output layer its own weights"},
    {OPTION("weight-init", "NAME"), .help = "starting weights: classic, or of unit variance"},
    {OPTION("init", "CHECKPOINT"), .help = "fine-tune this model"},

    {OPTION("lora", "RANK"), .heading = "LoRA",
     .help = "freeze the --init model, and train an adapter"},
    {X("lora-alpha"), .help = "scale the adapter by X / RANK (default: twice RANK)"},
    {OPTION("lora-targets", "NAMES"), .help = "projections, such as q_proj,v_proj (default: all-linear)"},
    BASE_SETTING(train_settings, trainer),

    {X("dpo-beta"), .heading = "DPO, on data from tok --preferences",
     .help = "higher keeps closer to the --init model (default: 0.1)"},

    {N("batch"), .heading = "Batch", .help = "sequences per step"},
    {N("batch-tokens"), .help = "or tokens per step, at most"},
    {N("accumulate"), .help = "take the batch in N micro-batches; 0 is as needed"},
    {FLAG("recompute"), .help = "run each block again in backward, to save memory"},
    {N("zero"), .help = "1 (default): processes share out the optimizer's state"},
    {OPTION("rank-timeout", "SECONDS"), .help = "end the job if a process hangs this long (default: 600)"},

    {N("steps"), .heading = "Length", .help = "optimizer steps"},
    {X("epochs"), .help = "or passes over the data"},
    {OPTION("time", "SECONDS"), .help = "or time, to which the schedule is fitted"},
    {N("stop-after"), .help = "save and exit at step N of the full schedule"},

    {N("seed"), .heading = "Run", .help = "for the weights, the shuffle and dropout (default: 1)"},
    {N("save-every"), .help = "steps between saves (0: only on stopping)"},
    {N("keep"), .help = "keep the weights of the latest N saves"},
    {N("eval-every"), .help = "steps between validations (0: never)"},
    {N("eval-tokens"), .help = "tokens that a validation reads (0: all)"},
    {OPTION("sample", "TEXT"), .help = "show its continuation or reply at each validation"},
    {FLAG("profile"), .help = "show the time by operation at the end"},

    {OPTION("optimizer", "NAME"), .heading = "Optimizer", .help = "muon, adamw, adam or sgd"},
    {OPTION("schedule", "NAME"), .help = "constant, cosine, linear, wsd or inverse-sqrt"},
    {X("lr"), .help = "peak learning rate"},
    {X("min-lr"), .help = "rate to decay to"},
    {X("embed-lr"), .help = "peak rate of the embeddings"},
    {X("muon-lr"), .help = "peak rate of the blocks' matrices under Muon"},
    {N("warmup"), .help = "steps over which the rate rises"},
    {X("cooldown"), .help = "share of wsd in which the rate falls (default: 0.7)"},
    {X("momentum"), .help = "of SGD and Muon (default: 0.9)"},
    {X("beta1"), .help = "Adam's first-moment decay rate (default: 0.9)"},
    {X("beta2"), .help = "Adam's second-moment decay rate (default: 0.99)"},
    {X("weight-decay"), .help = "of matrices, not of biases and norms"},
    {X("clip"), .help = "largest gradient norm (default: 1; 0: no limit)"},
    {X("label-smoothing"), .help = "share of each target spread over all tokens"},

    DEVICE_SETTINGS(train_settings, trainer),
};
/* clang-format on */

const command_spec train_command = {
    .summary = "Train a transformer on a shard directory, or on a token stream (-), and print the\n"
               "path of its best checkpoint. What is not given is chosen from the data.",
    .usages = (const char *const[]){"[-o RUN] [options] DIR", "[-o RUN] --resume [DIR]", NULL},
    .example = "tok < input.txt | shard | xargs train | xargs sample -p 'ROMEO:'",
    .options = options,
    .option_count = TN_COUNT(options),
};
