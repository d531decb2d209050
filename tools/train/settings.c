/* train's options. The library's trainer has their types, ranges and defaults. */
#include "settings.h"

#include "common/compute.h"
#include "model/config_table.h"

#define FLAG(name) SETTING_OF(train_settings, trainer, name)
#define OPTION(name, value) FLAG(name), .value_name = (value)
#define N(name) OPTION(name, "N")
#define X(name) OPTION(name, "X")

#define BLOCK_FLAG(name) FLAG(name), .is_switch = true
#define BLOCK_COUNT(name) N(name)
#define BLOCK_REAL(name) X(name)
#define BLOCK_CHOICE(name) OPTION(name, "NAME")
#define BLOCK(type, name, text, ...) {BLOCK_##type(name), .help = (text)},

/* clang-format off */
static const option_spec options[] = {
    {OPTION("output", "RUN"), .letter = 'o', .heading = "Files",
     .help = "folder for checkpoints and the log (default: run)"},
    {OPTION("data", "DIR"), .help = "training shards; the same as the operand"},
    {OPTION("also-data", "DIR"), .help = "mix in these shards; the same as a further operand"},
    {OPTION("weights", "W,W..."), .help = "sampling weights of the DIRs, such as 3,1 (default: size)"},
    {OPTION("val-data", "DIR"), .help = "validation shards (default: DIR's validation split)"},
    {OPTION("also-val", "DIR"), .help = "log a validation loss on these shards too; repeatable"},
    {FLAG("resume"), .help = "resume RUN from its last checkpoint, or start it"},
    {FLAG("force"), .help = "overwrite the run in RUN"},
    {OPTION("config", "FILE"), .letter = 'c',
     .help = "read settings from lines of key = value", .reads_file = true},
    {OPTION("preset", "NAME"),
     .help = "quick, nanogpt-cpu, quadtrix-cpu, quadtrix-gpu, gpt2-124m or multi30k"},
    {FLAG("rechoose"), .help = "choose again what a config chose for another width, heads or MLP"},
    {FLAG("print-config"), .help = "print the full configuration, and exit"},

    {N("layers"), .heading = "Model", .help = "transformer blocks"},
    {N("heads"), .help = "attention heads"},
    {N("kv-heads"), .help = "KV heads, for GQA (default: as --heads)"},
    {N("width"), .help = "hidden size (d_model)"},
    {N("ffn"), .help = "hidden size of the MLP (d_ff)"},
    {N("context"), .help = "context length, in tokens"},
    {X("dropout"), .help = "dropout probability"},
    {FLAG("tie"), .help = "tie the LM head to the token embeddings"},
    {FLAG("no-tie"), .help = "give the LM head its own weights"},
    {OPTION("weight-init", "NAME"), .help = "initialization: classic, unit or zero"},
    {OPTION("init", "CHECKPOINT"), .help = "fine-tune this model"},

    {OPTION("arch", "NAME"),
     .heading = "Block (--arch sets the defaults; --no-NAME turns a switch off)",
     .help = "llama, speedrun, gpt2, quadtrix, encdec, or a family such as qwen3"},
    TN_CONFIG_TABLE(TN_SKIP_ROW, BLOCK)

    {OPTION("lora", "RANK"), .heading = "LoRA",
     .help = "freeze the --init model, and train an adapter"},
    {X("lora-alpha"), .help = "scale the adapter by X / RANK (default: twice RANK)"},
    {OPTION("lora-targets", "NAMES"),
     .help = "target modules, such as q_proj,v_proj (default: all-linear)"},
    BASE_SETTING(train_settings, trainer),

    {X("dpo-beta"), .heading = "DPO, on data from tok --preferences",
     .help = "KL penalty against the --init model (default: 0.1)"},

    {N("batch"), .heading = "Batch", .help = "global batch size, in sequences per step"},
    {N("batch-tokens"), .help = "or in tokens per step, at most"},
    {N("accumulate"), .help = "gradient accumulation: micro-batches per step (0: as needed)"},
    {FLAG("recompute"), .help = "activation checkpointing, to save memory"},
    {N("zero"), .help = "ZeRO stage: 1 (default) shards the optimizer state, 0 does not"},
    {OPTION("rank-timeout", "SECONDS"),
     .help = "end the job if a process hangs this long (default: 600)"},

    {N("steps"), .heading = "Length", .help = "train for N optimizer steps"},
    {X("epochs"), .help = "or for X epochs"},
    {OPTION("time", "SECONDS"), .help = "or for this long, with the schedule fitted to it"},
    {X("flops"), .help = "FLOP/s that the default model and length assume (default: 150e9)"},
    {N("stop-after"), .help = "save and exit at step N of the full schedule"},

    {N("seed"), .heading = "Run", .help = "for initialization, shuffling and dropout (default: 1)"},
    {N("save-every"), .help = "steps between checkpoints (0: only on stopping)"},
    {N("keep"), .help = "keep the weights of the last N checkpoints"},
    {N("eval-every"), .help = "steps between validations (0: never)"},
    {N("eval-tokens"), .help = "tokens per validation (0: all)"},
    {OPTION("sample", "TEXT"), .help = "generate from this prompt at each validation"},
    {FLAG("profile"), .help = "print the time per operation at the end"},

    {OPTION("optimizer", "NAME"), .heading = "Optimizer", .help = "muon, adamw, adam or sgd"},
    {OPTION("schedule", "NAME"),
     .help = "constant, cosine, linear, wsd (warmup-stable-decay) or inverse-sqrt"},
    {X("lr"), .help = "peak learning rate"},
    {X("min-lr"), .help = "final learning rate"},
    {X("embed-lr"), .help = "peak learning rate of the embeddings"},
    {X("muon-lr"), .help = "Muon's peak learning rate, for the blocks' matrices"},
    {N("warmup"), .help = "steps of linear warmup"},
    {X("cooldown"), .help = "fraction of the run in which wsd decays"},
    {X("momentum"), .help = "momentum of SGD and Muon (default: 0.9)"},
    {X("beta1"), .help = "Adam's first-moment decay rate"},
    {X("beta2"), .help = "Adam's second-moment decay rate (default: 0.99)"},
    {X("weight-decay"), .help = "weight decay; biases and norms have none"},
    {X("clip"), .help = "clip the global gradient norm to X (default: 1; 0: off)"},
    {X("label-smoothing"), .help = "probability mass spread uniformly over the vocabulary"},

    DEVICE_SETTINGS(train_settings, trainer),
};
/* clang-format on */

const command_spec train_command = {
    .summary = "Train a transformer on shard directories, or on a token stream (-), and print the\n"
               "path of its best checkpoint. What is not given is chosen from the data.\n"
               "Among flags, -c and --preset the later wins, so put flags last.",
    .usages =
        (const char *const[]){"[-o RUN] [options] DIR...", "[-o RUN] --resume [DIR...]", NULL},
    .example = "tok < input.txt | shard | xargs train | xargs sample -p 'ROMEO:'",
    .options = options,
    .option_count = TN_COUNT(options),
};
