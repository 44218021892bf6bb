"""VT-Transformer's head: can this question be answered from this image?"""

import torch
from torch import Tensor, nn


class AnswerabilityHead(nn.Module):
    """Projects both feature vectors to one size, joins them by `product` or `concatenation`, and regresses a score."""

    def __init__(self, image_size: int, text_size: int, width: int = 128, fusion: str = "product") -> None:
        super().__init__()
        self.fusion = fusion
        self.image = nn.Linear(image_size, width)
        self.text = nn.Linear(text_size, width)
        self.score = nn.Linear(width if fusion == "product" else 2 * width, 1)

    def forward(self, image_features: Tensor, text_features: Tensor) -> Tensor:
        """(N, image_size) and (N, text_size) to (N,) scores from 0 to 1."""
        image, text = self.image(image_features), self.text(text_features)
        joined = image * text if self.fusion == "product" else torch.cat([image, text], dim=1)
        return self.score(joined)[:, 0].float().sigmoid()
