#!/usr/bin/env -S ${PEER_PYTHON}
"""GPT-2's ids, against tiktoken and against llama.cpp's test vectors."""

import functools
import os
from pathlib import Path

import tiktoken
from peer import check, contents, data, hub_folder, main, run
from tiktoken.load import data_gym_to_mergeable_bpe_ranks
from tiktoken_ext.openai_public import r50k_pat_str
from tokenizing import awkward_texts, compare_files, compare_texts, corpus_files, every_character


@functools.cache
def gpt2():
    os.environ["TIKTOKEN_CACHE_DIR"] = ""
    for name in ("vocab.bpe", "encoder.json"):
        Path(name).write_bytes(contents(data(f"gpt2/{name}.gz")))
    return tiktoken.Encoding(
        "gpt2",
        pat_str=r50k_pat_str,
        mergeable_ranks=data_gym_to_mergeable_bpe_ranks("vocab.bpe", "encoder.json"),
        special_tokens={"<|endoftext|>": 50256},
    )


def ordinary(texts):
    return [gpt2().encode_ordinary(text) for text in texts]


def with_specials(texts):
    return [gpt2().encode(text, allowed_special="all") for text in texts]


@check
def every_text_has_tiktokens_ids():
    compare_files(data("gpt2"), corpus_files(), ordinary)


@check
def awkward_texts_have_tiktokens_ids():
    compare_texts(data("gpt2"), awkward_texts(), ordinary)
    compare_texts(data("gpt2"), awkward_texts(), with_specials, "--special")


@check
def every_character_has_tiktokens_class():
    compare_texts(data("gpt2"), every_character(), ordinary)


@check
def words_of_megabytes_have_tiktokens_ids():
    compare_texts(data("gpt2"), [letter * 4_000_001 for letter in "z ="], ordinary)


@check
def the_46_vectors_have_their_recorded_ids():
    stem = "tokenizer-vectors/ggml-vocab-gpt-2.gguf"
    texts = contents(data(f"{stem}.inp")).decode().split("\n__ggml_vocab_test__\n")[:-1]
    lines = contents(data(f"{stem}.out")).splitlines()
    assert len(texts) == 46
    compare_texts(data("gpt2"), texts, lambda _: [list(map(int, line.split())) for line in lines])


@check
def gpt2s_files_and_its_tokenizer_json_give_the_same_stream():
    folder = hub_folder("openai-community/gpt2", "tokenizer.json")
    assert run("tok", "-v", folder, stdin=b"Hello") == run(
        "tok", "-v", data("gpt2"), stdin=b"Hello"
    )


main()
