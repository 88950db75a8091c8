"""All that the model knows of one language and not of another."""

from looptop.model.languages.language import Language
from looptop.model.languages.node import NODE
from looptop.model.languages.python import PYTHON

_BY_NAME = {"python": PYTHON, "node": NODE}


def language_named(name: str) -> Language:
    """By the name in an agent's hello."""
    return _BY_NAME.get(name, PYTHON)
