#!/usr/bin/env -S ${PEER_PYTHON}
"""tokenizer.json in and out, and chat templates, against Hugging Face's tokenizers."""

import json
from pathlib import Path

import jinja2
from peer import assert_same, check, contents, data, hub_folder, main, run
from tokenizers import AddedToken, Regex, Tokenizer, processors
from tokenizers import pre_tokenizers as steps
from tokenizing import (
    FRAGMENTS,
    LLAMA_PATTERN,
    awkward_texts,
    compare_files,
    compare_texts,
    corpus_files,
    encoder,
    every_character,
    json_lines,
    parse_ids,
    trained_by_tokenizers,
)


def smollm2():
    return hub_folder(
        "HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json", "tokenizer_config.json"
    )


def compare_awkward(path, texts):
    compare_texts(path, texts, encoder(path), "--special")
    compare_texts(path, texts, encoder(path, specials_count=False))


def short_files():
    return [path for path in corpus_files() if path.stat().st_size < 250_000]


def split_by(*first_steps):
    """A tokenizer whose merges show any word boundary that is misplaced in the awkward texts."""
    last = steps.ByteLevel(add_prefix_space=False, use_regex=False)
    texts = awkward_texts()[:-1] + contents(data("multi30k/val.de")).decode().splitlines()
    return trained_by_tokenizers(steps.Sequence([*first_steps, last]), 4000, texts)


@check
def every_text_has_smollm2s_ids():
    compare_files(smollm2(), corpus_files(), encoder(smollm2() / "tokenizer.json"), "--special")


@check
def awkward_texts_and_missing_bytes_have_smollm2s_ids():
    path = smollm2() / "tokenizer.json"
    compare_awkward(path, awkward_texts())
    compare_texts(path, every_character(), encoder(path))


@check
def the_llama_3_kind_has_the_same_ids():
    tokenizer = split_by(steps.Split(Regex(LLAMA_PATTERN), "isolated"))
    source = json.loads(tokenizer.to_str())
    source["model"]["ignore_merges"] = True
    del source["model"]["merges"][-500:]  # so that some words are reached only whole
    tokenizer = Tokenizer.from_str(json.dumps(source))
    tokenizer.add_special_tokens(["<|begin_of_text|>", "<|endoftext|>", "<|im_end|>"])
    first = ("<|begin_of_text|>", tokenizer.token_to_id("<|begin_of_text|>"))
    template = processors.TemplateProcessing(single=f"{first[0]} $A", special_tokens=[first])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    tokenizer.save("llama.json")
    compare_awkward("llama.json", awkward_texts())
    compare_texts("llama.json", every_character(), encoder("llama.json"))
    compare_files("llama.json", short_files(), encoder("llama.json"), "--special")


@check
def other_patterns_and_overlapping_added_tokens_have_the_same_ids():
    tokenizer = split_by(steps.Digits(), steps.Split(Regex(r" ?\p{L}{1,4}|[\s=]+"), "isolated"))
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ("<a>", "<a>b", "b<c")])
    tokenizer.add_tokens([AddedToken(text, normalized=True) for text in ("the<a", "<c>", "   ")])
    tokenizer.save("other.json")
    compare_awkward("other.json", awkward_texts([*FRAGMENTS, "<a>", "b", "<c>", "the"]))


@check
def a_trained_vocabulary_loads_and_encodes_identically():
    Path("ours.json").write_bytes(run("tok", "--train", 3000, *short_files()))
    tokenizer = Tokenizer.from_file("ours.json")
    assert tokenizer.get_vocab_size() == 3000
    compare_awkward("ours.json", awkward_texts())
    compare_files("ours.json", short_files(), encoder("ours.json"), "--special")
    for text in awkward_texts()[:500]:
        assert tokenizer.decode(tokenizer.encode(text).ids, skip_special_tokens=False) == text


@check
def training_compresses_as_well_as_tokenizers_does():
    path = data("multi30k/val.en")
    text = contents(path).decode()
    Path("ours.json").write_bytes(run("tok", "--train", 1003, path))
    ours = Tokenizer.from_file("ours.json")
    theirs = trained_by_tokenizers(steps.ByteLevel(add_prefix_space=False), 1000, [text])
    # They number the bytes differently, and so break ties differently.
    assert abs(len(ours.encode(text)) / len(theirs.encode(text)) - 1) < 0.002


@check
def a_vocabulary_of_characters_loads_and_encodes_identically():
    path = data("multi30k/val.de")
    text = contents(path).decode()
    Path("ours.json").write_bytes(run("tok", "--train", "chars", path))
    tokenizer = Tokenizer.from_file("ours.json")
    assert [tokenizer.id_to_token(i) for i in range(len(set(text)))] == sorted(set(text))
    assert tokenizer.decode(tokenizer.encode(text).ids) == text
    compare_awkward("ours.json", [text, *awkward_texts()[:500]])


@check
def conversations_have_the_ids_of_smollm2s_template():
    path = data("chat/instruction-data.json")
    exchanges = [
        [
            {"role": "user", "content": "\n\n".join(filter(None, (e["instruction"], e["input"])))},
            {"role": "assistant", "content": e["output"]},
        ]
        for e in json.loads(contents(path))
    ]
    texts = iter(awkward_texts([text for text in FRAGMENTS if "<|" not in text]))
    roles = ["system", "user", "assistant", "user", "assistant"]
    longer = [[{"role": r, "content": next(texts)} for r in roles[i % 2 :]] for i in range(500)]

    config = json.loads((smollm2() / "tokenizer_config.json").read_text())
    template = jinja2.Template(config["chat_template"], trim_blocks=True, lstrip_blocks=True)
    rendered = [template.render(messages=messages) for messages in exchanges + longer]
    lines = json_lines({"messages": messages} for messages in longer)
    ours = parse_ids(run("tok", "--chat", "--ids", "-v", smollm2(), path, "-", stdin=lines))
    assert_same(ours, encoder(smollm2() / "tokenizer.json")(rendered), "conversations")


main()
