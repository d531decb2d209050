"""Texts that are hard to tokenize, and tok's ids for a list of texts."""

import json
import random

from peer import DATA, assert_same, contents, run
from tokenizers import Tokenizer, decoders, models, trainers
from tokenizers import pre_tokenizers as steps

LLAMA_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)

# fmt: off
FRAGMENTS = [
    " ", " ", "  ", "\n", "\n\n", "\r\n", "\r", "\t", "\v", "\x1c", "\x85", "\xa0", "\u180e",
    "\u2028", "\u3000", "\ufeff", "'", "'s", "'S", "'\u017f", "'ll", "'LL", "'re", "'l", "a", "the",
    "Z", "é", "e\u0301", "नमस्ते", "日本", "1", "23", "4567", "²", "٣", "Ⅷ", ".", "!?", "=", "😀",
    "\0", "\x04", "\x1d", "\U00011de0", "\U00010d40", "\U000105c0", "\U00040000", "<|", "|>",
    "<|endoftext|>", "<|im_end|>",
]
# fmt: on


def awkward_texts(fragments=FRAGMENTS):
    """Many short mixtures, and one long enough that tok cuts it several times."""
    generator = random.Random(1)
    lengths = [generator.randrange(12) for _ in range(4000)] + [200_000]
    mixtures = ["".join(generator.choices(fragments, k=length)) for length in lengths]
    return ["x   y", "x\t\t\ty", "x\xa0\xa0\xa0y", *mixtures]


def every_character():
    """Each character of the first four planes, less the long runs of one kind. Its class decides
    whether it takes the space before it and the apostrophe after it."""
    codes = [*range(0xD800), *range(0xF900, 0x20000), *range(0x2A600, 0x34000)]
    return ["".join(f" {chr(code)}'s" for code in codes)]


def corpus_files():
    """Every text in DATA."""
    files = [path for path in DATA.glob("*/*") if path.parent.name != "gpt2"]
    assert files, f"{DATA} has no texts"
    return sorted(files)


def encoder(path, specials_count=True):
    tokenizer = Tokenizer.from_file(str(path))
    tokenizer.encode_special_tokens = not specials_count
    return lambda texts: [
        encoding.ids for encoding in tokenizer.encode_batch_fast(texts, add_special_tokens=False)
    ]


def trained_by_tokenizers(pre_tokenizer, size, texts):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size, initial_alphabet=steps.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def parse_ids(output):
    return [[int(word) for word in line.split()] for line in output.splitlines()]


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def compare_texts(vocab, texts, encode_all, *options):
    lines = json_lines({"text": text} for text in texts)
    ours = parse_ids(run("tok", "-v", vocab, "--ids", "--jsonl", "text", *options, stdin=lines))
    for text, our_ids, their_ids in zip(texts, ours, encode_all(texts), strict=True):
        assert_same(our_ids, their_ids, ascii(text[:60]))


def compare_files(vocab, paths, encode_all, *options):
    for path in paths:
        ours = parse_ids(run("tok", "-v", vocab, "--ids", *options, path))
        assert_same(ours[0], encode_all([contents(path).decode()])[0], path.name)
