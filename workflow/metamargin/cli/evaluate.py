"""`metamargin evaluate`: a model's accuracy on any data, with no training."""

import json
from argparse import ArgumentParser, Namespace, _SubParsersAction
from pathlib import Path

from metamargin.cli.launcher import own_config
from metamargin.cli.model_flags import add_model_flags, add_prompt_flag, model_of
from metamargin.wording import count


def add_commands(commands: "_SubParsersAction[ArgumentParser]") -> None:
    """Add `evaluate` to the command line."""
    summary = "score a model on few-shot episodes of any data, with no training"
    parser = commands.add_parser("evaluate", help=summary, description=summary)
    add = parser.add_argument
    add_model_flags(parser)
    add(
        "--data",
        required=True,
        metavar="SOURCE",
        help="a dataset's name, for its test classes; or images, for all of their classes",
    )
    add(
        "--way",
        type=_way,
        metavar="N",
        help="default: the model's own, or else 5; `all` tests every class on the test images",
    )
    for name, usual in (("shot", 5), ("query", 15)):
        add(f"--{name}", type=int, metavar="N", help=f"default: the model's own, or else {usual}")
    add("--episodes", type=int, default=600, metavar="N", help="default: %(default)s")
    add("--seeds", type=int, metavar="N", help="draws of examples for --way all (default: 3)")
    add_prompt_flag(parser)
    add(
        "--configfile",
        action="extend",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="defines the dataset",
    )
    add("--seen-classes", action="store_true", help="keep the classes that the model trained on")
    add("--json", action="store_true", help="print JSON, with each episode's accuracy")
    parser.set_defaults(command=_evaluate)


def _way(text: str) -> int | str:
    """`evaluate` says what is wrong with any text but "all"."""
    return int(text) if text.lstrip("-").isdecimal() else text


def _evaluate(options: Namespace) -> None:
    from metamargin.api.evaluating import evaluate

    model = model_of(options)
    counts = {key: getattr(options, key) for key in ("way", "shot", "query", "episodes", "seeds")}
    files = options.configfile or own_config()
    score = evaluate(
        model,
        options.data,
        configfile=files,
        seen_classes=options.seen_classes,
        prompts=options.prompt,
        **counts,
    )
    if options.json:
        rounded = {key: round(getattr(score, key), 4) for key in ("accuracy", "ci95")}
        print(
            json.dumps(vars(score) | rounded | {"accuracies": score.accuracies.round(4).tolist()})
        )
    elif options.way == "all":
        print(
            f"{score.accuracy:.2f}% ± {score.ci95:.2f} on {len(score.accuracies):,} test images of "
            f"{score.classes:,} classes of {options.data}, over {count(score.episodes, 'draw')} "
            f"of {count(score.shot, 'example')} a class"
        )
    else:
        print(
            f"{score.accuracy:.2f}% ± {score.ci95:.2f} over {score.episodes:,} episodes "
            f"({score.way}-way, {score.shot}-shot, {score.query}-query) "
            f"from {score.classes:,} classes of {options.data}"
        )
