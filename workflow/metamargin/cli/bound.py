"""`metamargin bound`: the bounds as calculators, with an option for each argument."""

from argparse import ArgumentParser, Namespace, _SubParsersAction
from collections.abc import Callable, Sequence
from functools import partial
from inspect import Parameter, getdoc, signature
from typing import Any

from metamargin.errors import UserError
from metamargin.theory import bounds, certificates, related, sizes
from metamargin.theory.arguments import SYMBOLS

CALCULATORS: dict[str, Callable[..., Any]] = {
    "vc": bounds.vc_terms,
    "surrogate": bounds.surrogate_terms,
    "gaussian": bounds.gaussian_terms,
    "covering": bounds.covering_terms,
    "examples": sizes.examples_needed,
    "tasks": sizes.tasks_needed,
    "efficiency": sizes.size_needed,
    "pac-bayes": related.pac_bayes_terms,
    "maurer": related.maurer_terms,
    "spectral": related.spectral_terms,
    "binomial-kl": certificates.binomial_kl,
    "bernstein": certificates.bernstein,
    "hoeffding": certificates.hoeffding,
}
#: What may be left out. The answer then says what was assumed.
DEFAULTS = {"rho": 1, "v": 1, "b": 1, "c0": 1, "delta": 0.05}


def add_commands(commands: "_SubParsersAction[ArgumentParser]") -> None:
    """Add `bound` to the parser."""
    summary = "compute a bound from numbers alone"
    parser = commands.add_parser("bound", help=summary, description=summary)
    kinds = parser.add_subparsers(required=True, metavar="KIND")
    for kind, calculator in CALCULATORS.items():
        summary = getdoc(calculator) or ""
        options = kinds.add_parser(kind, help=summary, description=summary, allow_abbrev=False)
        for name, parameter in signature(calculator).parameters.items():
            options.add_argument(
                f"--{name.replace('_', '-')}",
                type=number,
                nargs="+" if parameter.annotation == Sequence[float] else None,
                required=name not in DEFAULTS and parameter.default is Parameter.empty,
                metavar="X",
                help=SYMBOLS[name][0]
                + (f" (default {DEFAULTS[name]})" if name in DEFAULTS else ""),
            )
        options.set_defaults(command=partial(_calculate, calculator))


def number(text: str) -> float:
    """Parse a number from the command line."""
    value = float(text)
    return int(value) if value.is_integer() else value


def _calculate(calculator: Callable[..., Any], options: Namespace) -> None:
    values = {name: getattr(options, name) for name in signature(calculator).parameters}
    given = {name: value for name, value in values.items() if value is not None}
    assumed = {name: DEFAULTS[name] for name in values if name in DEFAULTS and name not in given}
    try:
        answer = calculator(**given, **assumed)
    except ValueError as error:
        raise UserError(str(error)) from error
    except ArithmeticError as error:
        raise UserError("These numbers are too large or too small to compute with.") from error
    if answer is None:
        print("No number suffices: the size that was given already leaves a gap of epsilon.")
    elif isinstance(answer, int):
        print(f"{'needed':<17}{answer}")
    else:
        terms = answer if isinstance(answer, dict) else {}
        value = bounds.total(terms) if terms else answer
        for name, term in terms.items():
            print(f"{name:<17}{term:.6f}")
        print(f"{'bound':<17}{value:.6f}" + ("  (vacuous: 1 or more)" if value >= 1 else ""))
    if assumed:
        print(
            f"{'assumed':<17}" + ", ".join(f"{name} = {value}" for name, value in assumed.items())
        )
