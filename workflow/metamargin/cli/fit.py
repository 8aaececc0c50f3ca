"""`metamargin fit`: keep a classifier in a file, which needs no examples and no connection."""

from argparse import ArgumentParser, Namespace, _SubParsersAction
from pathlib import Path

from metamargin.cli.model_flags import add_model_flags, add_prompt_flag, add_support_flag, model_of
from metamargin.errors import UserError
from metamargin.storage.files import check_suffix, readable


def add_commands(commands: "_SubParsersAction[ArgumentParser]") -> None:
    """Add `fit` to the command line."""
    summary = "save a classifier of your classes, for `predict` or for ONNX Runtime"
    parser = commands.add_parser("fit", help=summary, description=summary)
    add_model_flags(parser)
    add_support_flag(parser, required=True)
    add_prompt_flag(parser)
    parser.add_argument("--to", type=Path, required=True, metavar="FILE", help="the file to write")
    parser.add_argument("--onnx", type=Path, metavar="FILE.onnx", help="also export it to ONNX")
    parser.set_defaults(command=_fit)


def _fit(options: Namespace) -> None:
    if options.onnx:
        check_suffix("--onnx", options.onnx, ".onnx")
    if options.to.suffix.lower() == ".onnx":
        raise UserError(f"--to writes metamargin's own format. For ONNX, add --onnx {options.to}.")

    from metamargin.inference import classifier_file, onnx_file

    classifier_file.check_target(options.to)
    model = model_of(options)
    if options.onnx:
        onnx_file.check_exportable(model.opened)
    fitted = model.fit(options.support, prompts=options.prompt)
    fitted.save(options.to)
    sizes = f"{len(fitted.classes):,} classes, from {len(fitted.features):,} examples"
    print(readable(f"Wrote {options.to}: {sizes}."))
    if options.onnx:
        fitted.save_onnx(options.onnx)
        print(readable(f"Wrote {options.onnx}."))
