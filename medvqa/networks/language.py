"""The network that reads a question: ELECTRA's first layers, with heads that label the question and tag its words.

The layers are written out here because importing transformers takes seconds, and its parameter names change
between versions.
"""

from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

MAX_TOKENS = 512
NORM_EPSILON = 1e-12
DROPOUT = 0.1


class ElectraLayer(nn.Module):
    def __init__(self, hidden_size: int, attention_heads: int, intermediate_size: int) -> None:
        super().__init__()
        self.attention_heads = attention_heads
        self.query_key_value = nn.Linear(hidden_size, 3 * hidden_size)
        self.attention_output = nn.Linear(hidden_size, hidden_size)
        self.attention_norm = nn.LayerNorm(hidden_size, NORM_EPSILON)
        self.intermediate = nn.Linear(hidden_size, intermediate_size)
        self.output = nn.Linear(intermediate_size, hidden_size)
        self.output_norm = nn.LayerNorm(hidden_size, NORM_EPSILON)
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, states: Tensor, visible: Tensor) -> Tensor:
        """(N, tokens, hidden size) to the same. `visible` is (N, tokens, tokens) bool: what each token attends to."""
        by_head = self.query_key_value(states).unflatten(2, (3, self.attention_heads, -1))
        query, key, value = by_head.permute(2, 0, 3, 1, 4).unbind()
        attended = F.scaled_dot_product_attention(query, key, value, visible[:, None]).transpose(1, 2).flatten(2)
        states = self.attention_norm(states + self.dropout(self.attention_output(attended)))
        return self.output_norm(states + self.dropout(self.output(F.gelu(self.intermediate(states)))))


class Electra(nn.Module):
    """ELECTRA's encoder, for one text at a time: its token-type embedding is folded into the positions'.

    The sizes have the names of transformers' `ElectraConfig`.
    """

    def __init__(
        self,
        vocab_size: int,
        embedding_size: int,
        hidden_size: int,
        num_attention_heads: int,
        num_hidden_layers: int,
        intermediate_size: int,
    ) -> None:
        super().__init__()
        self.pieces = nn.Embedding(vocab_size, embedding_size)
        self.positions = nn.Embedding(MAX_TOKENS, embedding_size)
        self.embedding_norm = nn.LayerNorm(embedding_size, NORM_EPSILON)
        self.projection = nn.Identity() if embedding_size == hidden_size else nn.Linear(embedding_size, hidden_size)
        self.layers = nn.ModuleList(
            ElectraLayer(hidden_size, num_attention_heads, intermediate_size) for _ in range(num_hidden_layers)
        )

    def forward(self, tokens: Tensor, positions: Tensor, visible: Tensor) -> Tensor:
        """(N, tokens) ids and positions, and (N, tokens, tokens) bool, to (N, tokens, hidden size)."""
        states = self.projection(self.embedding_norm(self.pieces(tokens) + self.positions(positions)))
        for layer in self.layers:
            states = layer(states, visible)
        return states


class Logits(NamedTuple):
    heads: dict[str, Tensor]  # each (N, tokens, labels): the same for every token of a question
    tags: Tensor  # (N, tokens, tags)
    starts: Tensor  # (N, tokens): that the text goes on to another question here


class QuestionNetwork(nn.Module):
    """`sizes` are `Electra`'s. `heads` gives the number of labels of each head that labels a whole question."""

    def __init__(self, sizes: dict[str, int], heads: dict[str, int], tags: int) -> None:
        super().__init__()
        self.electra = Electra(**sizes)
        self.heads = nn.ModuleDict({name: nn.Linear(sizes["hidden_size"], count) for name, count in heads.items()})
        self.tagger = nn.Linear(sizes["hidden_size"], tags)
        self.splitter = nn.Linear(sizes["hidden_size"], 1)

    def forward(self, tokens: Tensor, positions: Tensor) -> Logits:
        """Both are (N, tokens) integers. `positions` count from 0 in each question.

        So a row may hold several questions end to end, which don't see each other, and training pads very little.
        """
        question = (positions == 0).cumsum(1)
        visible = question[:, :, None] == question[:, None, :]
        states = self.electra(tokens, positions, visible)
        means = (visible.to(states.dtype) @ states) / visible.sum(2, keepdim=True)
        heads = {name: head(means) for name, head in self.heads.items()}
        return Logits(heads, self.tagger(states), self.splitter(states)[..., 0])
