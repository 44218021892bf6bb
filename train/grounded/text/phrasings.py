"""Model-labelled training questions, drawn from the grammar in `grammar/*.toml`.

A rule lists alternatives, separated by `|` or by line; `3* ` before one triples its weight.
`(a|b)` picks one, `[a|b]` picks one or nothing, and `{name}` expands another rule.
`<` and `>` around words stand for round brackets in the question.
`{x.*}` and `{p.*}` expand the rules of the drawn subject and place, so one sentence frame serves
every label and its wording can't give the label away.
"""

import random
import re
import string
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from medvqa.answers.query import FORMS_ABOUT_A_FINDING, Finding, Form, Place, Query

GRAMMAR = Path(__file__).with_name("grammar")
TOKEN = re.compile(r"\{[\w.]+\}|[()\[\]|]|[^{}()\[\]|]+")
NOT_LETTERS = re.compile(r"[\W\d_]+")
SMALL_WORDS = {"the", "a", "an", "any", "there"}  # dropping one never changes the label
MAX_WORDS = 40


@dataclass(frozen=True, eq=False)
class Choice:
    options: list[list["str | Choice"]]
    weights: list[int]


class NoSuchWording(Exception):
    """The frame needs a wording that its subject or place lacks, such as a plural of "glaucoma"."""


def sample_question(rng: random.Random) -> tuple[str, Query]:
    """Draw one lower-case question and its meaning."""
    kinds = _mix()["kind"]
    kind = rng.choices(kinds, [kind["share"] for kind in kinds])[0]
    subject, place = draw_names(kind, rng)
    text = say(kind["rule"], subject, place, rng)
    if not kind.get("verbatim"):
        text = as_typed(text, rng)
    form = Form[kind["form"]]
    return text, Query(form, Finding[subject], Place[place]) if form in FORMS_ABOUT_A_FINDING else Query(form)


def as_typed(text: str, rng: random.Random) -> str:
    """Now and then, add chat, history or slips that leave the meaning alone."""
    return _roughen(_wrap(text, rng), rng)


def lexicon() -> set[str]:
    """Every run of letters that the grammar can produce, without its typos and made-up words."""
    words: set[str] = set()

    @cache
    def walk(node: str | Choice, begun: frozenset[str]) -> frozenset[str]:
        # A word can span nodes, as in "h[a]emorrhage[s]", so the unfinished ones are carried along.
        if isinstance(node, Choice):
            endings: set[str] = set()
            for option in node.options:
                current = begun
                for part in option:
                    current = walk(part, current)
                endings |= current
            return frozenset(endings)
        if node.startswith("{"):
            return walk(_rules().get(node[1:-1], " "), begun)
        first, *rest = NOT_LETTERS.split(node)
        joined = frozenset(start + first for start in begun)
        if not rest:
            return joined
        words.update(joined, rest[:-1])
        return frozenset(rest[-1:])

    for rule in _rules().values():
        words.update(walk(rule, frozenset([""])))
    return words - {""}


@cache
def _mix() -> dict[str, Any]:
    return tomllib.loads((GRAMMAR / "mix.toml").read_text(encoding="utf-8"))


@cache
def _rules() -> dict[str, Choice]:
    rules = {}
    for path in sorted(GRAMMAR.glob("*.toml")):
        if path.name == "mix.toml":
            continue
        for name, source in _flatten(tomllib.loads(path.read_text(encoding="utf-8"))):
            if name in rules:
                raise ValueError(f"rule {name!r} is defined again in {path.name}")
            rules[name] = _parse(iter(TOKEN.findall("|".join(source.strip().splitlines()))))
    return rules


def _flatten(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _parse(tokens: Iterator[str], closer: str | None = None) -> Choice:
    options: list[list[str | Choice]] = [[]]
    weights = [1]
    for token in tokens:
        if token == closer:
            break
        if token in ")]":
            raise ValueError(f"unmatched {token!r} after {options[-1]}")
        if token == "|":
            options.append([])
            weights.append(1)
        elif token in "([":
            options[-1].append(_parse(tokens, ")" if token == "(" else "]"))
        elif weight := re.match(r" ?(\d+)\* ?", token):
            weights[-1] = int(weight[1])
            options[-1].append(token[weight.end() :])
        else:
            options[-1].append(token)
    else:
        if closer:
            raise ValueError(f"missing {closer!r} after {options[0]}")
    return Choice([*options, []], [*weights, sum(weights)]) if closer == "]" else Choice(options, weights)


def draw_names(kind: dict[str, Any], rng: random.Random) -> tuple[str, str]:
    def draw(name: str) -> str:
        weights = _mix()["sets"].get(name, {name: 1})
        return str(rng.choices(list(weights), list(weights.values()))[0])

    return draw(kind.get("subject", "HARD_EXUDATES")), draw(kind.get("place", "UNSTATED"))


def say(rule: str, subject: str, place: str, rng: random.Random) -> str:
    """Expand a rule, trying other frames until one suits the subject and the place."""
    for _ in range(500):
        try:
            text = " ".join(_expand(_rules()[rule], {"x": subject, "p": place}, rng).split())
        except NoSuchWording:
            continue
        text = re.sub(r" ([,.?!:;])", r"\1", text)
        text = re.sub(r",+(?=[,.?!:;])", "", text).strip(" ,:;-")  # left behind by an unstated place
        text = re.sub(r"<([a-z ]+)>", r"(\1)", text)
        return re.sub(r"\ba (?=[aeio])", "an ", text)
    raise ValueError(f"no frame of {rule!r} suits {subject} and {place}")


def _expand(node: str | Choice, bound: dict[str, str], rng: random.Random) -> str:
    if isinstance(node, Choice):
        return "".join(_expand(part, bound, rng) for part in rng.choices(node.options, node.weights)[0])
    if not node.startswith("{"):
        return node
    name = node[1:-1]
    match name.split("."):
        case ["x" | "p" as variable, wording]:
            rule = _rules().get(f"{bound[variable]}.{wording}") or _rules().get(name)
            if rule is None:
                raise NoSuchWording(name)
            return _expand(rule, bound, rng)
        case ["number"]:
            return str(rng.randint(18, 89))
        case ["made_up"]:
            return _made_up_word(rng)
        case ["mash"]:
            keys = rng.choice(["asdfghjkl", "qwertyuiop", "zxcvbnm", string.ascii_lowercase, "0123456789", "?!.#@*/"])
            return "".join(rng.choices(keys, k=rng.randint(4, 11)))
        case ["question"]:
            kinds = [kind for kind in _mix()["kind"] if kind["form"] not in ("SEVERAL", "UNRELATED")]
            kind = rng.choices(kinds, [kind["share"] ** 0.5 for kind in kinds])[0]
            return say(kind["rule"], *draw_names(kind, rng), rng).rstrip("?")
    return _expand(_rules()[name], bound, rng)


def _made_up_word(rng: random.Random) -> str:
    onsets = [*"bcdfgjklmnprstvwz", "bl", "cr", "fl", "gr", "pl", "qu", "sn", "sp", "th", "tr", "ph"]
    stem = "".join(rng.choice(onsets) + rng.choice("aeiou") for _ in range(rng.randint(2, 3)))
    return stem + rng.choice(["", "n", "x", "rk", "mp", "ble", "tis", "sis", "ma", "te", "let", "ng", "pathy"])


def _wrap(text: str, rng: random.Random) -> str:
    """Add chat and history. It is drawn without sight of the label, so it can't correlate with one."""
    wrapped = say("wrapper", "", "", rng).replace("@", text.rstrip("?"))
    return wrapped if len(wrapped.split()) <= MAX_WORDS else text


def _roughen(text: str, rng: random.Random) -> str:
    words = text.split()
    if rng.random() < 0.08:
        words = [word for word in words if word not in SMALL_WORDS or rng.random() < 0.4] or words
    index = rng.randrange(len(words))
    word = words[index]
    if rng.random() < 0.06 and len(word) > 4:  # in a shorter word, a typo is another word
        at = rng.randrange(1, len(word) - 1)
        words[index] = word[:at] + rng.choice([word[at + 1], word[at + 1] + word[at], word[at] + word[at : at + 2]])
        words[index] += word[at + 2 :]
    text = " ".join(words)
    if rng.random() < 0.08:
        text = text.replace(*rng.choice([(", ", ","), (",", ""), (". ", "."), ("'", ""), ("-", " "), (" ", "  ")]))
    return text
