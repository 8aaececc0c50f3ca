"""A row of a table, resolved from the config once: its method, loss, backbone, recipe and tasks."""

from dataclasses import MISSING, dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

from metamargin.catalogue import (
    CONV4,
    PRETRAINED,
    LossInfo,
    MethodInfo,
    backbone_info,
    loss_info,
    method_info,
    parts_of,
)
from metamargin.planning import Settings, recipes
from metamargin.planning.entries import Entry
from metamargin.protocols import PROTOCOLS, Protocol
from metamargin.run import Recipe, Run

#: The config's keys for those fields of a recipe that have another name there.
CONFIG_KEYS = {"batch_size": "pretrain_batch_size", "frozen": "freeze_backbone"}


@dataclass(frozen=True)
class Row:
    """All that a cell is, but for its seed."""

    #: "method" or "method/variant", where the backbone may be a part of the variant.
    name: str
    title: str
    dataset: str
    method: str
    #: As the config names it.
    variant: str
    loss: str
    backbone: str
    recipe: Recipe
    #: In updates, or in epochs for a method that pre-trains.
    budget: int
    #: The margins that validation chooses from. Only None, for a loss that has no margin.
    rhos: list[float | None]
    protocol: Protocol
    test_episodes: int
    #: The protocol of the episodes that choose among candidates, and their number.
    validation: Protocol
    validation_episodes: int
    #: The options that identify its "method", "loss" and "backbone".
    options: dict[str, Settings]
    #: The text of the user's "method", "loss", "backbone" or "transform".
    plugins: dict[str, str]
    #: The keys whose values validation chooses. The row has their values from before the search.
    searched: list[str]
    #: The variant whose chosen values it takes, if any.
    like: str | None
    #: The version that last corrected its training, as known when the study was planned.
    corrected_in: str = ""

    @classmethod
    def of(cls, entry: Entry, dataset: str, loss: str, shot: int) -> Self:
        """Resolve an entry of the config, on a dataset and with a loss and a shot."""
        keys, info, study = entry.keys(dataset), entry.info, entry.study
        names = {"method": entry.method, "loss": loss, "backbone": entry.backbone}
        names["transform"] = keys["augment"]
        plugins = {kind: text for kind in names if (text := study.plugin(kind, names[kind]))}
        of_loss = loss_info(loss, plugins.get("loss"))
        of_backbone = backbone_info(entry.backbone, plugins.get("backbone"))
        options = {
            "method": info.identifying(entry.options[entry.method]),
            "loss": of_loss.parameters.identifying(entry.options_of(loss)),
            "backbone": of_backbone.parameters.identifying(entry.options_of(entry.backbone)),
        }
        budget, rhos = keys[info.budget_key], keys["rhos"]
        if not of_loss.has_rho:
            rhos = [None]
        elif not (budget or info.adapts or keys.get("init_from")):
            rhos = [min(rhos)]  # untrained, they would all be the same network
        protocol = PROTOCOLS[keys["protocol"]](
            keys["way"], shot, keys["query"], keys.get("query_imbalance")
        )
        shape = recipes.validation_shape(keys, shot) if protocol.fixed_shape else {}
        return cls(
            name=entry.name,
            title=_title(entry),
            dataset=dataset,
            method=entry.method,
            variant=entry.variant,
            loss=loss,
            backbone=entry.backbone,
            recipe=recipes.resolve(entry, dataset, shot),
            budget=budget,
            rhos=rhos,
            protocol=protocol,
            test_episodes=keys["test_episodes"],
            validation=replace(protocol, **shape),
            validation_episodes=keys["validation_episodes"],
            options=options,
            plugins=plugins,
            searched=list(entry.searched),
            like=entry.own.get("like"),
        )

    @cached_property
    def info(self) -> MethodInfo:
        """What its method declares, under the row's title."""
        info = method_info(self.method, self.plugins.get("method"))
        return replace(info, title=self.title, pretrains=self.recipe.batch_size is not None)

    @property
    def loss_info(self) -> LossInfo:
        """What its loss declares."""
        return loss_info(self.loss, self.plugins.get("loss"))

    def run(self, data: str, seed: int, rho: float | None, evaluation_options: list[str]) -> Run:
        """Return one of its runs, on the dataset whose key is `data`."""
        own = self.options["method"]
        built_in_conv4 = self.backbone == CONV4 and "backbone" not in self.plugins
        return Run(
            data,
            self.method,
            self.loss,
            rho,
            seed,
            options={key: own[key] for key in own if key not in evaluation_options},
            backbone=None if built_in_conv4 else self.backbone,
            loss_options=self.options["loss"] or None,
            backbone_options=self.options["backbone"] or None,
            plugins=self.plugins or None,
            **vars(self.recipe),
        )

    def settings(self) -> Settings:
        """Return its settings by the config's keys. Optional defaults are left out."""
        recipe, test = self.recipe, self.protocol
        found: dict[str, Any] = {
            CONFIG_KEYS.get(field.name, field.name): value
            for field in fields(recipe)
            if (value := getattr(recipe, field.name)) != field.default or field.default is MISSING
        }
        for key in recipes.SHAPE:  # a recipe's shapes count only where they are not the test's
            validated, trained = found.pop(key, None), found.pop(f"train_{key}", None)
            shapes = {"validation": validated, "train": trained or validated}
            if self.info.pretrains:
                del shapes["train"]
            own = {f"{part}_{key}": size for part, size in shapes.items()}
            found |= {name: x for name, x in own.items() if x not in (None, getattr(test, key))}
        found |= {"protocol": test.name, "way": test.way, "query": test.query}
        found |= {"query_imbalance": test.imbalance} if test.imbalance else {}
        found |= {self.info.budget_key: self.budget, "test_episodes": self.test_episodes}
        given = (item for options in self.options.values() for item in options.items())
        return found | dict(item for item in given if item not in self.info.defaults.items())


def _is_the_only_backbone(entry: Entry) -> bool:
    entries = entry.study.entries(entry.get("methods"))
    return entry.backbone.startswith(PRETRAINED) and all(
        x.backbone == entry.backbone for x in entries
    )


def _title(entry: Entry) -> str:
    """Return the method's title, with its variant's and its backbone's in brackets."""
    label = parts_of(entry.name)[1] or ""
    backbone = label.removeprefix(entry.variant).removeprefix("_")
    if PROTOCOLS[entry.get("protocol")].by_image and _is_the_only_backbone(entry):
        label, backbone = entry.variant, ""  # a note names it
    source = entry.study.plugin("backbone", entry.backbone)
    named = backbone_info(entry.backbone, source).title if source and backbone else None
    if entry.title or named:
        label = ", ".join(filter(None, [entry.title or entry.variant, named or backbone]))
    method = entry.study.info(entry.method).title
    return f"{method} ({label})" if label else method
