#!/usr/bin/env -S ${PEER_PYTHON}
"""ckpt-eval and sample on GPT-2 124M, against lm-evaluation-harness and transformers.

The whole benchmarks, which take hours on a small machine, are left to `make bench-eval`.
"""

import contextlib
import functools
import io
import json
import math
import tempfile
from pathlib import Path

import datasets
import lm_eval.evaluator
import lm_eval.tasks
import numpy
import torch
from lm_eval.api.instance import Instance
from lm_eval.api.task import ConfigurableTask
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks._yaml_loader import load_yaml
from peer import assert_same, check, contents, data, hub_folder, main, run

SCRATCH = tempfile.TemporaryDirectory()
CONTEXT = 80  # short enough that some examples are truncated


@functools.cache
def folder():
    names = "config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"
    return hub_folder("openai-community/gpt2", *names)


@functools.cache
def checkpoint():
    path = Path(SCRATCH.name) / "gpt2.safetensors"
    run("ckpt-convert", folder(), path)
    return path


@functools.cache
def harness():
    return HFLM(str(folder()), device="cpu", dtype="float32", max_length=CONTEXT)


def likelihoods(pairs):
    requests = [Instance("loglikelihood", {}, pair, 0) for pair in pairs]
    return harness().loglikelihood(requests, disable_tqdm=True)


def evaluate(*options, stdin):
    output = run("ckpt-eval", checkpoint(), "--json", "--precision", "fp32", *options, stdin=stdin)
    return [json.loads(line) for line in output.splitlines()]


def task(name, records):
    lines = "".join(json.dumps(record) + "\n" for record in records)
    return evaluate("--task", name, "--context", CONTEXT, stdin=lines.encode())[0]


def lambada():
    return [json.loads(line) for line in contents(data("eval/lambada_test.jsonl.gz")).splitlines()]


def hellaswag():
    """This copy has six lines an example, already cleaned: the context, the label, the endings."""
    lines = contents(data("eval/hellaswag_val_full.txt.gz")).decode().split("\n")
    return [
        {"context": lines[at], "label": int(lines[at + 1]), "choices": lines[at + 2 : at + 6]}
        for at in range(0, len(lines) - 5, 6)
    ]


@check
def lambada_is_scored_as_the_harness_scores_it():
    records = lambada()[:8]
    parts = [record["text"].rpartition(" ") for record in records]
    logprobs, greedy = zip(*likelihoods([(a, b + c) for a, b, c in parts]), strict=True)
    ours = task("lambada", records)
    assert abs(ours["accuracy"] - numpy.mean(greedy)) < 1e-6
    assert abs(math.log(ours["perplexity"]) + numpy.mean(logprobs)) < 1e-3


@check
def choices_are_those_that_the_harness_makes():
    records = hellaswag()[:4] + hellaswag()[-1:]
    pairs = [(r["context"], " " + choice) for r in records for choice in r["choices"]]
    logprobs = numpy.array([logprob for logprob, _ in likelihoods(pairs)]).reshape(-1, 4)
    lengths = numpy.array([[len(choice) for choice in r["choices"]] for r in records])
    for name, scores in ("accuracy", logprobs), ("accuracy_norm", logprobs / lengths):
        labelled = [r | {"label": int(s.argmax())} for r, s in zip(records, scores, strict=True)]
        assert task("choice", labelled)[name] == 1


def layouts():
    """For each of the harness's task files, one question with each of its choices as the answer."""

    def each(key, answers, **fields):
        return [fields | {key: answer} for answer in answers]

    question = " What colour is a clear sky? "
    colours = ["red", "a pale shade of blue", "blue", "café au lait", "green"]
    numbered = {"text": colours[:3], "label": list("123")}
    lettered = {"text": colours, "label": list("ABCDE")}
    asked = {"question": question}
    science = {"distractor1": "red", "distractor2": "a pale blue", "distractor3": "green"}
    return {
        "arc/arc_easy": each("answerKey", "123", **asked, choices=numbered),
        "arc/arc_challenge": each("answerKey", "ABCDE", **asked, choices=lettered),
        "commonsense_qa/default": each(
            "answerKey", "ABCDE", **asked, question_concept="sky", choices=lettered
        ),
        "hellaswag/hellaswag": each(
            "label",
            "012",
            activity_label="Painting",
            ctx_a="[header] How to paint [title] Mix well.",
            ctx_b="the SKY is",
            endings=["red. [step] Dry it.", " blue  and wide.", "up."],
        ),
        "mmlu/default/mmlu_high_school_physics": each(
            "answer", range(4), **asked, subject="high_school_physics", choices=colours[:4]
        ),
        "openbookqa/openbookqa": each(
            "answerKey", "ABCDE", question_stem="A clear sky is", choices=lettered
        ),
        "piqa/piqa": each("label", (0, 1), goal="To boil water,", sol1="heat it.", sol2="sing"),
        "sciq/sciq": each(
            "correct_answer", ("blue", "qq"), **asked, **science, support=" Air scatters light. "
        ),
        "siqa/siqa": each(
            "label", "123", **asked, context="We look up.", answerA="a", answerB="blue", answerC="x"
        ),
        "super_glue/boolq/default": each(
            "label", (0, 1), passage="The sky is blue.", question="is the sky red"
        ),
        "winogrande/default": each(
            "answer",
            "12",
            sentence="The cup fell on the floor, and the _ broke in two. ",
            option1="floor",
            option2="cup",
        ),
    }


def harness_samples(name, records):
    """The harness's own task, on these records instead of its data set."""
    config = load_yaml(Path(lm_eval.tasks.__file__).parent / f"{name}.yaml")
    split = datasets.Dataset.from_list(records)
    config["custom_dataset"] = lambda **_: dict.fromkeys(
        ("train", "dev", "validation", "test"), split
    )
    config["metric_list"] = [
        {"metric": metric, "aggregation": "mean", "higher_is_better": True}
        for metric in ("acc", "acc_norm")
    ]
    config["num_fewshot"] = 0
    with contextlib.redirect_stderr(io.StringIO()):  # its progress bars
        tasks = {config["task"]: ConfigurableTask(config=config)}
        results = lm_eval.evaluator.evaluate(harness(), {"tasks": tasks}, bootstrap_iters=0)
    return results["samples"][config["task"]]


@check
def each_layout_is_scored_as_the_harness_scores_its_task():
    cases = [
        (name, record, sample)
        for name, records in layouts().items()
        for record, sample in zip(records, harness_samples(name, records), strict=True)
    ]
    lines = "".join(json.dumps(record) + "\n" for _, record, _ in cases)
    ours = evaluate("--task", "choice", "--per-example", "--context", CONTEXT, stdin=lines.encode())
    for row, (name, _, sample) in zip(ours, cases, strict=True):
        logprobs = [logprob for logprob, _ in sample["filtered_resps"]]
        assert abs(row["logprob"] - max(logprobs)) < 1e-3, (name, row, logprobs)
        theirs = numpy.argmax(logprobs), sample["acc"], sample["acc_norm"]
        assert (row["prediction"], row["correct"], row["correct_norm"]) == theirs, (name, row)


@check
def lines_are_scored_as_the_harness_scores_them():
    lines = ["The cat sat on the mat.", " naïve 😀  ", "x"]
    ours = evaluate("--lines", stdin="\n".join(lines).encode())
    for row, (logprob, _) in zip(ours, likelihoods([("", line) for line in lines]), strict=True):
        assert abs(row["logprob"] - logprob) < 1e-3


@check
def strided_windows_give_the_log_probabilities_of_transformers():
    text = contents(data("wikitext-2-raw/wiki.test.raw.gz"))
    ids = torch.tensor(harness().tok_encode(text[:2000].decode())[:150])
    theirs = []
    with torch.no_grad():
        for start in 0, 48, 96:
            window = ids[start : start + CONTEXT + 1]
            logits = harness().model(window[None, :-1]).logits[0]
            logprobs = logits.log_softmax(-1).gather(1, window[1:, None])[:, 0]
            theirs += logprobs[len(theirs) - start :].tolist()
    ours = evaluate("--per-token", "--context", CONTEXT, "--stride", 48, "--limit", 149, stdin=text)
    assert max(abs(row["logprob"] - x) for row, x in zip(ours, theirs, strict=True)) < 1e-3


@check
def the_repeat_penalty_is_that_of_transformers():
    prompt = "The best way to learn is to"
    ids = torch.tensor([harness().tok_encode(prompt)])
    theirs = harness().model.generate(ids, max_new_tokens=24, repetition_penalty=1.3)
    options = "-t", 0, "-n", 24, "--repeat-penalty", 1.3, "--precision", "fp32"
    ours = run("sample", checkpoint(), "-p", prompt, "--echo", "--ids", *options)
    assert_same([int(word) for word in ours.split()], theirs[0].tolist(), prompt)


@check
def beam_search_finds_the_texts_of_transformers():
    prompts = ["Q: Where is Paris?", "The best way to learn is to", "Thank you for reading."]
    for width, penalty in (5, 1.0), (3, 0.0):
        options = "--beam", width, "--length-penalty", penalty, "-n", 12, "--precision", "fp32"
        lines = "\n".join(prompts).encode()
        ours = run("sample", checkpoint(), "--lines", "--echo", "--ids", *options, stdin=lines)
        for prompt, line in zip(prompts, ours.splitlines(), strict=True):
            ids = torch.tensor([harness().tok_encode(prompt)])
            theirs = harness().model.generate(
                ids, max_new_tokens=12, num_beams=width, length_penalty=penalty
            )
            expected = [token for token in theirs[0].tolist() if token != harness().eot_token_id]
            assert_same([int(word) for word in line.split()], expected, prompt)


main()
