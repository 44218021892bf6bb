"""Opening a grounded checkpoint of an earlier format in today's classes."""

from medvqa.inference.checkpoint import Checkpoint


def migrated(checkpoint: Checkpoint) -> Checkpoint:
    """The same model, as the current format would hold it."""
    return checkpoint
