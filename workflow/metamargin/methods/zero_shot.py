"""Zero-shot classification by class names (Radford et al., 2021)."""

from torch import Tensor

from metamargin.methods._text import TextHead


class ZeroShot(TextHead):
    """A class's score is the model's scale × the cosine to its name. The support plays no part."""

    title = "Zero-shot"
    names_only = True

    def score(self, support: Tensor, labels: Tensor, queries: Tensor) -> Tensor:
        return self.texts.scores(self.texts.project(queries))
