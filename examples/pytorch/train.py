#!/usr/bin/env python3
"""Trains as train(1) does, from the same starting weights and on the same batches."""

import argparse
import codecs
import itertools
import math
import os
import re
import sys
import time
from pathlib import Path

import checkpoint
import torch
from model import ARCHITECTURES, NO_TARGET, Transformer, configure, total_loss
from shards import Part, Shards, batch_of, is_same_tokenizer

COLUMNS = "step tokens seconds step_ms lr loss grad_norm val_loss train_eval_loss"
TRAIN_EVAL_TOKENS = 32768
SCHEDULES = ["constant", "cosine", "linear", "wsd", "inverse-sqrt"]
OPTIMIZERS = ["adamw", "adam", "sgd", "muon"]

# Keys of train(1)'s that change no result, or whose values name its devices and not PyTorch's.
IGNORED_KEYS = {
    *("accumulate", "recompute", "zero", "save-every", "keep"),
    *("device", "precision", "threads"),
}

# Flags that describe a new model.
NEW_MODEL_FLAGS = {
    *("--arch", "--layers", "--heads", "--kv-heads", "--width", "--ffn"),
    *("--tie", "--no-tie", "--weight-init"),
}

DEFAULTS = {
    **{"layers": 4, "heads": 4, "width": 128, "context": 64, "dropout": 0.0},
    **{"batch": 12, "steps": 2000, "eval-every": 250, "eval-tokens": 0, "seed": 1},
    **{"lr": 1e-3, "warmup": 100, "cooldown": 0.7, "momentum": 0.9, "beta1": 0.9, "beta2": 0.99},
    **{"weight-decay": 0.1, "muon-lr": 0.02, "clip": 1.0, "label-smoothing": 0.0},
}

Settings = argparse.Namespace


def config_value(text: bytes) -> bytes:
    r"""Bare, up to a comment, or in quotes with the escapes \\, \" and \xHH."""
    if quoted := re.match(rb'"((?:[^"\\]|\\.)*)"', text):
        return quoted[1].decode("unicode_escape").encode("latin-1")
    return re.split(rb"(?:^|\s)#", text)[0].rstrip()


def config_flags(path: Path) -> list[str]:
    """The lines `key = value` of a run's config, as flags."""
    flags = []
    for line in path.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines():
        name, _, text = (word.strip() for word in line.partition(b"="))
        if not line.strip() or name.startswith(b"#"):
            continue
        key, value = os.fsdecode(name), os.fsdecode(config_value(text))
        if not key or not value:
            raise ValueError(f"{path}: expected 'key = value', not {os.fsdecode(line[:64])!r}")
        if key == "tie":
            flags.append("--tie" if value.lower() == "true" else "--no-tie")
        elif key not in IGNORED_KEYS:
            flags.append(f"--{key}={value}")
    return flags


def parse(arguments: list[str]) -> Settings:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("folder", nargs="?", type=Path, help="a shard directory")
    add("-o", "--output", type=Path, default=Path("run-pytorch"), help="the run's folder")
    add("-c", "--config", type=Path, help="a run's config, or what train --print-config prints")
    add("--force", action="store_true", help="replace the run")
    add("--device", default="cpu", help="as PyTorch names it")
    add("--precision", choices=["fp32", "bf16"], default="fp32")
    add("--compile", action="store_true", help="use torch.compile")

    add = parser.add_argument_group("as in train(1), but with fixed defaults").add_argument
    for name in ["data", "val-data", "init"]:
        add(f"--{name}", type=Path)
    add("--arch", choices=list(ARCHITECTURES), default="llama")
    add("--tie", action=argparse.BooleanOptionalAction)
    add("--weight-init", choices=["classic", "unit", "zero"], default="classic")
    add("--optimizer", choices=OPTIMIZERS, default="adamw")
    add("--schedule", choices=SCHEDULES, default="cosine")
    for name in ["kv-heads", "ffn", "batch-tokens"]:
        add(f"--{name}", type=int)
    for name in ["epochs", "min-lr", "embed-lr"]:
        add(f"--{name}", type=float)
    for name, default in DEFAULTS.items():
        add(f"--{name}", type=type(default), default=default, help=f"default: {default}")

    settings = parser.parse_args(arguments)
    typed = {argument.partition("=")[0] for argument in arguments}
    if path := settings.config:
        flags = config_flags(path)
        if "--arch=encdec" in flags:
            raise ValueError(f"{path}: is for encdec, and the reference is a decoder alone")
        settings, unknown = parser.parse_known_args(flags + arguments)
        for key in (flag[2:].partition("=")[0] for flag in unknown):
            if key != "time":
                raise ValueError(f"{path}: the setting '{key}' is not implemented")
            if not typed & {"--steps", "--epochs"}:
                raise ValueError(f"{path}: training by the clock is not implemented; give --steps")
    if settings.init and (idle := typed & NEW_MODEL_FLAGS):
        raise ValueError(f"{min(idle)} does not go with --init, whose checkpoint is the model")
    if not 0 < settings.cooldown <= 1:
        raise ValueError("--cooldown must be above 0, and at most 1")
    if "--steps" in typed:
        settings.epochs = None
    settings.data = settings.folder or settings.data or parser.error("name a shard directory")
    if settings.batch_tokens and "--batch" not in typed:
        settings.batch = settings.batch_tokens // settings.context
    if settings.min_lr is None:
        settings.min_lr = settings.lr / 10
    if settings.embed_lr is None:
        settings.embed_lr = settings.lr
    return settings


def starting_model(settings: Settings, shards: Shards) -> Transformer:
    if settings.init:
        model, tokenizer = checkpoint.load(settings.init, settings.dropout)
        if not is_same_tokenizer(tokenizer, shards.tokenizer):
            raise ValueError(f"{settings.data}: made with another tokenizer than {settings.init}")
        if settings.context > model.config.context:
            raise ValueError(f"{settings.init}: takes at most --context {model.config.context}")
        return model
    names = ["arch", "layers", "heads", "kv_heads", "width", "ffn", "context"]
    shape = {name: getattr(settings, name) for name in names}
    config = configure(vocabulary=shards.vocabulary, tied=settings.tie, **shape)
    model = Transformer(config, settings.dropout)
    model.initialize(settings.seed, settings.weight_init)
    return model


def make_optimizers(settings: Settings, model: Transformer) -> list[torch.optim.Optimizer]:
    """A group for each parameter. Tables have a rate of their own, and vectors do not decay."""
    matrices = {
        name: parameter
        for name, parameter in model.named_parameters()
        if settings.optimizer == "muon" and "blocks." in name and parameter.dim() == 2
    }
    groups = [
        {
            "params": [parameter],
            "peak": settings.embed_lr if name.startswith(("tokens", "positions")) else settings.lr,
            "weight_decay": settings.weight_decay if parameter.dim() > 1 else 0,
        }
        for name, parameter in model.named_parameters()
        if name not in matrices
    ]
    if settings.optimizer == "sgd":
        return [torch.optim.SGD(groups, momentum=settings.momentum)]
    kind = torch.optim.Adam if settings.optimizer == "adam" else torch.optim.AdamW
    adam = kind(groups, betas=(settings.beta1, settings.beta2), fused=True)
    if not matrices:
        return [adam]
    blocks = [{"params": list(matrices.values()), "peak": settings.muon_lr}]
    muon = torch.optim.Muon(blocks, weight_decay=settings.weight_decay, momentum=settings.momentum)
    return [adam, muon]


def rate_share(settings: Settings, step: int) -> float:
    """The part of the peak rate that a step takes. Steps count from 1."""
    warmup: int = settings.warmup
    if step <= warmup:
        return step / warmup
    least: float = settings.min_lr / settings.lr if settings.lr else 0
    if settings.schedule == "inverse-sqrt":
        return max(math.sqrt(max(warmup, 1) / step), least)
    progress: float = (step - 1 - warmup) / (settings.steps - warmup)
    heights: dict[str, float] = {
        "constant": 1,
        "cosine": (1 + math.cos(math.pi * progress)) / 2,
        "linear": 1 - progress,
        "wsd": min((1 - progress) / settings.cooldown, 1),
    }
    return least + (1 - least) * heights[settings.schedule]


class Trainer:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.shards = Shards(settings.data)
        self.val = self.shards.val
        if settings.val_data:
            other = Shards(settings.val_data)
            if not is_same_tokenizer(other.tokenizer, self.shards.tokenizer):
                raise ValueError(f"{settings.val_data}: made with another tokenizer than the data")
            self.val = other.val if other.val.tokens else other.train
        epoch_size = self.shards.train.epoch_size(settings.context)
        if epoch_size < 1:
            raise ValueError(f"{settings.data}: too few tokens for a context of {settings.context}")
        if settings.epochs:
            examples = max(1, math.floor(settings.epochs * epoch_size + 0.5))
            settings.steps = math.ceil(examples / settings.batch)
        torch.manual_seed(settings.seed)
        self.model = starting_model(settings, self.shards).to(settings.device)
        self.optimizers = make_optimizers(settings, self.model)
        self.summed_loss = torch.compile(self.loss_of) if settings.compile else self.loss_of
        self.tokens = 0

    def loss_of(self, ids: torch.Tensor, targets: torch.Tensor, smoothing: float) -> torch.Tensor:
        with torch.autocast(ids.device.type, torch.bfloat16, self.settings.precision == "bf16"):
            return total_loss(self.model(ids), targets, smoothing)

    def step(self, step: int) -> dict[str, float]:
        settings, started = self.settings, time.perf_counter()
        places = range((step - 1) * settings.batch, step * settings.batch)
        examples = [self.shards.train.shuffled(settings.context, settings.seed, i) for i in places]
        self.tokens += sum(len(ids) for ids, _ in examples)
        ids, targets = batch_of(examples, settings.device)

        self.model.train()
        self.model.zero_grad()
        count = (targets != NO_TARGET).sum().clamp(min=1)
        loss = self.summed_loss(ids, targets, settings.label_smoothing) / count
        torch.autograd.backward(loss)
        norm = torch.nn.utils.clip_grad_norm_(self.model.parameters(), settings.clip or math.inf)
        share = rate_share(settings, step)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = share * group["peak"]
            optimizer.step()

        row = {"lr": share * settings.lr, "loss": loss.item(), "grad_norm": norm.item()}
        if not all(map(math.isfinite, row.values())):
            raise ValueError(f"training diverged at step {step}; try a lower --lr")
        return row | {"step_ms": 1000 * (time.perf_counter() - started)}

    def mean_loss(self, part: Part, cap: int) -> float:
        examples, total, count = part.spread(self.settings.context, cap), 0.0, 0
        self.model.eval()
        with torch.no_grad():
            while some := list(itertools.islice(examples, self.settings.batch)):
                ids, targets = batch_of(some, self.settings.device)
                total += self.loss_of(ids, targets, 0).item()
                count += int((targets != NO_TARGET).sum())
        return total / count if count else math.nan

    def validate(self) -> dict[str, float]:
        cap = self.settings.eval_tokens
        train_cap = min(cap or self.val.tokens, self.val.tokens, TRAIN_EVAL_TOKENS)
        return {
            "val_loss": self.mean_loss(self.val, cap),
            "train_eval_loss": self.mean_loss(self.shards.train, train_cap),
        }

    def save(self, name: str, step: int) -> Path:
        path: Path = self.settings.output / f"{name}.safetensors"
        checkpoint.save(path, self.model, self.shards.tokenizer, {"step": str(step)})
        return path


def run(settings: Settings) -> Path:
    """Writes log.tsv, best.safetensors and final.safetensors, and returns the best's path."""
    if any(settings.output.glob("*.safetensors")) and not settings.force:
        raise ValueError(f"{settings.output}: already holds a run; --force replaces it")
    trainer = Trainer(settings)
    settings.output.mkdir(parents=True, exist_ok=True)
    best, least, started = None, math.inf, time.perf_counter()
    every = settings.eval_every if trainer.val.tokens else 0
    with open(settings.output / "log.tsv", "w", buffering=1) as log:
        print(*COLUMNS.split(), sep="\t", file=log)
        for step in range(0 if settings.init and every else 1, settings.steps + 1):
            row = trainer.step(step) if step else {}
            if every and (step % every == 0 or step == settings.steps):
                row |= trainer.validate()
                print(f"step {step}: validation loss {row['val_loss']:.4f}", file=sys.stderr)
                if row["val_loss"] < least:
                    best, least = trainer.save("best", step), row["val_loss"]
            seconds = f"{time.perf_counter() - started:.3f}"
            measured = (f"{row[name]:.7g}" if name in row else "" for name in COLUMNS.split()[3:])
            print(step, trainer.tokens, seconds, *measured, sep="\t", file=log)
    trainer.save("final", settings.steps)
    return best or trainer.save("best", settings.steps)


if __name__ == "__main__":
    try:
        print(run(parse(sys.argv[1:])))
    except (OSError, ValueError) as error:
        sys.exit(f"train.py: {error}")
