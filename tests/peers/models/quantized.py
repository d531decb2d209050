"""GGUF files that llama.cpp quantized, and our q4_0 as llama.cpp reads it."""

import functools
import shutil
import subprocess
from pathlib import Path

from llama_cpp_programs import llama_cpp_folder
from peer import check, run
from safetensors.torch import load_file

from models.common import FP32, KEPT, assert_close, our_logprobs, shakespeare
from models.families import SHAPE, imported, random_model

WIDE = SHAPE | dict(hidden_size=256, intermediate_size=512, num_hidden_layers=1, head_dim=128)
WIDE |= dict(num_attention_heads=2, num_key_value_heads=1)


@functools.cache
def original():
    path = Path(KEPT.name, "wide.gguf")
    run("ckpt-convert", imported(random_model("llama", WIDE), "wide"), path)
    return path


def llama_quantize(source, kind, *options):
    run(llama_cpp_folder() / "llama-quantize", *options, source, f"{kind}.gguf", kind, 1)
    return f"{kind}.gguf"


def as_f32(path):
    run("ckpt-convert", "--dtype", "f32", path, f"{path}.f32")
    return f"{path}.f32"


def assert_read_as_llama_cpp_does(path):
    """Every type is exact when it is converted. When run, a widened one has q8_0's rounding."""
    theirs = as_f32(llama_quantize(path, "F32", "--allow-requantize"))
    ours = load_file(as_f32(path))
    for name, tensor in load_file(theirs).items():
        if tensor.is_floating_point():
            assert_close(ours[name], tensor, 1e-7, f"{path}: {name}")
    text = shakespeare(65)
    error = (our_logprobs(path, text) - our_logprobs(theirs, text)).abs().mean()
    is_widened = any(mark in path for mark in ["_1", "Q5", "_K"])
    assert error < (0.05 if is_widened else 0.001), f"{path}: off by {error:.3g}"


@check
def each_type_of_llama_cpp_has_its_numbers():
    for kind in ["F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"]:
        assert_read_as_llama_cpp_does(llama_quantize(original(), kind, "--pure"))


@check
def a_layer_may_mix_types_that_are_widened_with_types_that_are_not():
    mixed = ["--tensor-type", "attn_k=q4_0", "--tensor-type", "ffn_up=f16"]
    assert_read_as_llama_cpp_does(llama_quantize(original(), "Q4_K_M", *mixed))


@check
def our_q4_0_has_the_numbers_of_llama_cpps_and_is_read_by_it():
    run("ckpt-convert", "--dtype", "q4_0", original(), "ours.gguf")
    assert_read_as_llama_cpp_does("ours.gguf")
    ours = load_file(as_f32("ours.gguf"))
    theirs = load_file(as_f32(llama_quantize(original(), "Q4_0")))
    for name in [f"blocks.0.{layer}.weight" for layer in ["qkv", "mlp_in", "mlp_out"]]:
        differing = (ours[name] != theirs[name]).float().mean()
        assert differing < 1e-4, f"{name}: {differing}"  # its fused multiply-add may break a tie


@check
def other_types_are_refused_by_name():
    for kind in ["Q2_K", "Q3_K", "IQ4_NL", "IQ4_XS"]:
        command = ["ckpt-convert", "--info", llama_quantize(original(), kind, "--pure")]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 1 and kind in result.stderr, result.stderr


def record_case(folder):
    """A model with a matrix of each widened type, and the same as llama.cpp widens it."""
    kinds = ["q4_1", "q5_0", "q5_1", "q4_k", "q5_k", "q6_k"]
    shape = SHAPE | dict(hidden_size=2, intermediate_size=256, num_hidden_layers=len(kinds))
    shape |= dict(num_attention_heads=1, num_key_value_heads=1, head_dim=2)
    run("ckpt-convert", imported(random_model("llama", shape), "narrow"), "narrow.gguf")
    types = [f"--tensor-type blk.{i}.ffn_down={kind}" for i, kind in enumerate(kinds)]
    types += ["--token-embedding-type f16", "--output-tensor-type f16"]
    path = llama_quantize("narrow.gguf", "Q4_K_M", *" ".join(types).split())
    shutil.copy(path, folder / "widened-types.gguf")
    wide = as_f32(llama_quantize(path, "F32", "--allow-requantize"))
    rows = run("ckpt-eval", wide, "--per-token", *FP32, stdin=b"To be, or not to be")
    (folder / "widened-types-scores").write_bytes(rows)
