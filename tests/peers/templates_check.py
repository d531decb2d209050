#!/usr/bin/env -S ${PEER_PYTHON}
"""Chat templates: our interpreter beside the Jinja environment that transformers sets up."""

import copy
import functools
import json
import os
import random
import struct
import time
import warnings
from pathlib import Path

from peer import check, hub_folder, llama_cpp_models, main, run
from transformers.utils.chat_template_utils import _compile_jinja_template

OUR_FAMILIES = ("Qwen2", "qwen2", "Qwen3-0", "meta-llama", "Mistral", "mistral", "SmolLM", "gemma-2")
TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}

WEATHER = {
    "name": "weather",
    "description": "The city's \"weather\" <now> & later.\nIn °C.",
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


def compare(cases):
    """For each (template, variables): None if both agree or both fail, or else our refusal."""
    os.environ |= {"SOURCE_DATE_EPOCH": str(int(time.time())), "TZ": "UTC"}
    time.tzset()
    lines = "".join(json.dumps({"template": t, "variables": v}) + "\n" for t, v in cases)
    answers = run(Path(os.environ["BUILD"]) / "tests/render", stdin=lines.encode()).split(b"\n")
    refusals, wrong = [], []
    for (template, variables), line in zip(cases, answers[:-1], strict=True):
        ours = json.loads(line)
        try:
            theirs = _compile_jinja_template(template).render(**copy.deepcopy(variables))
        except Exception as error:
            theirs = error
        both_fail = "error" in ours and isinstance(theirs, Exception)
        refusals.append(ours["error"] if ours.get("is_refusal") and not both_fail else None)
        if not (both_fail or refusals[-1] or ours.get("text") == theirs):
            wrong.append(f"{template[:200]!r}: {str(ours)[-300:]}, not {repr(theirs)[-300:]}")
    assert not wrong, f"{len(wrong)} differ:\n" + "\n".join(wrong[:10])
    return refusals


@check
def published_templates_render_as_in_transformers():
    refused = {}
    for name, template in published_templates().items():
        cases = [
            (template, {"tools": None, **TOKENS, **variables, "add_generation_prompt": prompt})
            for variables in CONVERSATIONS.values()
            for prompt in (False, True)
        ]
        if reasons := set(compare(cases)) - {None}:
            refused[name] = reasons
    print(f"# {len(published_templates())} templates; refused: {refused}")
    assert not [name for name in refused if any(word in name for word in OUR_FAMILIES)]
    assert len(refused) <= len(published_templates()) / 10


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
    refusals = compare([("{{ " + source + " }}", DATA) for source in sources])
    assert refusals.count(None) > 0.9 * len(sources)


@check
def random_statements_have_jinjas_whitespace_and_scopes():
    generator = random.Random(1)
    sources = ["{% set n = namespace(i=9) %}" + statements(generator) for _ in range(1500)]
    assert not any(compare([(source, {}) for source in sources]))


main()
