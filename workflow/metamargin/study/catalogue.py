"""What planning and reporting know about each method and loss without importing it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MethodInfo:
    title: str
    #: The class, as `module:name` under `metamargin.models`.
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


METHODS = {
    "baseline_pp": MethodInfo(
        "Baseline++",
        "baseline_pp:BaselinePP",
        pretrains=True,
        within_theory=False,
        evaluation_options=("head_loss",),
    ),
    "maml": MethodInfo("MAML", "maml:Maml", episodes_per_update=4, within_theory=False),
    "matching_net": MethodInfo("MatchingNet", "matching_net:MatchingNet"),
    "proto_net": MethodInfo("ProtoNet", "proto_net:ProtoNet"),
    "relation_net": MethodInfo("RelationNet", "relation_net:RelationNet", smallest_image=22),
    "metaopt_net": MethodInfo("MetaOptNet", "metaopt_net:MetaOptNet"),
}


@dataclass(frozen=True)
class LossInfo:
    title: str
    has_rho: bool


LOSSES = {
    "cross_entropy": LossInfo("Cross-entropy", has_rho=False),
    "multi_margin": LossInfo("Multi-margin", has_rho=True),
}
