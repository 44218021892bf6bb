"""The network that marks lesions, their look-alikes and the optic disc."""

from torch import Tensor, nn
from torch.nn import functional as F

from medvqa.answers.query import LESIONS, LOOK_ALIKES, Finding
from medvqa.networks.swin import STAGE_WIDTHS, SwinPyramid, channels_first, conv_block, doubled

CHANNELS = (*LESIONS, Finding.DISC, *LOOK_ALIKES)  # of a new network; a checkpoint names its own
SIDE_MULTIPLE = 32
RARE_LOGIT = -5.0  # nearly every pixel is background


class LesionNetwork(nn.Module):
    """Swin at half resolution judges context. A thin convolutional path keeps the specks that halving would lose."""

    def __init__(self, depths: list[int], channels: int = len(CHANNELS)) -> None:
        super().__init__()
        self.swin = SwinPyramid(depths, width=64)
        self.fine = nn.Sequential(conv_block(3, 16, kernel=4, stride=2), conv_block(16, 16))
        self.medium = nn.Sequential(conv_block(16, 48, kernel=4, stride=2), conv_block(48, 48))
        self.to_tokens = nn.Conv2d(48, STAGE_WIDTHS[0], 2, stride=2)
        self.up_coarse = conv_block(64, 48)
        self.up_medium = nn.Sequential(conv_block(48, 32), nn.Conv2d(32, 16, 1))
        self.up_fine = conv_block(16, 16)
        self.head = nn.Conv2d(16, channels, 1)
        self.context_head = nn.Conv2d(48, channels, 1)
        nn.init.zeros_(self.to_tokens.weight)  # Swin starts out seeing what it was pretrained on
        self.head.bias.data.fill_(RARE_LOGIT)  # type: ignore[union-attr]

    def forward(self, contrast: Tensor) -> Tensor:
        """(N, H, W, 3) contrast, sides a SIDE_MULTIPLE, to (N, channels, H/2, W/2) logits."""
        image = channels_first(contrast / contrast.abs().div_(5).add_(1))
        fine = self.fine(image)
        medium = self.medium(fine)
        halved = F.interpolate(image, scale_factor=0.5, mode="bilinear")  # avg_pool2d, which is slow on three channels
        tokens = self.swin.patch_embed(halved) + self.to_tokens(medium).permute(0, 2, 3, 1)
        context = self.up_coarse(self.swin(tokens)[0])
        merged = self.up_medium(medium + doubled(context))
        detail = self.head(self.up_fine(fine + doubled(merged)))
        return detail + F.interpolate(self.context_head(context), scale_factor=4, mode="bilinear")
