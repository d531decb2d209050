#!/usr/bin/env python3
"""Turns nanoGPT's ckpt.pt, or a Quadtrix state dict, into a file that ckpt-convert(1) reads.

No code in the files is run: they are pickles, but only tensors and plain data are taken from them.
"""

import argparse
import pickle
import re
import sys
from pathlib import Path
from typing import Any, NoReturn

import checkpoint
import torch
from model import Config, Transformer, configure
from torch import Tensor

Tensors = dict[str, Tensor]

# What torch.compile and DistributedDataParallel put before names, and the causal masks.
WRAPPERS = re.compile(r"^(_orig_mod\.|module\.)+")
MASKS = (".attn.bias", ".tril")

# Their names for a layer or a list of them, and ours.
NANOGPT = {
    "transformer.wte": "tokens",
    "transformer.wpe": "positions",
    "transformer.h": "blocks",
    "ln_1": "attention_norm",
    "attn.c_attn": "qkv",
    "attn.c_proj": "attention_out",
    "ln_2": "mlp_norm",
    "mlp.c_fc": "mlp_in",
    "mlp.c_proj": "mlp_out",
    "transformer.ln_f": "norm",
    "lm_head": "head",
}
QUADTRIX = {
    "token_embedding_table": "tokens",
    "position_embedding_table": "positions",
    "ln1": "attention_norm",
    "sa.proj": "attention_out",
    "ln2": "mlp_norm",
    "ffwd.net.0": "mlp_in",
    "ffwd.net.2": "mlp_out",
    "ln_f": "norm",
    "lm_head": "head",
}


def renamed(state: Tensors, names: dict[str, str]) -> Tensors:
    pattern = re.compile("|".join(map(re.escape, names)))
    return {pattern.sub(lambda found: names[found[0]], name): x for name, x in state.items()}


def shape_of(tensors: Tensors) -> dict[str, Any]:
    """The settings that the tensors themselves show."""
    vocabulary, width = tensors["tokens.weight"].shape
    return {
        "vocabulary": vocabulary,
        "width": width,
        "context": len(tensors["positions.weight"]),
        "layers": sum(name.endswith(".mlp_in.weight") for name in tensors),
        "ffn": len(tensors["blocks.0.mlp_in.weight"]),
        "norm_bias": "norm.bias" in tensors,
        "qkv_bias": "blocks.0.qkv.bias" in tensors,
        "linear_bias": "blocks.0.mlp_in.bias" in tensors,
        "head_bias": "head.bias" in tensors,
        "tied": "head.weight" not in tensors,
    }


def from_nanogpt(state: Tensors, heads: int | None) -> tuple[Config, Tensors]:
    if not heads:
        raise ValueError("it does not say how many heads the model has; give --heads")
    tensors = renamed(state, NANOGPT)
    if "head.weight" in tensors and torch.equal(tensors["head.weight"], tensors["tokens.weight"]):
        del tensors["head.weight"]
    return configure("gpt2", heads=heads, activation="gelu-erf", **shape_of(tensors)), tensors


def from_quadtrix(state: Tensors) -> tuple[Config, Tensors]:
    """Each head has three matrices of its own. Its scores are scaled as ours, by its size."""
    tensors = renamed(state, QUADTRIX)
    heads = sum(name.startswith("blocks.0.") and name.endswith(".key.weight") for name in tensors)
    size = len(tensors["blocks.0.sa.heads.0.key.weight"])
    for layer in range(shape_of(tensors)["layers"]):
        tensors[f"blocks.{layer}.qkv.weight"] = torch.cat(
            [
                tensors.pop(f"blocks.{layer}.sa.heads.{head}.{kind}.weight")
                for kind in ["query", "key", "value"]
                for head in range(heads)
            ]
        )
    return configure("quadtrix", heads=heads, head_size=size, **shape_of(tensors)), tensors


def read_model(path: Path, heads: int | None) -> tuple[Config, Tensors]:
    try:
        saved = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError) as error:
        raise ValueError("not a whole PyTorch file of tensors and plain data alone") from error
    if not isinstance(saved, dict):
        raise ValueError("not a state dict")
    state = {
        WRAPPERS.sub("", name): tensor
        for name, tensor in saved.get("model", saved).items()
        if not name.endswith(MASKS)
    }
    try:
        if "transformer.wte.weight" in state:
            return from_nanogpt(state, saved.get("model_args", {}).get("n_head", heads))
        if "token_embedding_table.weight" in state:
            return from_quadtrix(state)
    except KeyError as error:
        raise ValueError(f"it has no tensor for {error}") from error
    raise ValueError("its tensors have neither nanoGPT's names nor Quadtrix's")


def check_shapes(config: Config, tensors: Tensors) -> None:
    """Refuses a model that was changed in a way that the export would lose."""
    with torch.device("meta"):
        expected = {name: x.shape for name, x in Transformer(config).named_parameters()}
    if odd := expected.items() ^ {(name, x.shape) for name, x in tensors.items()}:
        raise ValueError(f"the tensor {min(odd)[0]} is missing, unknown or of an unexpected shape")


class PlainUnpickler(pickle.Unpickler):
    """A pickle can run only what it can name."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it asks for {module}.{name}")


def read_characters(meta: Path | None, text: Path | None) -> str | None:
    """In the order of their ids."""
    if text:
        return "".join(sorted(set(text.read_text("utf-8"))))  # CRLF is read as they read it, as LF
    if not meta:
        return None
    try:
        with meta.open("rb") as file:
            characters = PlainUnpickler(file).load()["itos"]
        return "".join(characters[i] for i in range(len(characters)))
    except (pickle.UnpicklingError, EOFError, LookupError, TypeError) as error:
        raise ValueError(f"{meta}: not nanoGPT's table of characters: {error}") from error


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a .pt file")
    parser.add_argument("output", type=Path, help="the .safetensors file to write")
    parser.add_argument("--heads", type=int, help="for a state dict of nanoGPT's, saved alone")
    source = parser.add_mutually_exclusive_group().add_argument
    source("--meta", type=Path, help="for a model of characters: nanoGPT's meta.pkl")
    source("--text", type=Path, help="or the text whose sorted characters are the vocabulary")
    options = parser.parse_args(arguments)

    if options.output.exists() and options.output.samefile(options.model):
        raise ValueError(f"{options.output}: the export would replace the model")
    try:
        config, tensors = read_model(options.model, options.heads)
        check_shapes(config, tensors)
    except ValueError as error:
        raise ValueError(f"{options.model}: {error}") from error
    metadata = {"lmpipe.export": "1"} | checkpoint.metadata_of(config)
    if (characters := read_characters(options.meta, options.text)) is not None:
        if len(characters) != config.vocabulary:
            raise ValueError(
                f"{options.meta or options.text}: has {len(characters)} characters, "
                f"but the model has {config.vocabulary} tokens"
            )
        metadata["characters"] = characters
    checkpoint.write_safetensors(options.output, tensors, metadata)
    print(options.output)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (OSError, ValueError) as error:
        sys.exit(f"export.py: {error}")
