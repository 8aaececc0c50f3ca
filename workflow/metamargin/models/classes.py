"""A method that is given as a class, as in a notebook, and so has no file to be a plug-in.

It gets a stand-in: a plug-in's text, which repeats the class's declarations for the planner, and
which subclasses it when it is run in the same process.
"""

import inspect
import re
import uuid
from collections.abc import Mapping

from metamargin.catalogue import INHERITED, MethodInfo
from metamargin.errors import UserError
from metamargin.methods.base import Method
from metamargin.storage.naming import slug

#: How a stand-in starts. Model files hold it, so it never changes.
HEADER = "# Stands in for the class "
#: The classes that this process has made stand-ins for, by their tokens.
GIVEN: dict[str, type[Method]] = {}


def name_of(given: object) -> str:
    """Return the name that a subclass of Method has in a run, and refuse anything else."""
    if not (inspect.isclass(given) and issubclass(given, Method)):
        found = "an instance" if isinstance(given, Method) else repr(given)
        raise UserError(f"method: give a name or a subclass of metamargin.Method, not {found}.")
    if inspect.isabstract(given):
        raise UserError(f"method: {given.__name__} must define `score(support, labels, queries)`.")
    return re.sub(r"^(?=\d)", "_", slug(given.__name__))


def stand_in(given: type[Method]) -> str:
    """Return a plug-in's text for a class.

    It differs at every call, since nothing shows whether the code that the class calls has changed.
    """
    name, token = name_of(given), uuid.uuid4().hex
    GIVEN[token] = given
    declared = {"title": given.__name__, "episodes_per_update": 1} | {
        key: getattr(given, key)
        for key in sorted(vars(MethodInfo(name)))
        if key in vars(given) or (key in INHERITED and hasattr(given, key))
    }
    lines = [f"{HEADER}{name}", f"import {__name__}", ""]
    lines += [f"class {name}({__name__}.GIVEN[{token!r}]):"]
    lines += [f"    {key} = {value!r}" for key, value in declared.items()]
    lines += ["    def __init__(self, setup, **options):"]
    return "\n".join([*lines, "        super().__init__(setup, **options)", ""])


def known(text: str) -> type[Method] | None:
    """Return the class that a stand-in was made for, if this process made it."""
    return next((given for token, given in GIVEN.items() if token in text), None)


def check_takes(given: type[Method], options: Mapping[str, object]) -> None:
    """Refuse options that a class's constructor does not take."""
    try:
        inspect.signature(given.__init__).bind(None, None, **options)
    except TypeError as error:
        raise UserError(f"options: {given.__name__}(setup, ...) {error}.") from None


def stood_for(plugins: Mapping[str, str] | None) -> str | None:
    """Return the name of the class that a run's method plug-in stands in for, if it does."""
    first = (plugins or {}).get("method", "").partition("\n")[0]
    return first.removeprefix(HEADER) if first.startswith(HEADER) else None
