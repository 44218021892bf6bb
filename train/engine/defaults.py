"""The pretrained encoders that the papers name."""

SWIN = "microsoft/swin-base-patch4-window7-224"
ELECTRA = "google/electra-base-discriminator"
VIT = "google/vit-base-patch16-224"
BERT = "google-bert/bert-base-uncased"
