"""Reading lmpipe-shards(5), in the order in which train(1) does."""

import struct
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import randomness
import torch
from model import NO_TARGET
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

MAGIC = b"\x89LMSHRD\n"
TEXT, CHAT, PAIRS = range(3)

# Ids, and for each the id that should follow it or NO_TARGET.
Example = tuple[Tensor, Tensor]


class Column:
    """One array, mapped from the files that it is cut into. Their checksums are not read."""

    def __init__(self, stem: Path, item_size: int, count: int, file_items: int) -> None:
        self.file_items = file_items
        sizes = [min(file_items, count - first) for first in range(0, count, file_items)]
        self.files = [
            np.memmap(f"{stem}-{number:05}.bin", f"<u{item_size}", "r", 64, (size,))
            for number, size in enumerate(sizes)
        ]

    def read(self, first: int, count: int) -> NDArray[np.int64]:
        number, start = divmod(first, self.file_items)
        items = np.array(self.files[number][start : start + count], np.int64)
        if len(items) == count:
            return items
        return np.concatenate([items, self.read(first + len(items), count - len(items))])


class Part:
    """The training part or the validation part."""

    def __init__(self, folder: Path, manifest: bytes, offset: int) -> None:
        content, id_size, _, file_items = struct.unpack_from("<3IQ", manifest, 12)
        sequence, self.first, self.tokens, self.first_document, self.documents = struct.unpack_from(
            "<5Q", manifest, offset
        )
        tokens, documents = struct.unpack_from("<2Q", manifest, 40 + 16 * sequence)
        self.is_chat: bool = content == CHAT
        prefix = "val-" if sequence else ""
        self.ids = Column(folder / f"{prefix}tokens", id_size, tokens, file_items)
        self.roles = Column(folder / f"{prefix}roles", 1, tokens * self.is_chat, file_items)
        self.starts = Column(folder / f"{prefix}documents", 8, documents, file_items)

    def example(self, first: int, count: int) -> Example:
        """All the tokens but the last are inputs, and each is the target of the one before."""
        ids = torch.from_numpy(self.ids.read(self.first + first, count))
        targets = ids.clone()
        if self.is_chat:
            targets[torch.from_numpy(self.roles.read(self.first + first, count) != 0)] = NO_TARGET
        return ids[:-1], targets[1:]

    def conversation(self, index: int) -> tuple[int, int]:
        """Its first token's position, and its length."""
        is_last = index + 1 == self.documents
        starts = self.starts.read(self.first_document + index, 1 if is_last else 2) - self.first
        return int(starts[0]), int((self.tokens if is_last else starts[1]) - starts[0])

    def epoch_size(self, context: int) -> int:
        return int(self.documents if self.is_chat else (self.tokens - 1) // context)

    def shuffled(self, context: int, seed: int, place: int) -> Example:
        """A run reads one endless list: epoch after epoch, each holding every example once."""
        key, size = randomness.bits(seed, randomness.SHUFFLE), self.epoch_size(context)
        epoch, place = divmod(place, size)
        index = randomness.permutation(randomness.bits(key, epoch), size, place)
        if self.is_chat:
            first, count = self.conversation(index)
            return self.example(first, min(count, context + 1))

        # Later epochs shift the windows. One shifted past the end takes the gap left at the start.
        shift = randomness.bits(key ^ randomness.MASK, epoch) % context if epoch else 0
        first = index * context + shift
        return self.example(first if first + context < self.tokens else 0, context + 1)

    def spread(self, context: int, cap: int) -> Iterator[Example]:
        """For validation: about `cap` tokens, spread evenly; with 0, every target once."""
        is_capped = 0 < cap < self.tokens
        if self.is_chat:
            count = self.documents
            chosen = max(1, count * cap // self.tokens) if is_capped else count
            runs = [self.conversation(i * count // chosen) for i in range(chosen)]
        else:
            count = len(range(0, self.tokens - 1, context))
            chosen = min(max(1, cap // context), count) if is_capped else count
            firsts = (i * count // chosen * context for i in range(chosen))
            runs = [(first, min(context + 1, self.tokens - first)) for first in firsts]
        for first, length in runs:
            for done in range(0, length - 1, context):
                yield self.example(first + done, min(context + 1, length - done))


class Shards:
    def __init__(self, folder: Path) -> None:
        manifest = (folder / "manifest").read_bytes()
        if not manifest.startswith(MAGIC + struct.pack("<I", 1)):
            raise ValueError(f"{folder}: not a shard directory of version 1")
        if manifest[-4:] != struct.pack("<I", zlib.crc32(manifest[:-4])):
            raise ValueError(f"{folder}: its manifest is damaged")
        if manifest[12] == PAIRS:
            raise ValueError(f"{folder}: holds translation pairs, not text or conversations")
        self.train, self.val = Part(folder, manifest, 72), Part(folder, manifest, 120)
        self.tokenizer = manifest[176:-4]
        self.vocabulary: int = struct.unpack_from("<Q", self.tokenizer, 40)[0]


def is_same_tokenizer(one: bytes, other: bytes) -> bool:
    """By lmpipe-tokenizer(5)'s rule: `tok --chat` may add a template, which changes no id."""

    def rules(tokenizer: bytes) -> bytes:
        template_size: int = struct.unpack_from("<Q", tokenizer, 72)[0]
        return tokenizer[36:72] + tokenizer[80 : len(tokenizer) - template_size]

    return rules(one) == rules(other)


def batch_of(examples: Sequence[Example], device: str) -> Example:
    """Both [examples, the longest's tokens]. Padding has no targets, and no token attends to it."""
    ids = pad_sequence([ids for ids, _ in examples], batch_first=True)
    targets = pad_sequence([targets for _, targets in examples], True, NO_TARGET)
    return ids.to(device), targets.to(device)
