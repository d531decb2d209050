#!/usr/bin/env -S ${PEER_PYTHON}
"""Published vocabularies, each kind of tokenizer, and a folder's special tokens: against recorded
ids, tokenizers, transformers and llama.cpp."""

import functools
import json
import struct
import unicodedata
from pathlib import Path

from llama_cpp_programs import llama_cpp_ids
from peer import assert_same, check, contents, data, hub_folder, llama_cpp_models, main, run
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors
from tokenizers import pre_tokenizers as steps
from tokenizing import (
    FRAGMENTS,
    LLAMA_PATTERN,
    awkward_texts,
    compare_texts,
    encoder,
    every_character,
    json_lines,
    parse_ids,
    trained_by_tokenizers,
)
from transformers import AutoTokenizer
from transformers.tokenization_utils_base import generate_merges

MARK = "\u2581"
NORMAL, UNKNOWN, CONTROL, USER_DEFINED = 1, 2, 3, 4
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
TEKKEN_PATTERN = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN_PATTERN = LLAMA_PATTERN.replace("{1,3}", "")
MORE_FRAGMENTS = [
    *FRAGMENTS,
    MARK,
    "<s>",
    "</s>",
    "<|end|>",
    "\u1100\u1161",
    "\ufb01",
    "\u212b",
    "/",
]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def published(name):
    return llama_cpp_models() / f"ggml-vocab-{name}.gguf"


@functools.cache
def languages():
    return contents(data("multilingual/udhr.txt.gz")).decode()


@functools.cache
def short_texts():
    return awkward_texts(MORE_FRAGMENTS)[:-1]


def gguf_keys(path):
    """The keys of a GGUF file, less their prefix "tokenizer.ggml."."""
    with open(path, "rb") as file:

        def number(code):
            return struct.unpack(f"<{code}", file.read(struct.calcsize(code)))[0]

        def value(kind):
            if kind == 8:
                return file.read(number("Q")).decode()
            if kind == 9:
                kind = number("I")
                return [value(kind) for _ in range(number("Q"))]
            return number("BbHhIif?..Qqd"[kind])

        file.seek(16)
        pairs = [(value(8), value(number("I"))) for _ in range(number("Q"))]
    return {key.removeprefix("tokenizer.ggml."): item for key, item in pairs}


def rebuilt(name, **options):
    """The BPE model and added tokens of a published vocabulary, in tokenizers."""
    keys = gguf_keys(published(name))
    tokens = list(zip(keys["tokens"], keys["token_type"], strict=True))
    vocab = {token: number for number, (token, _) in enumerate(tokens)}
    if "merges" in keys:
        merges = [tuple(merge.split(" ")) for merge in keys["merges"]]
    else:
        others = [token for token, kind in tokens if kind != NORMAL]
        merges = generate_merges(vocab, dict(zip(vocab, keys["scores"], strict=True)), others)
    tokenizer = Tokenizer(models.BPE(vocab, merges, **options))
    tokenizer.add_special_tokens([token for token, kind in tokens if kind in (UNKNOWN, CONTROL)])
    added = [token for token, kind in tokens if kind == USER_DEFINED and token[:4] != "[PAD"]
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in added])
    return tokenizer


def split_by(pattern):
    last = steps.ByteLevel(add_prefix_space=False, use_regex=False)
    return steps.Sequence([steps.Split(Regex(pattern), "isolated"), last])


def with_steps(tokenizer, normalizer, pre_tokenizer, decoder):
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.decoder = decoder
    return tokenizer


def sentencepiece(style, name="llama-spm"):
    """With the steps of Llama 2's tokenizer.json, of Mistral's or of Gemma's."""
    tokenizer = rebuilt(name, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    mark = normalizers.Replace(" ", MARK)
    unmark = [decoders.Replace(MARK, " "), decoders.ByteFallback(), decoders.Fuse()]
    stripped = decoders.Sequence([*unmark, decoders.Strip(" ", 1, 0)])
    styles = {
        "llama": (normalizers.Sequence([normalizers.Prepend(MARK), mark]), None, stripped),
        "mistral": (None, steps.Metaspace(MARK, "first", split=False), stripped),
        "gemma": (mark, steps.Split(" ", "merged_with_previous"), decoders.Sequence(unmark)),
    }
    return with_steps(tokenizer, *styles[style])


def compare_with(tokenizer, *others):
    """On the 33 languages and awkward texts, from its tokenizer.json and from the other files."""
    tokenizer.save("saved.json")
    texts = [languages(), *short_texts(), "".join(short_texts())]
    expected = [each.ids for each in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]
    decoded = tokenizer.decode(expected[0], skip_special_tokens=False).encode()
    for path in ["saved.json", *others]:
        compare_texts(path, texts, lambda _: expected, "--special", "--threads", 2)
        ids = " ".join(map(str, expected[0])).encode()
        assert_same(run("tok", "-v", path, "-d", "--ids", stdin=ids), decoded, path)


def model_with(vocab, name):
    """A checkpoint with that tokenizer, and its GGUF file."""
    stream = run("tok", "-v", vocab, stdin=languages()[:3000].encode())
    run("shard", "-o", f"{name}-shards", "--val", 0, stdin=stream)
    shape = "--arch llama --layers 1 --width 32 --heads 1 --context 32 --batch 1 --steps 1"
    shape += " --weight-init unit"
    run("train", *shape.split(), "--threads", 1, "-o", f"{name}-run", f"{name}-shards")
    run("ckpt-convert", f"{name}-run/final.safetensors", f"{name}.gguf")
    return f"{name}-run/final.safetensors", f"{name}.gguf"


def our_ids(vocab, text, *options):
    return parse_ids(run("tok", "-v", vocab, "--ids", *options, stdin=text.encode()))[0]


def compare_export(vocab, keeps=bool):
    """Our GGUF file has our ids in llama.cpp, which does not normalize, and reads back the same."""
    checkpoint, gguf = model_with(vocab, Path(vocab).stem)
    text = unicodedata.normalize("NFC", "\n".join(filter(keeps, languages().splitlines()[::8])))
    assert_same(llama_cpp_ids(gguf, text.encode(), "--no-bos"), our_ids(vocab, text), gguf)
    assert run("tok", "-v", gguf) == run("tok", "-v", checkpoint), f"{gguf} reads back otherwise"


@check
def published_vocabularies_have_their_expected_ids():
    for name in ["qwen2", "llama-bpe", "llama-spm", "phi-3", "gemma-4", "gpt-2"]:
        path = published(name)
        separator = "\n__ggml_vocab_test__\n"
        texts = contents(f"{path}.inp").decode().removesuffix(separator).split(separator)
        expected = parse_ids(contents(f"{path}.out"))
        assert len(expected) > 40
        compare_texts(path, texts, lambda _, expected=expected: expected)


@check
def qwen2_has_the_ids_of_tokenizers():
    parts = normalizers.NFC(), split_by(QWEN_PATTERN), decoders.ByteLevel()
    compare_with(with_steps(rebuilt("qwen2"), *parts), published("qwen2"))


@check
def llama_3_has_the_ids_of_tokenizers():
    parts = None, split_by(LLAMA_PATTERN), decoders.ByteLevel()
    tokenizer = with_steps(rebuilt("llama-bpe", ignore_merges=True), *parts)
    compare_with(tokenizer, published("llama-bpe"))


@check
def llama_2_has_the_ids_of_tokenizers_and_of_llama_cpp():
    path = published("llama-spm")
    compare_with(sentencepiece("llama"), path)
    text = languages() + "".join(f"a{' ' * count}b{'-' * count}\n" for count in range(70))
    assert_same(our_ids(path, text), llama_cpp_ids(path, text.encode(), "--no-bos"), "scores")


@check
def phi_3s_special_tokens_take_the_space_after_them_as_in_llama_cpp():
    path, text = published("phi-3"), "<s> a<|user|>\n Hi<|end|>\n<|assistant|> b<|endoftext|> c"
    assert_same(
        our_ids(path, text, "--special"), llama_cpp_ids(path, text.encode(), "--no-bos"), text
    )


@check
def gemma_has_the_ids_of_tokenizers():
    compare_with(sentencepiece("gemma", "gemma-4"), published("gemma-4"))


@check
def sentencepiece_goes_out_to_gguf_in_each_of_its_styles():
    for style in ["llama", "mistral", "gemma"]:
        sentencepiece(style).save(f"{style}.json")
        compare_export(f"{style}.json")


@check
def metaspace_and_added_tokens_options_have_the_ids_of_tokenizers():
    tokenizer = sentencepiece("mistral")
    compare_with(tokenizer)
    tokenizer.pre_tokenizer = steps.Metaspace(MARK, "always", split=True)
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.add_special_tokens([AddedToken("<|end|>", rstrip=True, normalized=False)])
    tokenizer.add_tokens([AddedToken("4567", lstrip=True), AddedToken("Z", single_word=True)])
    tokenizer.add_tokens([AddedToken("\ufb01a", normalized=True)])
    compare_with(tokenizer)


@check
def each_pre_tokenizer_that_gguf_names_has_the_ids_of_tokenizers_and_of_llama_cpp():
    gpt2 = steps.ByteLevel(add_prefix_space=False)
    kinds = {
        "gpt-2": (None, gpt2, False),
        "smollm": (None, steps.Sequence([steps.Digits(True), gpt2]), False),
        "llama-bpe": (None, split_by(LLAMA_PATTERN), True),
        "smaug-bpe": (None, split_by(LLAMA_PATTERN), False),
        "qwen2": (normalizers.NFC(), split_by(QWEN_PATTERN), False),
        "tekken": (None, split_by(TEKKEN_PATTERN), True),
    }
    # Merges that were learned across every boundary show any that is misplaced.
    whole = steps.ByteLevel(add_prefix_space=False, use_regex=False)
    lines = short_texts() + languages().splitlines()[::10]
    tokenizer = trained_by_tokenizers(whole, 3000, lines)
    tokenizer.add_special_tokens(["<|endoftext|>"])
    for name, (normalizer, pre_tokenizer, ignores_merges) in kinds.items():
        with_steps(tokenizer, normalizer, pre_tokenizer, decoders.ByteLevel())
        tokenizer.model.ignore_merges = ignores_merges
        tokenizer.save(f"{name}.json")
        # llama.cpp's copy of Tekken's pattern tells case only in ASCII.
        compare_export(f"{name}.json", str.isascii if name == "tekken" else bool)
        keys = gguf_keys(f"{name}.gguf")
        assert keys["pre"] == name and "tokenizer.huggingface.json" not in keys
        compare_with(tokenizer)
    compare_texts("tekken.gguf", every_character(), encoder("tekken.json"))


def byte_folder(name, adds_bos=False, **files):
    """A folder with the 256 bytes, <|endoftext|>, ChatML's markers, <s> and a plain <stop>."""
    tokenizer = trained_by_tokenizers(steps.ByteLevel(add_prefix_space=False), 256, [""])
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<s>"])
    tokenizer.add_tokens(["<stop>"])
    if adds_bos:
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", None, [("<s>", 259)])
    Path(name).mkdir()
    tokenizer.save(f"{name}/tokenizer.json")
    for stem, settings in files.items():
        Path(name, f"{stem}.json").write_text(json.dumps(settings))
    return name


def seen_by_transformers(folder, text):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    names = ["bos_token_id", "eos_token_id", "pad_token_id", "unk_token_id"]
    return [getattr(tokenizer, name) for name in names], len(tokenizer), tokenizer.encode(text)


@check
def a_folders_special_tokens_are_those_of_transformers_and_come_back_out():
    listed = {"261": {"content": "<new>", "special": True}, "262": {"content": "<plain>"}}
    named = {"eos_token": "<|im_end|>", "bos_token": "<s>"}
    cases = {
        "unflagged": {"tokenizer_config": {"eos_token": "<stop>", "bos_token": "<new>"}},
        "decoder": {"tokenizer_config": {**named, "added_tokens_decoder": listed}},
        "map": {"special_tokens_map": {**named, "pad_token": {"content": "<new>"}}},
        "option": {"tokenizer_config": {**named, "add_bos_token": True}},
        "processor": {"tokenizer_config": {**named, "add_bos_token": False}, "adds_bos": True},
    }
    text = "a<stop> <new>b <plain><s>"
    for name, files in cases.items():
        files["tokenizer_config"] = {
            "tokenizer_class": "PreTrainedTokenizerFast",
            **files.get("tokenizer_config", {}),
        }
        expected = seen_by_transformers(byte_folder(name, **files), text)
        ids = AutoTokenizer.from_pretrained(name).encode(text, add_special_tokens=False)
        assert_same(our_ids(name, text, "--special"), ids, name)
        checkpoint, gguf = model_with(name, name)
        run("ckpt-convert", "--to", "hf", checkpoint, f"{name}-again")
        assert seen_by_transformers(f"{name}-again", text) == expected, name
        assert run("tok", "-v", gguf) == run("tok", "-v", name), name


@check
def an_added_token_that_is_spelled_as_a_byte_leaves_that_byte_its_token():
    tokenizer = Tokenizer.from_file(f"{byte_folder('bytes')}/tokenizer.json")
    tokenizer.add_tokens(["\u00e4"])
    tokenizer.save("added.json")
    compare_texts("added.json", ["\u4e2d", "\u00e4\u4e2d\u00e4"], encoder("added.json"))


@check
def smollm2s_special_tokens_survive_both_exports():
    names = ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
    cached, original = hub_folder("HuggingFaceTB/SmolLM2-135M-Instruct", *names), Path("original")
    original.mkdir()  # without the config.json that another check may have put in the cache
    for name in names:
        (original / name).symlink_to(cached.resolve() / name)
    checkpoint, gguf = model_with(original, "smol")
    run("ckpt-convert", "--to", "hf", checkpoint, "again")
    ours, theirs = (AutoTokenizer.from_pretrained(folder) for folder in ["again", original])
    for name in ["bos_token", "eos_token", "pad_token", "unk_token", "model_max_length"]:
        assert getattr(ours, name) == getattr(theirs, name), name
    assert dict(ours(["a", "a b c"], padding=True)) == dict(theirs(["a", "a b c"], padding=True))
    generation, keys = json.loads(contents("again/generation_config.json")), gguf_keys(gguf)
    assert generation["bos_token_id"] == keys["bos_token_id"] == 1
    assert generation["pad_token_id"] == keys["padding_token_id"] == keys["eos_token_id"] == 2
    assert run("tok", "-v", gguf) == run("tok", "-v", original)


@check
def a_chat_has_the_same_ids_in_llama_cpp_where_the_tokenizer_adds_bos():
    """llama.cpp tokenizes the template's text as it would any other, and so may add BOS."""
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}]
    text = "".join(f"<|im_start|>{m['role']}\n{m['content']}<|im_end|>\n" for m in messages)
    for name, template in {"none": None, "bare": CHATML, "own": "{{ bos_token }}" + CHATML}.items():
        config = {"bos_token": "<s>", "eos_token": "<|im_end|>", "chat_template": template}
        _, gguf = model_with(byte_folder(name, True, tokenizer_config=config), name)
        for vocab in [name, gguf]:
            ours = our_ids(vocab, json_lines([messages]).decode(), "--chat")
            assert_same(ours, llama_cpp_ids(gguf, text.encode()), vocab)
            assert (ours[0] == 259) == (name != "bare")


main()
