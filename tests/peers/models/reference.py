"""The models, train and checkpoints against the PyTorch reference."""

import contextlib
import io
from pathlib import Path

import checkpoint
import torch
import train
from model import ARCHITECTURES
from peer import check, contents, data, run
from shards import Shards

from models.common import (
    BUILD,
    FP32,
    assert_close,
    assert_refused,
    assert_scores_as,
    make_shards,
    read_log,
    shakespeare,
)
from models.record import record_case

SHAPE = dict(layers=2, width=48, heads=4, context=70)
SMALL_RUN = "--layers 2 --width 32 --heads 4 --context 32 --batch 6 --steps 20 --dropout 0"
SMALL_RUN += " --optimizer adamw"


def compare_gradients(shards, **settings):
    run(BUILD / "tests/compare", *record_case("case", shards, 3, **SHAPE | settings))


def column(folder, name):
    return torch.tensor([float(row[name] or -1) for row in read_log(folder)])


def compare_runs(options):
    """The reference repeats a run from its config. Returns the path of its best checkpoint."""
    run("train", "--force", *FP32, *SMALL_RUN.split(), *options.split(), "shards")
    with contextlib.redirect_stderr(io.StringIO()):
        best = train.run(train.parse(["-c", "run/config", "-o", "theirs", "--force"]))
    ours, theirs = read_log("run"), read_log("theirs")
    assert list(ours[0]) == list(theirs[0]) and len(ours) >= 20
    tolerances = dict(step=0, tokens=0, lr=1e-8, loss=1e-3, val_loss=1e-3, train_eval_loss=1e-3)
    for name, tolerance in (tolerances | {"grad_norm": 1e-2}).items():
        assert_close(column("run", name), column("theirs", name), tolerance, f"{options}: {name}")
    return best


@check
def each_architecture_has_the_references_logits_and_gradients():
    shards = Shards(make_shards(shakespeare(1000)))
    for arch in ARCHITECTURES:
        compare_gradients(shards, arch=arch)


@check
def so_has_every_other_setting():
    shards = Shards(make_shards(shakespeare(1000)))
    compare_gradients(shards, arch="llama", kv_heads=2, head_size=20, position_base=500.0)
    compare_gradients(shards, arch="llama", kv_heads=1, tied=True, norm_epsilon=0.1)
    biases = dict(norm_bias=True, qkv_bias=True, linear_bias=True, head_bias=True)
    compare_gradients(shards, arch="llama", **biases)
    compare_gradients(shards, arch="gpt2", activation="gelu-erf", norm_bias=False, tied=False)
    compare_gradients(shards, arch="gpt2", activation="identity", positions="sinusoidal", width=45)


@check
def twenty_steps_of_adamw_give_the_references_log_for_each_architecture():
    make_shards(shakespeare(2000), shard=["--size", 500])  # over two epochs, and four files
    for arch in ARCHITECTURES:
        compare_runs(f"--arch {arch} --lr 0.005")


@check
def so_do_the_other_optimizers_and_schedules():
    make_shards(shakespeare(20000), ["--split", "blank"], ["--by-hash"])
    compare_runs("--optimizer sgd --schedule linear --weight-decay 0.01 --clip 0 --seed 7")
    compare_runs(
        "--optimizer adam --schedule wsd --cooldown 0.4 --weight-decay 0.001 --kv-heads 2 --tie"
    )
    compare_runs("--weight-init unit --lr 0.002 --embed-lr 0.01 --arch quadtrix")
    compare_runs("--weight-init unit --lr 0.002 --tie")
    compare_runs("--schedule inverse-sqrt --label-smoothing 0.1 --embed-lr 0.02 --eval-tokens 500")


@check
def so_do_conversations_and_fine_tuning_the_references_checkpoint():
    make_shards(contents(data("chat/instruction-data.json")), ["--chat"], ["--val", 0.01])
    common = "--eval-tokens 600 --batch 4 --accumulate 2 --schedule constant"
    compare_runs(f"--context 150 {common}").rename("base.safetensors")
    compare_runs(f"--context 128 {common} --init base.safetensors")


@check
def muon_moves_each_parameter_as_torchs_does():
    """torch.optim.Muon iterates in bf16, which alone moves a step by a few hundredths."""
    make_shards(shakespeare(20000))
    for arch in ["llama", "quadtrix"]:
        options = f"--arch {arch} --optimizer muon --muon-lr 0.004 --lr 0.001 --weight-decay 3"
        options += " --embed-lr 0.002 --momentum 0.8 --clip 0.5 --steps 4 --warmup 2"
        options += " --weight-init unit"
        run("train", "--force", *FP32, *SMALL_RUN.split(), *options.split(), "shards")
        settings = train.parse(["-c", "run/config", "-o", "theirs", "--force"])
        start = train.starting_model(settings, Shards(Path("shards"))).state_dict()
        with contextlib.redirect_stderr(io.StringIO()):
            train.run(settings)
        ours, theirs = (
            checkpoint.load(Path(folder, "final.safetensors"))[0].state_dict()
            for folder in ["run", "theirs"]
        )
        for name, first in start.items():
            error = (ours[name] - theirs[name]).norm() / (theirs[name] - first).norm()
            assert error < 0.1, f"{arch}: {name} is off by {error:.3f} of its movement"


@check
def the_default_recipe_gives_nearly_the_references_losses():
    """That is Muon, so only the first step is free of the error of torch's bf16."""
    make_shards(shakespeare(20000))
    run("train", *FP32, "--threads", 1, "--steps", 20, "shards")
    settings = train.parse(["-c", "run/config", "-o", "theirs"])
    assert (settings.optimizer, settings.weight_init, settings.schedule) == ("muon", "zero", "wsd")
    with contextlib.redirect_stderr(io.StringIO()):
        train.run(settings)
    assert_close(column("run", "lr"), column("theirs", "lr"), 1e-8, "lr")
    ours, theirs = column("run", "loss"), column("theirs", "loss")
    assert_close(ours[:1], theirs[:1], 1e-4, "the first loss")
    assert_close(ours, theirs, 5e-3, "loss")


@check
def a_fraction_of_epochs_comes_to_the_same_steps():
    make_shards(shakespeare(32 * 50 + 1), shard=["--val", 0])
    for epochs, steps in {0.14: 7, 0.024: 1, 0.001: 1}.items():  # 0.14 * 50 > 7 in floating point
        options = ["--width", 8, "--context", 32, "--batch", 1, "--epochs", epochs]
        run("train", "--force", *options, "shards")
        assert len(read_log("run")) == steps
        assert train.Trainer(train.parse(["-c", "run/config"])).settings.steps == steps


@check
def the_reference_finds_the_data_that_a_config_names():
    for name in ["o'brien", "back\\slash", 'a "b" #c\\', "tab\there", "é\x85 日本"]:
        make_shards(shakespeare(1000), folder=name)
        config = run("train", "--print-config", name)
        for text in [config, b"\xef\xbb\xbf" + config.replace(b"\n", b"  # a note\r\n\r\n")]:
            Path("config").write_bytes(text)
            assert train.parse(["-c", "config"]).data.samefile(name)


@check
def the_reference_teaches_a_model_of_text_to_converse():
    make_shards(shakespeare(2000))
    compare_runs("--optimizer adamw --context 64").rename("base.safetensors")
    records = "".join(f'{{"instruction": "{i}+1", "output": "{i + 1}"}}\n' for i in range(40))
    make_shards(records.encode(), ["--chat", "-v", "base.safetensors"])
    assert Shards(Path("shards")).tokenizer != checkpoint.load(Path("base.safetensors"))[1]
    compare_runs("--context 64 --init base.safetensors")


@check
def the_reference_refuses_runs_that_it_cannot_repeat():
    def repeat(config, *flags):
        return train.run(train.parse(["-c", str(config), "--force", *flags]))

    def printed(*options):
        Path("printed").write_bytes(run("train", "--print-config", *options))
        return "printed"

    Path("lines").write_text("a b\nc d\n" * 20)
    run("shard", "-o", "pairs", stdin=run("tok", "--pairs", "lines", "lines"))
    run("train", *SMALL_RUN.split(), "--steps", 1, "pairs")
    assert_refused("a decoder alone", repeat, "run/config")
    assert_refused("a decoder alone", checkpoint.load, Path("run/best.safetensors"))

    make_shards(shakespeare(2000))
    assert_refused("give --steps", repeat, printed("--time", 1, "shards"))
    base = repeat("printed", "--steps", "1", "--context", "8", "--eval-every", "0")
    assert_refused("at most --context 8", repeat, printed("shards"), "--init", str(base))
    for flag in ["--weight-init=unit", "--layers=9"]:
        assert_refused("does not go with --init", repeat, "printed", "--init", str(base), flag)
    assert_refused("--cooldown must be above 0", repeat, "printed", "--cooldown", "0")
    Path("chars.json").write_bytes(run("tok", "--train", "chars", "lines"))
    make_shards(b"a b c", ["-v", "chars.json"], ["--val", 0], "chars")
    assert_refused("another tokenizer", repeat, "printed", "--val-data", "chars")
    Path("printed").write_text("novelty = 1")
    assert_refused("'novelty' is not implemented", repeat, "printed")
    Path("printed").write_text("lr 0.1")
    assert_refused("expected 'key = value'", repeat, "printed")


@check
def the_reference_reads_checkpoints_of_every_type():
    shards = Shards(make_shards(shakespeare(1000)))
    path, _ = record_case("case", shards, 1, arch="gpt2", **SHAPE | {"width": 64})
    for dtype in ["f32", "bf16", "f16", "q8_0", "q4_0"]:
        run("ckpt-convert", "--dtype", dtype, path, f"{dtype}.safetensors")
        run("ckpt-convert", "--dtype", "f32", f"{dtype}.safetensors", f"{dtype}-wide.safetensors")
        model, tokenizer = checkpoint.load(Path(f"{dtype}.safetensors"))
        assert tokenizer == shards.tokenizer
        assert_scores_as(f"{dtype}-wide.safetensors", shakespeare(65), model, dtype)


@check
def the_reference_refuses_a_damaged_checkpoint():
    path, _ = record_case("case", Shards(make_shards(shakespeare(1000))), 1, arch="gpt2", **SHAPE)
    whole = path.read_bytes()
    flipped = whole[:9000] + bytes([whole[9000] ^ 1]) + whole[9001:]
    cases = {flipped: "damaged", whole[:-1]: "truncated", whole[:99]: "truncated", b"text": "not a"}
    for content, cause in cases.items():
        path.write_bytes(content)
        assert_refused(cause, checkpoint.load, path)
