import math
import random
import subprocess
import sys
from inspect import signature

import pytest
import torch

from metamargin import losses
from metamargin.cli import main
from metamargin.cli.bound import CALCULATORS
from metamargin.runtime.project import PACKAGE
from metamargin.theory import bounds, sizes, vc_bound

PAPER = {"way": 5, "m": 100, "n": 40_000, "rho": 1, "v": 1, "b": 1, "c0": 1, "delta": 0.05}
TASKS = "--way 5 --m 100 --n 40000"
HELD_OUT = "--loss 0.35 --episodes 600"
CHAIN = "--loss 0.1 --spectral-norms 2 1.5 --unit-norms 3 3 --data-norm 10 --width 64"


def without(*keys):
    return {key: value for key, value in PAPER.items() if key not in keys}


@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        (f"vc --loss 0 {TASKS}", "bound 243.611603 (vacuous: 1 or more)"),
        (
            f"vc --loss 0.3 --way 5 --m 175 --n 4e4 --rho 2 --v 100 --b 3 --c0 {math.e} "
            "--delta 0.01",
            "bound 2205.711464 (vacuous: 1 or more)",
        ),
        (f"vc --loss 0 {TASKS} --rho 1 --b 1", "assumed v = 1, c0 = 1, delta = 0.05"),
        (f"surrogate --multi-margin 0.25 {TASKS}", "bound 244.611603 (vacuous: 1 or more)"),
        (f"gaussian --loss 0.2 {TASKS} --gamma-all 0.001 --gamma-task 0.02", "bound 0.582114"),
        (f"covering --loss 0 {TASKS}", "bound 100.644667 (vacuous: 1 or more)"),
        ("pac-bayes --loss 0.2 --m 100 --n 40000 --hyper-kl 10 --task-kl 5", "bound 0.631144"),
        (
            "maurer --squared-loss 0.2 --m 100 --n 40000 --rank 4 --ridge 1 --eigenvalue 0.1",
            "bound 0.890384",
        ),
        (f"spectral {CHAIN} --examples 1e6", "bound 0.185320"),
        (f"spectral {CHAIN} --examples 100", "bound inf (vacuous: 1 or more)"),
        (f"hoeffding {HELD_OUT}", "bound 0.399964"),
        (f"bernstein {HELD_OUT} --variance 0.0064", "bound 0.373241"),
        (f"binomial-kl {HELD_OUT}", "bound 0.398545"),
        ("binomial-kl --loss 0 --episodes 600", f"bound {1 - 0.05 ** (1 / 600):.6f}"),
        ("binomial-kl --loss 1 --episodes 600", "bound 1.000000 (vacuous: 1 or more)"),
        ("examples --epsilon 1 --way 5 --n 1e40", "needed 5382643"),
        ("efficiency --epsilon 1 --way 5 --size 100 --a 1", "needed 100"),
    ],
)
def test_known_values(arguments, line, capsys):
    assert main(["bound", *arguments.split()]) == 0
    assert line.split() in map(str.split, capsys.readouterr().out.splitlines())


def test_known_constants():
    assert bounds.vc_constants(b=1, c0=1) == pytest.approx((347.162547, 116.847899), abs=1e-6)
    assert bounds.entropy_integral(v=1, b=1, c0=1, radius=1) == pytest.approx(3.186426, abs=1e-6)


def test_the_entropy_integral_matches_quadrature():
    tau = (torch.arange(200_000, dtype=torch.float64) + 0.5) / 100_000
    entropy = math.log(7 * 31) + 31 * math.log(16 * math.e) + 60 * (3 / tau).log()
    expected = 2 * entropy.sqrt().mean().item()
    assert bounds.entropy_integral(v=30, b=3, c0=7, radius=2) == pytest.approx(expected, rel=1e-5)


def test_theorem_2_fails_if_it_ranges_only_over_fitted_classifiers():
    """The example in docs/theory.md, whose risk is 0.5. The two labels' scores are a and −a, with
    entries ±1, so Γ = (2/N)·E|Σ γ_i·a_i| = √(8/(πN))."""
    task, whole = (math.sqrt(8 / (math.pi * size)) for size in (10**4, 10**8))
    terms = bounds.gaussian_terms(
        0, way=2, m=10**4, n=10**4, rho=1, gamma_all=whole, gamma_task=task, delta=0.05
    )
    assert bounds.total(terms) == pytest.approx(0.172, abs=5e-4)
    assert bounds.vc_factor(way=2, rho=1, v=1, b=1, c0=1) / math.sqrt(175) > 70


def test_where_theorem_1_first_says_something():
    size = 21_541_929
    at, before = (vc_bound(0, m=each, n=each, **without("m", "n")) for each in (size, size - 1))
    assert type(at) is float and at < 1 <= before


@pytest.mark.parametrize(
    ("solve", "unknown", "known"),
    [(sizes.examples_needed, "m", "n"), (sizes.tasks_needed, "n", "m")],
)
def test_the_size_needed_is_the_least_that_suffices(solve, unknown, known):
    given = without(unknown) | {known: 10**8}
    size = solve(0.5, **given)
    assert (
        vc_bound(0, **given, **{unknown: size}) <= 0.5 < vc_bound(0, **given, **{unknown: size - 1})
    )
    assert solve(0.5, **without(unknown)) is None


RISES = {"loss": 1, "multi_margin": 1, "way": 1, "v": 1, "b": 1, "c0": 1, "gamma_all": 1}
RISES |= {"gamma_task": 1, "hyper_kl": 1, "squared_loss": 1, "rank": 1, "eigenvalue": 1}
RISES |= {"variance": 1, "data_norm": 1, "width": 1}
RISES |= dict.fromkeys(("m", "n", "rho", "delta", "ridge", "episodes", "examples"), -1)


@pytest.mark.parametrize(
    "kind", [kind for kind in CALCULATORS if kind not in ("examples", "tasks", "efficiency")]
)
def test_each_bound_moves_the_right_way(kind):
    def value(arguments):
        answer = CALCULATORS[kind](**arguments)
        return bounds.total(answer) if isinstance(answer, dict) else answer

    draw = random.Random(0)
    for _ in range(20):
        drawn = {name: draw.randint(5, 200) for name in RISES}
        drawn |= {name: draw.uniform(0.01, 0.1) for name in ("loss", "delta", "variance")}
        drawn |= {"task_kl": [3], "spectral_norms": [2], "unit_norms": [3], "examples": 10**6}
        arguments = {
            name: drawn[name] for name in signature(CALCULATORS[kind]).parameters if name in drawn
        }
        for name in arguments.keys() & RISES.keys():
            if (kind, name) != ("gaussian", "m"):  # there, m acts through the complexities
                change = value(arguments | {name: 2 * arguments[name]}) - value(arguments)
                assert change * RISES[name] > 0, (name, arguments)


@pytest.mark.parametrize("way", [2, 3, 10])
@pytest.mark.parametrize("rho", [0.01, 1, 30])
def test_error_is_at_most_ramp_is_at_most_the_surrogate(way, rho):
    scores = (3 * torch.randn(100, 1, way, dtype=torch.float64)).round(decimals=1)  # with ties
    for row, label in zip(scores, torch.randint(way, (100, 1)), strict=True):
        ramp = losses.ramp(row, label, rho)
        assert (row.argmax(1) != label).item() <= ramp
        assert ramp <= (way - 1) * losses.multi_margin(row, label, rho) + 1e-12


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("loss", 35), ("loss", -0.1), ("way", 1), ("way", 2.5), ("way", "5"), ("m", 0)],
        *[("n", math.inf), ("n", True), ("rho", 0), ("rho", math.nan), ("v", 0), ("b", -1)],
        *[("c0", 0.5), ("delta", 0), ("delta", 1), ("delta", None)],
    ],
)
def test_an_impossible_argument_is_named(name, value):
    with pytest.raises(ValueError, match=rf"^{name} \(.*\) must be"):
        vc_bound(**{"loss": 0, **PAPER, name: value})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"vc --loss 35 {TASKS}", "must be from 0 to 1, not 35"),
        (f"covering --loss 0 {TASKS} --radius 2", "cannot exceed b"),
        (f"bernstein {HELD_OUT} --variance 64", "at most 0.25"),
        ("pac-bayes --loss 0 --m 1 --n 5 --hyper-kl 1 --task-kl 1", "at least 2"),
        (f"spectral {CHAIN} --examples 9 --unit-norms 1", "every layer"),
    ],
)
def test_the_command_says_what_is_impossible(arguments, message, capsys):
    assert main(["bound", *arguments.split()]) == 1
    assert message in capsys.readouterr().err


def test_the_calculators_need_no_torch():
    code = (
        "import sys, metamargin.theory, metamargin.cli as cli;"
        f"cli.main('bound vc --loss 0 {TASKS}'.split());"
        "sys.exit(bool({'torch', 'numpy'} & sys.modules.keys()))"
    )
    subprocess.run([sys.executable, "-c", code], cwd=PACKAGE.parent, check=True)
