"""What planning and reporting know about each method and loss without importing it."""

from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class MethodInfo:
    title: str
    #: The class, as `module:name` under `metamargin.methods`.
    implementation: str
    #: Trains as an ordinary classifier, once for all shots, with its budget in epochs.
    pretrains: bool = False
    #: Episodes whose losses are summed into one update. The budget counts updates.
    episodes_per_update: int = 1
    #: Whether the paper's transfer bounds cover it. The tables give the others a dagger.
    within_theory: bool = True
    smallest_image: int = 16
    #: Options that play no part in training, so that changing one retrains nothing.
    evaluation_options: tuple[str, ...] = ()
    #: Options that show in a run's name.
    named_options: tuple[str, ...] = ()
    #: Whether it has an output for each class, so that it tests at the way that it trained at.
    fixed_way: bool = False
    #: Whether it takes gradient steps on the support, by the run's loss.
    adapts: bool = False
    #: Whether it matches regions, which the report then draws.
    aligns: bool = False

    @property
    def budget_key(self) -> str:
        """The study key that holds its budget."""
        return "pretrain_epochs" if self.pretrains else "train_episodes"


class _Methods(dict[str, MethodInfo]):
    """The built-in methods. It also answers for a plug-in, and for a "method/variant"."""

    def __missing__(self, name: str) -> MethodInfo:
        method, variant = parts_of(name)
        if not variant:
            return MethodInfo(name, "", within_theory=False)
        return replace(self[method], title=f"{self[method].title} ({variant})")


def name_of(method: str, variant: str | None) -> str:
    return f"{method}/{variant}" if variant else method


def parts_of(name: str) -> tuple[str, str | None]:
    """A row of the tables is a method, or "method/variant"."""
    method, _, variant = name.partition("/")
    return method, variant or None


METHODS = _Methods(
    {
        "baseline_pp": MethodInfo(
            "Baseline++",
            "baseline_pp:BaselinePP",
            pretrains=True,
            adapts=True,
            within_theory=False,
            evaluation_options=("head_loss",),
        ),
        "maml": MethodInfo(
            "MAML",
            "maml:Maml",
            episodes_per_update=4,
            within_theory=False,
            fixed_way=True,
            adapts=True,
        ),
        "matching_net": MethodInfo("MatchingNet", "matching_net:MatchingNet"),
        "proto_net": MethodInfo("ProtoNet", "proto_net:ProtoNet"),
        "relation_net": MethodInfo("RelationNet", "relation_net:RelationNet", smallest_image=22),
        "metaopt_net": MethodInfo("MetaOptNet", "metaopt_net:MetaOptNet"),
        "saml": MethodInfo(
            "SAML",
            "saml:Saml",
            smallest_image=30,
            aligns=True,
            named_options=("metric", "attention"),
        ),
    }
)

#: The second paper's method, and the name of that paper.
SAML = "saml"


@dataclass(frozen=True)
class LossInfo:
    title: str
    has_rho: bool


class _Losses(dict[str, LossInfo]):
    def __missing__(self, plugin: str) -> LossInfo:
        return LossInfo(plugin, has_rho=False)


LOSSES = _Losses(
    cross_entropy=LossInfo("Cross-entropy", has_rho=False),
    multi_margin=LossInfo("Multi-margin", has_rho=True),
)


def method_info(row: str, source: str | None) -> MethodInfo:
    """Describe a "method" or "method/variant". `source` is the text of its plug-in, if any."""
    return METHODS[row]


def loss_info(name: str, source: str | None) -> LossInfo:
    """Describe a loss. `source` is the text of its plug-in, if any."""
    return LOSSES[name]


#: Conv-4 stands for each method's own four convolutions.
BACKBONES = CONV4, WRN28 = "conv4", "wrn28"
#: What the name of a pretrained backbone starts with.
TIMM = "timm/"

#: Where a study's `sweeps` are silent, they are those of the paper's Figure 1.
SWEEP: dict[str, Any] = {"method": "proto_net", "rho": 1.0}
SWEPT_LOSS = "multi_margin"
