"""Which pretrained models have a text half. This imports no torch, so asking is quick."""

import json
import sys
from pathlib import Path

#: The values of `model_type` whose two halves are known to meet as `Texts` has them.
IMAGE_TEXT_MODELS = ("clip", "siglip")


def no_text_half(backbone: str | None) -> str:
    """Return the message that refuses a backbone to a method that reads class names."""
    return (
        f"{backbone or 'This model'} has no text half to read class names with. Use a CLIP or "
        "SigLIP model, such as hf/google/siglip-base-patch16-224, or a method that needs no names."
    )


def model_type(name: str) -> str:
    """Return the type of a model of transformers'. Only its config is downloaded."""
    path = Path(name, "config.json")
    if not path.exists():
        from huggingface_hub import hf_hub_download

        path = Path(hf_hub_download(name, path.name))
    return str(json.loads(path.read_bytes())["model_type"])


if __name__ == "__main__":
    print(model_type(sys.argv[1]))
