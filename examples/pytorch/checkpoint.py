"""Reading and writing lmpipe-checkpoint(5)."""

import json
import os
import struct
import zlib
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from model import Config, Transformer
from torch import Tensor

DTYPES = {"F32": torch.float32, "BF16": torch.bfloat16, "F16": torch.float16, "U8": torch.uint8}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}
HEADER_LIMIT = 16 << 20
OPTIONAL = ["attention_dropout", "scaled_embeddings", "post_norm", "encoder"]


def key_of(field: str) -> str:
    return "model." + field.replace("_", "-")


def metadata_of(config: Config) -> dict[str, str]:
    return {key_of(name): str(value).lower() for name, value in asdict(config).items()}


def config_of(metadata: dict[str, str]) -> Config:
    kinds: dict[str, Any] = {field.name: field.type for field in fields(Config)}
    for name in OPTIONAL:
        is_usual = (metadata.get("model.arch") == "encdec") != (name == "attention_dropout")
        metadata = {key_of(name): str(is_usual).lower()} | metadata
    keys = {key for key in metadata if key.startswith("model.")}
    if odd := keys ^ set(map(key_of, kinds)):
        raise ValueError(f"the setting {min(odd)} is unknown or missing")
    values: dict[str, Any] = {}
    for name, kind in kinds.items():
        text = metadata[key_of(name)]
        values[name] = text == "true" if kind is bool else kind(text)
    return Config(**values)


def bytes_of(tensor: Tensor) -> memoryview:
    return memoryview(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)


def tensor_of(data: bytes) -> Tensor:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)


def header_of(tensors: dict[str, Tensor], metadata: dict[str, str]) -> bytes:
    """The start of a safetensors file, up to its tensors."""
    entries: dict[str, Any] = {"__metadata__": metadata}
    start = 0
    for name, tensor in tensors.items():
        entries[name] = {
            "dtype": DTYPE_NAMES[tensor.dtype],
            "shape": list(tensor.shape),
            "data_offsets": [start, start + tensor.nbytes],
        }
        start += tensor.nbytes
    text = json.dumps(entries, separators=(",", ":"), ensure_ascii=False).encode()
    text += b" " * (-(8 + len(text)) % 64)
    return struct.pack("<Q", len(text)) + text


def write_safetensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    """Replaces the file only once the new one is whole."""
    partial = Path(f"{path}.partial")
    with partial.open("wb") as file:
        file.write(header_of(tensors, metadata))
        file.writelines(map(bytes_of, tensors.values()))
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def save(path: Path, model: Transformer, tokenizer: bytes, notes: dict[str, str]) -> None:
    save_weights(path, model.config, dict(model.named_parameters()), tokenizer, notes)


def save_weights(
    path: Path, config: Config, weights: dict[str, Tensor], tokenizer: bytes, notes: dict[str, str]
) -> None:
    metadata = {"lmpipe.version": "1"} | metadata_of(config)
    metadata |= {f"note.{key}": value for key, value in notes.items()}
    tensors = weights | {"tokenizer": tensor_of(tokenizer)}
    sums = [zlib.crc32(bytes_of(tensor)) for tensor in tensors.values()]

    # The first checksum is of the header, which needs only the size of the tensor that holds it.
    tensors["checksums"] = torch.empty(4 * (1 + len(sums)), dtype=torch.uint8)
    sums.insert(0, zlib.crc32(header_of(tensors, metadata)))
    tensors["checksums"] = tensor_of(np.array(sums, "<u4").tobytes())
    write_safetensors(path, tensors, metadata)


def read_checked(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """A checkpoint's tensors and metadata, once they have matched its checksums."""
    with path.open("rb") as file:
        size = int.from_bytes(file.read(8), "little")
        if size > HEADER_LIMIT or file.read(1) != b"{":
            raise ValueError(f"{path}: not a safetensors file")
        file.seek(0)
        header = file.read(8 + size)
        if len(header) < 8 + size:
            raise ValueError(f"{path}: truncated within its header")
        entries = json.loads(header[8:])
        metadata = entries.pop("__metadata__", {})
        if metadata.get("lmpipe.version") not in ("1", "2") or "lora.rank" in metadata:
            raise ValueError(
                f"{path}: not the checkpoint of a whole model; ckpt-convert makes those"
            )
        if len(header) + entries["checksums"]["data_offsets"][1] != path.stat().st_size:
            raise ValueError(f"{path}: truncated, or not the size that its header gives")
        tensors, sums = {}, [zlib.crc32(header)]
        for name, entry in entries.items():
            start, end = entry["data_offsets"]
            data = file.read(end - start)
            sums.append(zlib.crc32(data))
            tensors[name] = tensor_of(data).view(DTYPES[entry["dtype"]]).view(entry["shape"])
    if bytes_of(tensors.pop("checksums")) != np.array(sums[:-1], "<u4").tobytes():
        raise ValueError(f"{path}: damaged: it does not match its checksums")
    return tensors, metadata


def dequantize(tensor: Tensor, columns: int) -> Tensor:
    """Each row is blocks of a 16-bit float and the 32 integers that it scales.

    In q8_0 they are signed bytes. In q4_0 they are the low and then the high nibbles, less 8."""
    blocks = torch.unflatten(tensor, -1, (columns // 32, -1))
    scales, stored = blocks[..., :2].contiguous().view(torch.float16).float(), blocks[..., 2:]
    if stored.shape[-1] == 16:
        return (scales * (torch.cat([stored & 15, stored >> 4], -1).float() - 8)).flatten(-2)
    return (scales * stored.view(torch.int8)).flatten(-2)


def load(path: Path, dropout: float = 0) -> tuple[Transformer, bytes]:
    """The model, in fp32, and its tokenizer as lmpipe-tokenizer(5) lays it out."""
    tensors, metadata = read_checked(path)
    try:
        model = Transformer(config_of(metadata), dropout)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    for name, parameter in model.named_parameters():
        stored = tensors[name]
        if stored.dtype == torch.uint8:
            stored = dequantize(stored, parameter.shape[-1])
        parameter.detach().copy_(stored)
    return model, bytes(bytes_of(tensors["tokenizer"]))
