"""The first stages of Swin-tiny, and the decoder that both image networks put on them."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval

PRETRAINED = "swin_tiny_patch4_window7_224.ms_in1k"
STAGE_WIDTHS = (96, 192, 384)


class SwinPyramid(nn.Module):
    def __init__(self, depths: list[int], width: int) -> None:
        super().__init__()
        swin = timm.create_model(
            PRETRAINED, img_size=448, depths=depths, num_heads=(3, 6, 12), strict_img_size=False, drop_path_rate=0.05
        )
        self.patch_embed = swin.patch_embed
        self.layers = swin.layers
        for module in self.layers.modules():
            if hasattr(module, "fused_attn"):
                module.fused_attn = True  # timm leaves it off for Swin
        self.laterals = nn.ModuleList(nn.Sequential(nn.LayerNorm(w), nn.Linear(w, width)) for w in STAGE_WIDTHS)

    def load_pretrained(self) -> None:
        """Take ImageNet's weights for the blocks that are kept."""
        weights = timm.create_model(PRETRAINED, pretrained=True).state_dict()
        self.load_state_dict({name: weights.get(name, value) for name, value in self.state_dict().items()})

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """From (N, H, W, 96) tokens: the stages merged, (N, width, H, W), and the last one, (N, H/4, W/4, 384)."""
        levels = []
        for stage, lateral in zip(self.layers, self.laterals, strict=True):
            tokens = stage(tokens)
            levels.append(lateral(tokens).permute(0, 3, 1, 2))
        merged = levels.pop()
        for level in reversed(levels):
            merged = level + doubled(merged)[..., : level.shape[2], : level.shape[3]]  # Swin pads odd sides
        return merged, tokens


def doubled(features: Tensor) -> Tensor:
    return F.interpolate(features, scale_factor=2, mode="bilinear")


def conv_block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding=(kernel - 1) // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def fold_batch_norms(network: nn.Module) -> None:
    """Merge each `conv_block`'s normalisation into its convolution. The network can then only be evaluated."""
    for block in list(network.modules()):
        match list(block.children()):
            case [nn.Conv2d() as conv, nn.BatchNorm2d() as norm, *_] if isinstance(block, nn.Sequential):
                block[0], block[1] = fuse_conv_bn_eval(conv, norm), nn.Identity()


def channels_first(images: Tensor) -> Tensor:
    """(N, H, W, C) to (N, C, H, W), kept channels-last in memory, where convolutions are fastest."""
    return images.permute(0, 3, 1, 2).contiguous(memory_format=torch.channels_last)
