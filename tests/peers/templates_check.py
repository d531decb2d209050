#!/usr/bin/env -S ${PEER_PYTHON}
"""Chat templates: our interpreter beside the Jinja environment that transformers sets up."""

import collections
import copy
import functools
import json
import os
import random
import re
import struct
import subprocess
import time
import warnings
from pathlib import Path

from jinja2 import TemplateError
from peer import assert_same, check, hub_folder, llama_cpp_models, main, run
from transformers import PreTrainedTokenizerFast
from transformers.utils.chat_template_utils import _compile_jinja_template

OUR_FAMILIES = (
    "Qwen2",
    "qwen2",
    "Qwen3-0",
    "meta-llama",
    "Mistral",
    "mistral",
    "SmolLM",
    "gemma-2",
)
SAME, BOTH_FAIL = "the same text", "an error in both"
TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}

WEATHER = {
    "name": "weather",
    "description": 'The city\'s "weather" <now> & later.\nIn °C.',
    "parameters": {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "Zürich, say"},
            "unit": {"type": "string", "enum": ["C", "F"], "default": "C", "description": "Unit"},
            "days": {"type": "array", "items": {"type": "integer"}, "description": "Days ahead"},
            "Near": {"type": "object", "properties": {"km": {"type": "number", "minimum": 0.5}}},
        },
        "required": ["city"],
    },
}
CLOCK = {"name": "clock", "description": "", "parameters": {"type": "object", "properties": {}}}
TOOLS = [{"type": "function", "function": function} for function in (WEATHER, CLOCK)]
ARGUMENTS = {"city": "Zürich 😀", "days": [1, -2], "Near": {"km": 1e-5}, "wet": True, "why": None}


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(number, name, arguments):
    function = {"name": name, "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


def result(number, name, content):
    return say("tool", content, name=name, tool_call_id=f"call0000{number}")


SYSTEM, ASK = say("system", " Be brief.\n"), say("user", "\nWhat is 2 + 2, 'é'? \u3000")
REPLY, AGAIN = say("assistant", " It is 4. "), say("user", "And ΟΔΟΣ\tß?")
THOUGHT = say("assistant", "<think>\nAdd them.\n</think>\n\nFour.")
CALL = say("assistant", "", tool_calls=[call(1, "weather", ARGUMENTS)])
CALLS = say("assistant", "Both.", tool_calls=[call(1, "weather", ARGUMENTS), call(2, "clock", {})])
RESULTS = [result(1, "weather", '{"C": 21.5}'), result(2, "clock", "noon")]
CONVERSATIONS = {
    "plain": {"messages": [ASK]},
    "system": {"messages": [SYSTEM, ASK]},
    "multi-turn": {"messages": [ASK, REPLY, AGAIN, REPLY]},
    "system and multi-turn": {"messages": [SYSTEM, ASK, THOUGHT, AGAIN]},
    "reasoning": {"messages": [ASK, {**REPLY, "reasoning_content": "Add.", "thinking": "Add."}]},
    "thinking off": {"messages": [ASK, THOUGHT, AGAIN, THOUGHT], "enable_thinking": False},
    "parts": {"messages": [say("user", [{"type": "text", "text": "Hello"}])]},
    "tools": {"messages": [SYSTEM, ASK], "tools": TOOLS},
    "a call": {"messages": [ASK, CALL, RESULTS[0], REPLY, AGAIN], "tools": TOOLS},
    "two calls": {"messages": [SYSTEM, ASK, CALLS, *RESULTS], "tools": TOOLS},
}


def template_in_gguf(path):
    key = b"tokenizer.chat_template" + struct.pack("<I", 8)
    _, found, rest = path.read_bytes().partition(key)
    return found and rest[8 : 8 + struct.unpack_from("<Q", rest)[0]].decode()


@functools.cache
def published_templates():
    models = llama_cpp_models()
    smol = hub_folder("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer_config.json")
    found = {path.stem: path.read_text() for path in (models / "templates").glob("*.jinja")}
    found |= {path.stem: template_in_gguf(path) for path in models.glob("*.gguf")}
    found["SmolLM2"] = json.loads((smol / "tokenizer_config.json").read_text())["chat_template"]
    return {name: found[name] for name in sorted(found) if found[name]}


def is_of_our_families(name):
    return any(word in name for word in OUR_FAMILIES)


def share_the_date():
    os.environ |= {"SOURCE_DATE_EPOCH": str(int(time.time())), "TZ": "UTC"}
    time.tzset()


def compare(cases):
    """For each (template, variables): SAME, BOTH_FAIL, or our refusal."""
    share_the_date()
    lines = "".join(json.dumps({"template": t, "variables": v}) + "\n" for t, v in cases)
    answers = run(Path(os.environ["BUILD"]) / "tests/render", stdin=lines.encode()).split(b"\n")
    outcomes, wrong = [], []
    for (template, variables), line in zip(cases, answers[:-1], strict=True):
        ours = json.loads(line)
        try:
            theirs = _compile_jinja_template(template).render(**copy.deepcopy(variables))
        except Exception as error:
            theirs = error
        if "error" in ours and isinstance(theirs, Exception):
            outcomes.append(BOTH_FAIL)
        elif ours.get("text") == theirs:
            outcomes.append(SAME)
        elif ours.get("is_refusal"):
            outcomes.append(ours["error"])
        else:
            wrong.append(f"{template[:200]!r}: {str(ours)[-300:]}, not {repr(theirs)[-300:]}")
    assert not wrong, f"{len(wrong)} differ:\n" + "\n".join(wrong[:10])
    return outcomes


@check
def published_templates_render_as_in_transformers():
    refused, unused, totals = {}, [], collections.Counter()
    for name, template in published_templates().items():
        cases = [
            (template, {"tools": None, **TOKENS, **variables, "add_generation_prompt": prompt})
            for variables in CONVERSATIONS.values()
            for prompt in (False, True)
        ]
        outcomes = compare(cases)
        totals.update(outcomes)
        if reasons := set(outcomes) - {SAME, BOTH_FAIL}:
            refused[name] = reasons
        assert not (is_of_our_families(name) and reasons), (name, reasons)
        if SAME not in outcomes:
            unused.append(name)
    ours = sum(map(is_of_our_families, published_templates()))
    print(f"# {len(published_templates())} templates, {ours} of our families: {dict(totals)}")
    print(f"# refused: {refused}; render none of the conversations: {unused}")
    assert not any(map(is_of_our_families, unused))
    assert len(refused.keys() | unused) <= len(published_templates()) / 10


def tokenizer_for(template):
    """Of bytes, and a special token for each of the template's markers."""
    Path("bytes.json").write_bytes(run("tok", "--train", 259, stdin=b"text"))
    markers = re.findall(r"<\|\w+\|>|<\w+_of_turn>|\[/?[A-Z_]{4,}\]", template)
    tokenizer = PreTrainedTokenizerFast(tokenizer_file="bytes.json", **TOKENS)
    tokenizer.add_tokens(sorted(set(markers)), special_tokens=True)
    tokenizer.chat_template = template
    return tokenizer


@check
def tok_gives_the_ids_of_apply_chat_template_for_our_families():
    share_the_date()
    count = 0
    for name in filter(is_of_our_families, published_templates()):
        tokenizer = tokenizer_for(published_templates()[name])
        tokenizer.save_pretrained(name)
        for label in ["system", "multi-turn", "thinking off", "a call", "two calls"]:
            record = copy.deepcopy(CONVERSATIONS[label])
            if record["messages"][-1]["role"] != "assistant":
                record["messages"].append(REPLY)
            variables = {key: record.pop(key) for key in record.keys() - {"messages", "tools"}}
            try:
                theirs = tokenizer.apply_chat_template(
                    record["messages"], record.get("tools"), **variables
                )
            except TemplateError:
                continue
            options = [f"--template-var={key}={json.dumps(x)}" for key, x in variables.items()]
            command = ["tok", "--chat", "--ids", "-v", name, *options]
            result = subprocess.run(
                command, input=json.dumps(record), capture_output=True, text=True
            )
            if "tools" in record and "tool_calls" not in tokenizer.chat_template:
                assert result.returncode == 1 and "tool_calls" in result.stderr, name
                continue
            assert result.returncode == 0, f"{name}, {label}: {result.stderr}"
            assert_same(list(map(int, result.stdout.split())), theirs["input_ids"], (name, label))
            count += 1
    print(f"# {count} conversations")
    assert count > 40


# ruff: noqa: SIM905
# fmt: off
ATOMS = [
    "0", "1", "-2", "3", "2.5", "1e16", "true", "false", "none", "missing", "''", "'a'", "' '",
    "'12'", "' -1.5 '", "'a,B,,c'", "text", "lines", "numbers", "words", "table", "rows", "[]",
    "(1, 'a')", "{}", "{2: none, 'k': [1.0]}", "range(3)", "'k'", "'items'", "table.items()",
]
FORMS = [
    *(f"(@ {op} @)" for op in [*"+ - * / // % ** ~ == != < <= > >= and or in".split(), "not in"]),
    *(f"(@ | {name})" for name in """abs capitalize default(@) default(@,true) dictsort first float
        indent indent(@,true) indent(blank=true) int items|list join join(@) last length list lower
        map('upper')|list map(attribute=@)|list max min reject|list rejectattr('k')|list
        replace(@,@) reverse|list safe select('eq',@)|list selectattr('k','ne',@)|list sort
        sort(reverse=true) sort(attribute='k') string sum title tojson tojson(indent=@)
        tojson(true,sort_keys=true) trim trim(@) unique|list upper select|first reverse""".split()),
    *(f"(@ is {name})" for name in """boolean callable defined float integer iterable mapping none
        number sequence string true false sameas(@) in(@) lt(@)""".split()),
    *(f"(@).{name}" for name in """capitalize() count(@) endswith(@) find(@) format(@) get(@)
        get(@,@) join(@) keys()|list lower() lstrip(@) replace(@,@,1) rstrip() split() split(@)
        split(none,1) splitlines() startswith(@) strip(@) title() upper() values()|list k
        0""".split()),
    "(not @)", "(-@)", "(@ if @ else @)", "(@ if @)", "(@)[@]", "(@)[@:]", "(@)[:@]", "(@)[::-1]",
    "(@)[@:@:@]", "[@, @]", "{@: @}", "(@ < @ <= @)",
]
DATA = {
    "text": " it's \"ǆß\" ΟΔΟΣ İ a-b 😀\x00\x7f\xa0\u200b\\ ", "lines": "a\r\n\n b\x85c\n",
    "numbers": [3, 1, 2.5, 1], "words": ["b", "A", "a", "<&>"],
    "table": {"k": 1, "B": "x", "a": [None], "items": 0.1}, "rows": [{"k": "b"}, {"k": "A"}, {}],
}
PIECES = [
    " ", "\n", "\r\n", "\t", "a", "\xa0", "{{ v }}", "{{- v -}}", "{{+ v }}", "{# c #}",
    "{#- c -#}", "{#+ c +#}", "{% set v = 1 %}", "{%- set v = 2 -%}", "{%+ set v = 3 +%}",
    "{% if v %}@{% elif i %}@{% else %}@{% endif %}", "{% for i in [1, 2] %}@{% endfor %}",
    "{% for i in range(4) if i != n.i %}{% set n.i = i + 1 %}@{{ i }}{% else %}@{% endfor %}",
    "{% for i in 'ab' %}@{% continue %}@{% else %}@{% endfor %}",
    "{{ loop.last if loop is defined }}",
    "{% for i in 'ab' %}@{% break %}{% endfor %}", "{% set v | upper %}@{% endset %}",
    "{% macro m(i=v) %}@{% endmacro %}@{{ m() }}", "{% filter trim %}@{% endfilter %}",
    "{% generation %}@{% endgeneration %}",
    "{{ (loop.revindex, loop.previtem) if loop is defined }}",
]
# fmt: on


def grow(generator, form, part):
    first, *others = form.split("@")
    return first + "".join(part(generator) + other for other in others)


def expression(generator, depth=2):
    if depth == 0 or generator.random() < 0.4:
        # Jinja hides some errors in expressions that it can work out while compiling.
        return f"({generator.choice(ATOMS)} if text)"
    return grow(generator, generator.choice(FORMS), lambda g: expression(g, depth - 1))


def statements(generator, depth=2):
    pieces = generator.choices([p for p in PIECES if depth > 0 or "@" not in p], k=3)
    return "".join(grow(generator, p, lambda g: statements(g, depth - 1)) for p in pieces)


@check
def random_expressions_have_jinjas_values_or_are_refused():
    warnings.simplefilter("ignore", SyntaxWarning)
    generator = random.Random(1)
    sources = sorted({expression(generator) for _ in range(10000)})
    outcomes = compare([("{{ " + source + " }}", DATA) for source in sources])
    assert outcomes.count(SAME) + outcomes.count(BOTH_FAIL) > 0.9 * len(sources)


@check
def random_statements_have_jinjas_whitespace_and_scopes():
    generator = random.Random(1)
    sources = ["{% set n = namespace(i=9) %}" + statements(generator) for _ in range(1500)]
    assert set(compare([(source, {}) for source in sources])) <= {SAME, BOTH_FAIL}


main()
