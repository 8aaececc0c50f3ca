"""The layers of a study's config: its own keys, a method's `overrides`, and its `variants`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from metamargin.catalogue import (
    CONV4,
    METHODS,
    PRETRAINED,
    MethodInfo,
    method_info,
    name_of,
    parts_of,
)
from metamargin.errors import UserError, suggest
from metamargin.planning import Plugins, Settings, merge, search
from metamargin.planning.schema import schema
from metamargin.protocols import PROTOCOLS, Protocol

#: What a row's own settings say about its pre-training too.
SHARED_WITH_PRETRAINING = {"image_size", "test_crop", "pretrain_epochs", "precision"}


@dataclass(frozen=True)
class StudyConfig:
    """A study as the config gives it, and what planning has found out about the files it names."""

    name: str
    #: The schema's keys, with the defaults filled in.
    keys: Settings
    #: By dataset, those of its usual settings that the user has not set.
    dataset_defaults: dict[str, Settings]
    #: Whether a pretrained backbone keeps its own input size, since the user has set none.
    native_size: bool
    #: Whether the study has a `bounds` block of its own.
    asks_for_bounds: bool
    plugins: Plugins = field(default_factory=dict)
    #: For an edited plug-in's text, the equivalent text in the names of existing runs.
    earlier_texts: dict[str, str] = field(default_factory=dict)
    #: The "path" and "sha256" of each `init_from` that names a file.
    weights_files: dict[str, dict[str, str]] = field(default_factory=dict)
    #: By dataset, the stored side of a full-size download, which is known before it is prepared.
    download_side: dict[str, int] = field(default_factory=dict)
    #: The datasets on which its runs are named as release 0.1 named them.
    old_names: tuple[str, ...] = ()
    #: The backbones, by how their names start, whose own resizing is the default `test_crop`.
    own_resizing: tuple[str, ...] = PRETRAINED
    #: Reads a method's declarations, given its row's name and its plug-in's text.
    describe: Callable[[str, str | None], MethodInfo] = method_info

    @property
    def key(self) -> str:
        """Its key in the config, for messages."""
        return f"studies.{self.name}"

    @property
    def sweeps(self) -> Settings:
        """Its `sweeps` block, with the schema's defaults filled in."""
        nodes = schema()["$defs"]["study"]["properties"]["sweeps"]["properties"]
        defaults = {key: node["default"] for key, node in nodes.items() if "default" in node}
        return {**defaults, "dataset": self.keys["datasets"][0], **self.keys.get("sweeps", {})}

    @property
    def comparisons(self) -> list[Settings]:
        """The blocks under `compare`, which may be one or a list."""
        given = self.keys.get("compare", [])
        return given if isinstance(given, list) else [given]

    @property
    def datasets_used(self) -> list[str]:
        """The datasets of its tables, sweeps and further tests."""
        blocks = [self.keys.get("sweeps", {}), *self.keys.get("tests", [])]
        others = [block["dataset"] for block in blocks if "dataset" in block]
        return list(dict.fromkeys([*self.keys["datasets"], *others]))

    def protocols_on(self, dataset: str) -> list[type[Protocol]]:
        """Return the protocols by which the study, or a further test, uses a dataset."""
        keys, names = self.keys, []
        if dataset in (*keys["datasets"], self.sweeps["dataset"]):
            names.append(keys["protocol"])
        for test in keys.get("tests", []):
            if dataset in ([test["dataset"]] if "dataset" in test else keys["datasets"]):
                names.append(test.get("protocol", keys["protocol"]))
        return [PROTOCOLS[name] for name in names]

    @property
    def methods_used(self) -> list[str]:
        """The methods that are reported, and the sweeps' if it is swept or a plug-in."""
        sweeps = self.sweeps
        has_points = any(sweeps.get(key) for key in ("train_episodes", "rhos", "ways"))
        needed = has_points or sweeps["method"] not in METHODS
        return [*self.keys["methods"], *([sweeps["method"]] if needed else [])]

    def plugin(self, kind: str, name: str) -> str | None:
        """Return the text of the user's "method", "loss", "backbone" or "transform" of a name."""
        return self.plugins.get(kind, {}).get(name)

    def info(self, name: str) -> MethodInfo:
        """Describe a "method" or "method/variant". An unread plug-in declares nothing."""
        source = self.plugin("method", method := parts_of(name)[0])
        return self.describe(name, source) if source or method in METHODS else MethodInfo(name)

    def entries(self, methods: Iterable[str]) -> Iterator["Entry"]:
        """Yield each of some methods in each of its variants, on each of its backbones."""
        for method in dict.fromkeys(methods):
            variants = self.keys.get("variants", {}).get(method) or {"": {}}
            for variant, own in variants.items():
                yield from self.variant(method, variant, own)

    def variant(self, method: str, variant: str, own: Settings) -> Iterator["Entry"]:
        """Yield a method on each backbone, with a variant's `own` keys laid over its overrides."""
        overrides, layers = (
            self.keys.get("overrides", {}).get(method, {}),
            self._layers(method, own),
        )
        searched = search.of_row(method, [self.keys, overrides, *layers])
        title, own = own.get("title", ""), merge({}, *layers)
        keys = self.keys | overrides | own
        # A variant gives its method's options directly, and a loss's or backbone's by name.
        given = own.get("options", {})
        others = {*keys["losses"], *keys["backbones"]} - {*keys["methods"]}
        options = {key: given[key] for key in others if isinstance(given.get(key), dict)}
        options[method] = {key: given[key] for key in given if key not in options}
        for backbone in keys["backbones"]:
            # A variant that picks its one backbone has a name for it already.
            obvious = backbone == CONV4 or len(own.get("backbones", [])) == 1
            short = backbone.partition("/")[2] if backbone.startswith(PRETRAINED) else backbone
            label = "_".join(filter(None, [variant, "" if obvious else short]))
            entry = Entry(
                self,
                name=name_of(method, label),
                method=method,
                variant=variant,
                title=title,
                backbone=backbone,
                own=overrides | own,
                searched=searched,
                changes=overrides | own,
                options=self.keys["options"],
            )
            yield entry.with_options(options)

    def _layers(self, method: str, own: Settings) -> list[Settings]:
        """Return the keys of the variant that one is `like`, and so on, with its own last."""
        variants, layers = self.keys.get("variants", {}).get(method, {}), [own]
        while name := layers[0].get("like"):
            key = f"{self.key}.variants.{method}"
            if name not in variants:
                raise UserError(
                    f"{key}: `like` names no variant '{name}'. {suggest(name, variants)}"
                )
            if len(layers) > len(variants):
                raise UserError(f"{key}.{name}.like: it ends up like itself. Remove one `like`.")
            layers.insert(0, variants[name])
        return layers


@dataclass(frozen=True)
class Entry:
    """A method in one variant and on one backbone, as the config gives it. `Row` resolves it."""

    study: StudyConfig
    #: "method" or "method/variant", where the backbone may be a part of the variant.
    name: str
    method: str
    variant: str
    #: The variant's, if it has one.
    title: str
    backbone: str
    #: The keys of its `overrides` and its variant.
    own: Settings
    #: The values of each key that it searches.
    searched: dict[str, list[Any]]
    #: What is laid over the study's keys: its own, then a point of its search or of a sweep.
    changes: Settings
    #: By method, loss or backbone.
    options: Mapping[str, Settings]

    @property
    def info(self) -> MethodInfo:
        """What its method declares."""
        return self.study.info(self.name)

    def keys(self, dataset: str = "") -> Settings:
        """Return every study key as it holds for this entry, on a dataset if one is given."""
        usual = self.study.dataset_defaults.get(dataset, {})
        keys = self.study.keys | usual | self.changes
        if keys["augment"] == "auto":
            keys["augment"] = usual.get("augment", "auto")
        return keys

    def get(self, key: str) -> Any:
        """Return a key that does not depend on the dataset, or None if it is not set."""
        return self.changes.get(key, self.study.keys.get(key))

    def options_of(self, name: str) -> Settings:
        """Return the options of a loss or backbone. A method of the same name would take them."""
        return {} if name in self.study.keys["methods"] else self.options.get(name, {})

    def with_options(self, options: Mapping[str, Settings]) -> Self:
        """Return it with more options, given by method, loss or backbone."""
        merged = {name: self.options.get(name, {}) | own for name, own in options.items()}
        return replace(self, options={**self.options, **merged})

    def changed(self, changes: Settings) -> Self:
        """Return it with other values for some study keys."""
        return replace(self, changes=self.changes | changes)

    def at(self, point: search.Point) -> Self:
        """Return it with a point's values for the keys that it searches."""
        entry = self
        for key in filter(self.searched.__contains__, point):
            owner, option = search.owner_and_option(key)
            if owner:
                entry = entry.with_options({owner: {option: point[key]}})
            else:
                entry = entry.changed({"rhos": [point[key]]} if key == "rho" else {key: point[key]})
        return entry

    def at_each_value(self) -> Iterator[Self]:
        """Yield it at a few points that between them have every searched value, for checking."""
        first = {key: values[0] for key, values in self.searched.items()}
        yield self.at(first)
        for key, values in self.searched.items():
            yield from (self.at(first | {key: value}) for value in values[1:])

    def pretraining(self) -> "Entry":
        """Return the entry whose run this one starts from, or scores, if `init_from` names no row.

        It is `info.starts_from` as the study has it, so that all such entries share one run. A head
        has no training of its own, so whatever is set for it is meant for that run.
        """
        info = self.info
        kept = (
            {*self.own} - {"options", "search", "like"}
            if info.head_only
            else SHARED_WITH_PRETRAINING
        )
        own = {key: value for key, value in self.own.items() if key in kept}
        own["backbones"] = [self.backbone]
        if info.head_only and (self.backbone.startswith(PRETRAINED) or self.get("freeze_backbone")):
            own = {"pretrain_epochs": 0} | own
        if info.head_only and self.get("init_from"):  # a file
            own = {"pretrain_epochs": 0, "init_from": self.get("init_from")} | own
        # A user's method of the same name is another method.
        study = replace(self.study, plugins=self.study.plugins | {"method": {}})
        (found,) = study.variant(info.starts_from, "", own)
        inherited = {key: self.searched[key] for key in self.searched if key not in found.own}
        return replace(
            found,
            searched=found.searched | inherited if info.head_only else found.searched,
            options={**self.options, found.method: found.options[found.method]},
        )
