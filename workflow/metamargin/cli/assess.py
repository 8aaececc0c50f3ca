"""`metamargin assess`: how well `predict` will do on a user's own classes."""

import json
from argparse import ArgumentParser, Namespace, _SubParsersAction
from pathlib import Path

from metamargin.cli.model_flags import add_model_flags, add_support_flag, model_of
from metamargin.storage.files import check_suffix, readable
from metamargin.wording import columns, count

SHOWN_CONFUSIONS = 10


def add_commands(commands: "_SubParsersAction[ArgumentParser]") -> None:
    """Add `assess` to the command line."""
    summary = "estimate the accuracy of `predict` on your classes, by cross-validation"
    parser = commands.add_parser("assess", help=summary, description=summary)
    add_model_flags(parser)
    add_support_flag(parser, required=True)
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--page", type=Path, metavar="FILE.html", help="also write a page, with thumbnails"
    )
    parser.set_defaults(command=_assess)


def _assess(options: Namespace) -> None:
    if options.page:
        check_suffix("--page", options.page, ".html")
    found = model_of(options).assess(options.support, page=options.page)
    if options.json:
        print(readable(json.dumps(vars(found), indent=1, ensure_ascii=False)))
        return
    rows = [
        (name, f"{own['accuracy']:.0f}%", str(own["images"])) for name, own in found.classes.items()
    ]
    lines = [
        f"Accuracy: {found.accuracy:.1f}% (95% interval: {found.low:.1f} to {found.high:.1f}), "
        f"by cross-validation on {found.images:,} images.",
        "It holds for new images that are as varied as these.\n",
        columns([("Class", "Accuracy", "Images"), *rows]),
    ]
    if found.confusions:
        lines.append("\nConfusions")
        lines += [
            f"  {pair['class']} taken for {pair['predicted']}: {count(pair['count'], 'image')}"
            for pair in found.confusions[:SHOWN_CONFUSIONS]
        ]
    if found.suspects:
        lines.append("\nMost likely to be mislabelled")
        lines += [
            f"  {image['file']} looks like {image['predicted']} ({image['probability']:.0%})"
            for image in found.suspects
        ]
    print(readable("\n".join(lines)))
