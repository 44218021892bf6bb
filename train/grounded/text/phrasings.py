"""Model-labelled training questions, drawn from the grammar in `grammar/*.toml`, with their tags as in `markup.py`.

A rule lists alternatives, separated by `|` or by line; `3* ` before one triples its weight.
`(a|b)` picks one, `[a|b]` picks one or nothing, and `{name}` expands another rule.
`<` and `>` around words stand for round brackets in the question.
`{x.*}` and `{p.*}` expand the rules of the drawn subject and place, so one sentence frame serves
every finding and place, and its wording can't give them away.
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

from medvqa.answers.query import Form
from train.grounded.text.markup import TAG_NAME, Marked

GRAMMAR = Path(__file__).with_name("grammar")
TOKEN = re.compile(r"\{[\w.]+\}|[()\[\]|]|[^{}()\[\]|]+")
NOT_LETTERS = re.compile(r"[\W\d_]+")
SMALL_WORDS = {"the", "an", "any"}  # dropping one never changes the meaning
MAX_WORDS = 40
SHORTENED_SHARE = 0.08
MISTYPED_SHARE = 0.12
MISPUNCTUATED_SHARE = 0.08
NEVER_ONE_OF_TWO = (Form.SEVERAL, Form.UNRELATED, Form.NOT_ENGLISH, Form.UNSTATED)
LONG_WORD = re.compile(r"(?<![«\w])[a-z]{5,}\b")  # in a shorter word, a typo is another word


@dataclass(frozen=True, eq=False)
class Choice:
    options: list[list["str | Choice"]]
    weights: list[int]


class NoSuchWording(Exception):
    """The frame needs a wording that its subject or place lacks, such as a plural of "glaucoma"."""


def sample_question(rng: random.Random) -> Marked:
    """Draw one lower-case question."""
    kinds = _mix()["kind"]
    kind = rng.choices(kinds, [kind["share"] for kind in kinds])[0]
    text = say(kind["rule"], *draw_names(kind, rng), rng)
    return Marked(text if kind.get("verbatim") else as_typed(text, rng), Form(kind["form"]))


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
        first, *rest = NOT_LETTERS.split(TAG_NAME.sub(" ", node))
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
    """The tables of a subject and a place, drawn from the sets that `kind` names."""

    def draw(name: str) -> str:
        weights = _mix()["sets"].get(name)
        return draw(rng.choices(list(weights), list(weights.values()))[0]) if weights else name

    return draw(kind.get("subject", "HARD_EXUDATES")), draw(kind.get("place", "UNSTATED"))


def say(rule: str, subject: str, place: str, rng: random.Random) -> str:
    """Expand a rule, trying other frames until one suits the subject and the place."""
    for _ in range(500):
        try:
            text = " ".join(_expand(_rules()[rule], {"x": subject, "p": place}, rng).split())
        except NoSuchWording:
            continue
        text = re.sub(r"(?<!«comma) ([,?!:;]|\.(?!\d))", r"\1", re.sub(r" +»", "» ", text)).replace("  ", " ")
        text = re.sub(r" («\w+ ,»)", r"\1", text)
        text = re.sub(r",+(?=[,.?!:;])", "", text).strip(" ,:;-")  # left behind by an unstated place
        text = re.sub(r"<([a-z «»_]+)>", r"(\1)", text)
        return re.sub(r"\ba (?=(«\w+ )*[aeio])", "an ", text)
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
            return str(rng.randint(11, 89))
        case ["made_up"]:
            return _made_up_word(rng)
        case ["mash"]:
            keys = rng.choice(["asdfghjkl", "qwertyuiop", "zxcvbnm", string.ascii_lowercase, "0123456789", "?!.#@*/"])
            return "".join(rng.choices(keys, k=rng.randint(4, 11)))
        case ["question"]:
            kinds = [kind for kind in _mix()["kind"] if kind["form"] not in NEVER_ONE_OF_TWO]
            kind = rng.choices(kinds, [kind["share"] ** 0.8 for kind in kinds])[0]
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
    if rng.random() < SHORTENED_SHARE:
        text = " ".join(word for word in text.split() if word not in SMALL_WORDS or rng.random() < 0.4) or text
    if rng.random() < MISTYPED_SHARE and (words := list(LONG_WORD.finditer(text))):
        word = rng.choice(words)
        at = rng.randrange(word.start() + 1, word.end() - 1)
        first, second = text[at], text[at + 1]
        typo = rng.choice([second, second + first, first + first + second, rng.choice("aeiourst") + second])
        text = text[:at] + typo + text[at + 2 :]  # the speller misses some of these, as it will in use
    if rng.random() < MISPUNCTUATED_SHARE:
        text = text.replace(*rng.choice([(", ", ","), (", ", " "), (". ", "."), ("'", ""), (" the ", "  the ")]))
    return text
