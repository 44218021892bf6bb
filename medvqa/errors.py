"""The error that users see."""


class MedVQAError(Exception):
    """Input or a setting that can't be used. The message is one sentence that names the cause."""
