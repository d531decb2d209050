"""Random patterns and schemas, with texts and values that pass them or nearly do."""

import json
import math
import re
from decimal import Decimal

LETTERS = 'abcxyzAZ019 _-.,:"\\/\n\t\x01\x7féßж中文😀'
NAMES = ["a", "ab", "b", "", "naïve", "名前", 'q"', "x y", "😀"]
BOUNDS = [-1000, -12.5, -1, -0.001, 0, 0.1, 1, 2.5, 9, 10, 99, 100, 1234, 2**53 + 1, 1e19]
CLASSES = {r"\d": "059", r"\w": "aZ0_", r"\s": " \t\n", r"\D": "aé-", r"\W": "-😀", r"\S": "aж"}
CLASSES |= {".": "a\t中😀", "[a-c]": "abc", "[а-я]": "ажя", r"[^a-z\d]": "Aé😀", "[~-中]": "~é中"}
CLASSES |= {r"\u00e9": "é", r"[\]\-x]": "]-x", r'[^"\\]': "a\nß"}
COUNTS = {"?": (0, 1), "*": (0, 3), "+": (1, 3), "{2}": (2, 2), "{0,3}": (0, 3), "{2,4}": (2, 4)}
COUNTS |= {"{1,}": (1, 4), "+?": (1, 2), "{,2}": (0, 2)}


def random_text(rng, length):
    return "".join(rng.choices(LETTERS, k=length))


def random_pattern(rng, depth=3):
    """A pattern, and a function that makes a text which matches it."""
    kind = rng.choice(["text", "class"] + ["then", "then", "either", "repeat"] * (depth > 0))
    if kind == "text":
        text = random_text(rng, rng.randint(1, 3))
        return re.escape(text), lambda: text
    if kind == "class":
        name = rng.choice(list(CLASSES))
        return name, lambda: rng.choice(CLASSES[name])
    left, make_left = random_pattern(rng, depth - 1)
    if kind == "repeat":
        mark, counts = rng.choice(list(COUNTS.items()))
        return f"({left}){mark}", lambda: "".join(make_left() for _ in range(rng.randint(*counts)))
    right, make_right = random_pattern(rng, depth - 1)
    if kind == "then":
        return left + right, lambda: make_left() + make_right()
    return f"(?:{left}|{right})", lambda: rng.choice([make_left, make_right])()


def mutated(rng, text):
    at = rng.randint(0, len(text))
    return text[:at] + random_text(rng, rng.randint(0, 1)) + text[at + rng.randint(0, 1) :]


def compact(value):
    """JSON with no spaces, and numbers with no exponent."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{compact(k)}:{compact(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(compact, value)) + "]"
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{Decimal(repr(value)):f}"
    return json.dumps(value, ensure_ascii=False)


class Schemas:
    """Each method gives a schema, and a function that makes a value of about its shape. Such a
    value may break a bound, but has its keys in the schema's order."""

    def __init__(self, rng, validator):
        self.rng, self.validator, self.definitions = rng, validator, {}
        self.has_strayed = False  # a value is not valid in the branch of anyOf that it was made for

    def whole(self):
        self.definitions = {}
        schema, make = self.any(3)
        return schema | {"$defs": self.definitions, "title": "ignored"}, make

    def any(self, depth):
        kinds = [self.plain, self.number, self.number, self.string, self.pattern, self.enum]
        nested = [self.array, self.object, self.object, self.any_of, self.reference, self.tree]
        return self.rng.choice(nested if depth == 3 else kinds + nested * (depth > 0))(depth - 1)

    def some(self, **keywords):
        return {key: value for key, value in keywords.items() if self.rng.random() < 0.6}

    def literal(self):
        text = random_text(self.rng, 2)
        return self.rng.choice([None, True, False, 7, -2.5, text, [1, text], {text: []}])

    def plain(self, depth):
        types = self.rng.sample(["null", "boolean", "integer"], self.rng.randint(1, 2))
        return self.rng.choice([{"type": types}] * 5 + [{}]), self.literal

    def number(self, depth):
        rng = self.rng
        low, high = sorted(rng.sample(BOUNDS, 2))
        least = rng.choice(["minimum", "exclusiveMinimum"])
        most = rng.choice(["maximum", "exclusiveMaximum"])

        def make():
            near = rng.choice([low, high])
            beside = math.nextafter(near, rng.choice([-math.inf, math.inf]))
            steps = [int(near) + step for step in (-1, 0, 1)]
            value = rng.choice([near, beside, rng.uniform(low, high), (low + high) // 2, *steps])
            return value if schema["type"] == "integer" else float(value)

        schema = {"type": rng.choice(["integer", "number"])} | self.some(**{least: low, most: high})
        return schema, make

    def string(self, depth):
        schema = {"type": "string", "maxLength": self.rng.randint(2, 6)} | self.some(minLength=2)
        return schema, lambda: random_text(self.rng, self.rng.randint(0, 7))

    def pattern(self, depth):
        pattern, make = random_pattern(self.rng, 2)
        if self.rng.random() < 0.8:
            return {"type": "string", "pattern": f"^{pattern}$"}, make
        return {"type": "string", "pattern": pattern}, lambda: f"é{make()}x"

    def enum(self, depth):
        values = [self.literal() for _ in range(3)]
        schema = self.rng.choice([{"enum": values}, {"const": values[0]}])
        return schema, lambda: self.rng.choice([*values, self.literal()])

    def array(self, depth):
        items, make_item = self.any(depth)
        prefix = [self.any(0) for _ in range(self.rng.choice([0, 0, 1, 2]))]
        schema = {"type": "array", "items": items} | self.some(minItems=1, maxItems=3)
        if prefix:
            schema["prefixItems"] = [item for item, _ in prefix]
        makers = [make for _, make in prefix] + [make_item] * 4
        return schema, lambda: [make() for make in makers[: self.rng.randint(0, 4)]]

    def object(self, depth):
        rng = self.rng
        names = rng.sample(NAMES, len(NAMES))
        members = {name: self.any(depth) for name in names[: rng.randint(0, 3)]}
        schema = {"type": "object", "properties": {k: v for k, (v, _) in members.items()}}
        schema["required"] = [name for name in members if rng.random() < 0.5]
        if rng.random() < 0.5:
            members[names[-1]] = rng.choice([self.any(0), (False, self.literal)])
            schema["additionalProperties"] = members[names[-1]][0]
        return schema, lambda: {k: make() for k, (_, make) in members.items() if rng.random() < 0.8}

    def any_of(self, depth):
        branches = [self.any(depth) for _ in range(2)]

        def make():
            schema, make_branch = self.rng.choice(branches)
            value = make_branch()
            whole = schema | {"$defs": self.definitions}
            self.has_strayed |= not self.validator(whole).is_valid(value)
            return value

        return {"anyOf": [schema for schema, _ in branches]}, make

    def reference(self, depth):
        schema, make = self.any(depth)
        name = f"d{len(self.definitions)}"
        self.definitions[name] = schema
        return {"$ref": f"#/$defs/{name}"}, make

    def tree(self, depth):
        leaf, make_leaf = self.any(0)
        name = f"d{len(self.definitions)}"
        reference = {"$ref": f"#/$defs/{name}"}
        kids = {"type": "array", "items": reference, "maxItems": 2}
        properties = {"leaf": leaf, "kids": kids}
        self.definitions[name] = {"type": "object", "properties": properties, "required": ["kids"]}

        def make(levels=2):
            count = self.rng.randint(0, levels)
            return {"leaf": make_leaf(), "kids": [make(levels - 1) for _ in range(count)]}

        return reference, make
