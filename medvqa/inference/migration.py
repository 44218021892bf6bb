"""Opening a grounded checkpoint of an earlier format in today's classes."""

from medvqa.inference.checkpoint import Checkpoint
from medvqa.inference.question_migration import with_word_tags


def migrated(checkpoint: Checkpoint) -> Checkpoint:
    """The same model, as the current format would hold it."""
    return with_word_tags(checkpoint)
