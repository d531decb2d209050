#!/usr/bin/env -S ${PEER_PYTHON}
"""Constrained decoding against Python's jsonschema and re, on seeded random schemas and patterns.

An untrained model wanders wherever the token masks let it, so whatever it finishes shows that they
allow nothing invalid. tests/peers/spell.c shows the converse, that they allow what is valid.
CONSTRAINT_SEED names another seed.
"""

import ctypes
import functools
import json
import os
import random
import re
import tempfile
from ctypes import byref, c_char_p, c_double, c_size_t, c_void_p
from pathlib import Path

from constraint_cases import NAMES, Schemas, compact, mutated, random_pattern, random_text
from jsonschema import Draft202012Validator as Validator
from jsonschema import FormatChecker
from peer import check, main, run
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

BUILD = os.environ["BUILD"]
SEED = os.environ.get("CONSTRAINT_SEED", "1")
HOME = tempfile.TemporaryDirectory()
VOCABULARIES = ["byte-level", "sentencepiece"]
UNSATISFIABLE = "no output can satisfy it"

LIBRARY = ctypes.CDLL(f"{BUILD}/lib/libtensor.so")
LIBRARY.tn_error_message.restype = c_char_p
LIBRARY.tn_get_number.restype = c_double


def succeed(name, *arguments):
    assert getattr(LIBRARY, "tn_" + name)(*arguments) == 0, LIBRARY.tn_error_message()


def write_sentencepiece(lines, path):
    """As Llama 2's: BPE on characters, with a mark for the space and a fallback to bytes."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    specials = ["<unk>", "<s>", "</s>"]
    trainer = trainers.BpeTrainer(vocab_size=250, special_tokens=specials, show_progress=False)
    tokenizer.train_from_iterator(lines, trainer)
    whole = json.loads(tokenizer.to_str())
    vocab = whole["model"]["vocab"]
    vocab |= {f"<0x{byte:02X}>": len(vocab) + byte for byte in range(256)}
    path.write_text(json.dumps(whole))


@functools.cache
def prepare(vocabulary):
    """A folder with a tokenizer, whose tokens span JSON's punctuation, and an untrained model."""
    folder, rng = Path(HOME.name) / vocabulary, random.Random(0)
    folder.mkdir()
    values = ({rng.choice(NAMES): [random_text(rng, 3), i % 30], "b": None} for i in range(400))
    lines = [rng.choice([compact(v), json.dumps(v, ensure_ascii=False)]) for v in values]
    text = "\n".join(lines).encode()
    if vocabulary == "sentencepiece":
        write_sentencepiece(lines, folder / "tokenizer.json")
    else:
        (folder / "tokenizer.json").write_bytes(run("tok", "--train", 400, stdin=text))
    stream = run("tok", "-v", folder / "tokenizer.json", stdin=text)
    run("shard", "-o", folder / "shards", stdin=stream)
    size = "--layers 1 --heads 1 --width 8 --context 64 --steps 1 --lr 1e-9 --threads 1"
    size += " --weight-init unit"
    run("train", "-o", folder / "run", *size.split(), folder / "shards")
    return folder


def generate(vocabulary, setting, sources, count):
    """Each constraint that can be satisfied, with those of `count` outputs that were finished."""
    lm, engine = c_void_p(), c_void_p()
    succeed("lm_create", byref(lm))
    succeed("set", lm, b"threads", b"1")
    succeed("lm_open", lm, bytes(prepare(vocabulary) / "run/final.safetensors"))
    succeed("engine_create", byref(engine))
    succeed("engine_open", engine, lm)
    succeed("set", engine, b"seed", SEED.encode())
    succeed("set", engine, b"tokens", b"150")
    for source in sources:
        if LIBRARY.tn_set(engine, setting.encode(), source.encode()) != 0:
            assert UNSATISFIABLE in LIBRARY.tn_error_message().decode(), source
            continue
        requests, outputs, text, size = (
            [c_void_p() for _ in range(count)],
            [],
            c_void_p(),
            c_size_t(),
        )
        for request in requests:
            succeed("engine_submit", engine, b"a", c_size_t(1), byref(request))
        while LIBRARY.tn_get_number(engine, b"unfinished") > 0:
            succeed("engine_step", engine)
        for request in requests:
            succeed("request_read", request, byref(text), byref(size), None, None, None)
            if LIBRARY.tn_get_number(request, b"complete") == 1:
                outputs.append(ctypes.string_at(text, size.value).decode())
            LIBRARY.tn_request_free(request)
        yield source, outputs
    LIBRARY.tn_engine_free(engine)
    LIBRARY.tn_lm_free(lm)


def allowed(vocabulary, cases):
    """For each case, whether each of its texts has tokens that the masks allow."""
    lines = "".join(json.dumps(case) + "\n" for case in cases).encode()
    answers = run(f"{BUILD}/tests/spell", prepare(vocabulary) / "tokenizer.json", stdin=lines)
    for case, answer in zip(cases, answers.decode().splitlines(), strict=True):
        answer = "0" * len(case["texts"]) if answer == UNSATISFIABLE else answer
        assert re.fullmatch("[01]*", answer), (case, answer)
        yield [digit == "1" for digit in answer]


def assert_enough(vocabulary, texts, least):
    foreign = sum(not text.isascii() for text in texts)
    print(f"# {vocabulary}: {len(texts)} texts, {foreign} of them not ASCII")
    assert len(texts) >= least and foreign >= least / 10


def without_repeats(pairs):
    """A key that an output repeats must be valid each time, so both ends are tried."""
    return dict(reversed(pairs))


@check
def every_finished_output_matches_its_pattern():
    for vocabulary in VOCABULARIES:
        rng, finished = random.Random(SEED + vocabulary), []
        patterns = [random_pattern(rng)[0] for _ in range(300)]
        for pattern, outputs in generate(vocabulary, "regex", patterns, 6):
            for output in outputs:
                assert re.fullmatch(pattern, output), (pattern, output)
                assert re.fullmatch(pattern, output, re.ASCII), (pattern, output)
            finished += outputs
        assert_enough(vocabulary, finished, 1200)


@check
def every_finished_output_is_valid_under_its_schema():
    for vocabulary in VOCABULARIES:
        schemas, finished = Schemas(random.Random(SEED + vocabulary), Validator), []
        sources = [json.dumps(schemas.whole()[0], ensure_ascii=i % 2) for i in range(300)]
        for source, outputs in generate(vocabulary, "schema", sources, 6):
            validator = Validator(json.loads(source))
            for output in outputs:
                for hook in (dict, without_repeats):
                    value = json.loads(output, object_pairs_hook=hook)
                    assert validator.is_valid(value), (source, output)
            finished += outputs
        assert_enough(vocabulary, finished, 900)


@check
def dates_and_uuids_have_their_format():
    sources = [json.dumps({"type": "string", "format": name}) for name in ("date", "uuid")]
    for source, outputs in generate("byte-level", "schema", sources, 300):
        validator = Validator(json.loads(source), format_checker=FormatChecker())
        assert len(outputs) == 300
        for output in outputs:
            assert validator.is_valid(json.loads(output)), output


@check
def a_text_is_allowed_just_if_it_matches_the_pattern():
    for vocabulary in VOCABULARIES:
        rng, cases, matches = random.Random(SEED + vocabulary), [], []
        for _ in range(400):
            pattern, make = random_pattern(rng)
            texts = [make() for _ in range(4)] + [mutated(rng, make()) for _ in range(6)]
            cases.append({"regex": pattern, "texts": texts})
        for case, answers in zip(cases, allowed(vocabulary, cases), strict=True):
            for text, answer in zip(case["texts"], answers, strict=True):
                verdicts = {bool(re.fullmatch(case["regex"], text, f)) for f in (0, re.ASCII)}
                assert answer in verdicts, (case["regex"], text, answer)
                matches += [text] * answer
        assert_enough(vocabulary, matches, 1600)


@check
def a_compact_value_is_allowed_just_if_it_is_valid():
    for vocabulary in VOCABULARIES:
        schemas = Schemas(random.Random(SEED + vocabulary), Validator)
        cases, verdicts, valid = [], [], []
        for _ in range(400):
            schema, make = schemas.whole()
            cases.append({"schema": json.dumps(schema), "texts": []})
            for _ in range(10):
                schemas.has_strayed = False
                text = compact(make())
                is_valid = Validator(schema).is_valid(json.loads(text))
                cases[-1]["texts"].append(text)
                verdicts.append({is_valid, is_valid and not schemas.has_strayed})
        expected = iter(verdicts)
        for case, answers in zip(cases, allowed(vocabulary, cases), strict=True):
            for text, answer in zip(case["texts"], answers, strict=True):
                assert answer in next(expected), (case["schema"], text, answer)
                valid += [text] * answer
        assert_enough(vocabulary, valid, 1000)


main()
