"""The peers' side of the tokenizer benchmark, each in the fastest way that it offers.

usage: tokenizer_peers.py prepare FOLDER
       tokenizer_peers.py encode FOLDER CORPUS THREADS
       tokenizer_peers.py train SIZE CORPUS THREADS
"""

import os
import pickle
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PIECE_CHARACTERS = 1 << 16


def prepare(folder: Path) -> None:
    """Converts GPT-2's files beforehand, so that tiktoken is not timed on parsing them."""
    from tiktoken.load import data_gym_to_mergeable_bpe_ranks
    from tiktoken_ext.openai_public import r50k_pat_str

    os.environ["TIKTOKEN_CACHE_DIR"] = ""
    ranks = data_gym_to_mergeable_bpe_ranks(str(folder / "vocab.bpe"), str(folder / "encoder.json"))
    (folder / "tiktoken.pickle").write_bytes(pickle.dumps((r50k_pat_str, ranks)))


def pieces(text: str) -> list[str]:
    """Cuts between a letter and a space, which changes no id."""
    word_end = re.compile("[a-z](?= )")
    cuts = [0]
    while match := word_end.search(text, cuts[-1] + PIECE_CHARACTERS):
        cuts.append(match.end())
    return [text[start:end] for start, end in zip(cuts, [*cuts[1:], len(text)], strict=True)]


def encode(folder: Path, corpus: Path, threads: int) -> None:
    """Writes 16-bit ids. They go straight into arrays, and never become Python's integers."""
    import tiktoken

    pattern, ranks = pickle.loads((folder / "tiktoken.pickle").read_bytes())
    encoding = tiktoken.Encoding("gpt2", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})

    def packed_ids(text: str) -> bytes:
        return bytes(encoding.encode_to_numpy(text, disallowed_special=()).astype("<u2").data)

    with ThreadPoolExecutor(threads) as pool:
        sys.stdout.buffer.writelines(pool.map(packed_ids, pieces(corpus.read_bytes().decode())))


def train(size: int, corpus: Path, threads: int) -> None:
    os.environ["RAYON_NUM_THREADS"] = str(threads)
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=size, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train([str(corpus)], trainer)
    print(tokenizer.to_str())


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["prepare", folder]:
            prepare(Path(folder))
        case ["encode", folder, corpus, threads]:
            encode(Path(folder), Path(corpus), int(threads))
        case ["train", size, corpus, threads]:
            train(int(size), Path(corpus), int(threads))
        case _:
            sys.exit(__doc__)
