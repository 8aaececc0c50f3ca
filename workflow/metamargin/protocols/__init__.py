"""The protocols, which say what a model is tested on. Each module here defines one.

Planning imports this package, so importing it needs only the standard library.
"""

from metamargin.catalogue.subclasses import subclasses_in
from metamargin.protocols.base import Protocol

#: By the name that a config uses.
PROTOCOLS: dict[str, type[Protocol]] = subclasses_in(__name__, Protocol)
