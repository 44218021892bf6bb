"""Our ELECTRA against transformers', and the first release's question network in today's classes."""

import pytest
import torch
from tokenizers import BertWordPieceTokenizer
from torch import nn
from transformers import ElectraConfig, ElectraModel

from medvqa.answers.query import FORMS_ABOUT_A_FINDING, Finding, Form, Place, Query
from medvqa.inference.checkpoint import Checkpoint
from medvqa.inference.text import reader as questions
from medvqa.inference.text.migration import from_transformers, with_word_tags
from medvqa.inference.text.reader import QuestionReader
from medvqa.inference.text.words import WordEncoder
from medvqa.networks.language import Electra, QuestionNetwork

SIZES = {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 2, "intermediate_size": 48}
LETTERS = "abcdefghijklmnopqrstuvwxyz0123456789"
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "?", "<", *LETTERS, *(f"##{letter}" for letter in LETTERS)]
VOCABULARY = {"pieces": PIECES, "terms": ["hard", "exudates"], "other_words": []}


def published(embedding_size=32):
    torch.manual_seed(0)
    config = ElectraConfig(vocab_size=len(PIECES), embedding_size=embedding_size, initializer_range=0.3, **SIZES)
    return ElectraModel(config).eval()


@pytest.mark.parametrize("embedding_size", [32, 16])
def test_our_electra_equals_transformers(embedding_size):
    theirs, ours = published(embedding_size), Electra(len(PIECES), embedding_size, **SIZES).eval()
    ours.load_state_dict(from_transformers(theirs.state_dict(), layers=2))
    tokens = torch.randint(1, len(PIECES), (2, 9))
    states = ours(tokens, torch.arange(9)[None], torch.ones(2, 9, 9, dtype=torch.bool))
    torch.testing.assert_close(states, theirs(tokens).last_hidden_state, atol=1e-4, rtol=1e-4)


def test_questions_in_one_row_dont_see_each_other():
    torch.manual_seed(0)
    network = QuestionNetwork({"vocab_size": len(PIECES), "embedding_size": 32, **SIZES}, {"form": 3}, tags=4).eval()
    tokens = torch.randint(1, len(PIECES), (1, 9))
    packed = network(tokens, torch.tensor([[0, 1, 2, 0, 1, 2, 3, 0, 0]]))
    alone = network(tokens[:, 3:7], torch.arange(4)[None])
    torch.testing.assert_close(packed.tags[:, 3:7], alone.tags, atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(packed.heads["form"][:, 3:7], alone.heads["form"], atol=1e-5, rtol=1e-4)


def test_words_keep_their_place_in_what_was_typed():
    encoded = WordEncoder(VOCABULARY).encode("Hardexudates <1½DD\u200b?")
    assert [word.text for word in encoded.words] == ["hard", "exudates", "<", "1", "1⁄2", "dd", "?"]
    assert [encoded.question[word.start : word.end] for word in encoded.words[1:3]] == ["Hardexudates", "<"]
    assert [PIECES[encoded.tokens[index]] for index in encoded.first_tokens[:4]] == ["h", "e", "<", "1"]


def test_a_first_release_network_reads_as_it_did(monkeypatch):
    monkeypatch.setattr(questions, "answering_dtype", lambda _: torch.float32)
    labels = {"form": list(Form)[:17], "finding": list(Finding)[:6], "place": list(Place)[:19]}
    old = nn.ModuleDict({"electra": published()})
    old["heads"] = nn.ModuleDict({part: nn.Linear(32, len(names)) for part, names in labels.items()})
    for head in old["heads"].values():
        nn.init.normal_(head.weight, std=2)
        mean = old["electra"](torch.randint(1, len(PIECES), (64, 5))).last_hidden_state.mean((0, 1))
        head.bias.data = -(head.weight @ mean).detach()  # or every question would get the same label
    config = {"electra": {"embedding_size": 32, **SIZES}}
    new = with_word_tags(Checkpoint({"config": config}, {"text": old.state_dict()}, VOCABULARY))
    reader = QuestionReader.load(new.description["config"], new.weights["text"], VOCABULARY, 0.75, torch.device("cpu"))
    tokenizer = BertWordPieceTokenizer({piece: index for index, piece in enumerate(PIECES)})
    seen = set()
    for text in (f"{first}{second}?" for first in LETTERS for second in ("", " x", "1 <y", "q")):
        with torch.no_grad():
            features = old["electra"](torch.tensor([tokenizer.encode(text).ids])).last_hidden_state.mean(1)[0]
            best = {part: head(features).softmax(0).max(0) for part, head in old["heads"].items()}
        form, finding, place = (labels[part][best[part].indices] for part in labels)
        query, certainty = Query(form), best["form"].values
        if form in FORMS_ABOUT_A_FINDING:
            query = Query(form, finding, None if place is Place.UNSTATED else place)
            certainty = certainty * best["finding"].values * best["place"].values
        assert reader.meaning_of(text) == ((query,) if certainty >= 0.75 else ())
        seen.add((form in FORMS_ABOUT_A_FINDING, bool(certainty >= 0.75)))
    assert len(seen) == 4
