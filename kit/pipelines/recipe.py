"""Recipes: the settings that change results, laid over one another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any, Self

from ruamel.yaml import YAML

from kit.data.documents import Settings, find_yaml, flatten, parse_yaml, read_yaml, validate
from kit.errors import UserError
from kit.stages.detection.classify import ClassifySettings
from kit.stages.detection.fuse import FuseSettings
from kit.stages.detection.merge import MergeSettings
from kit.stages.detection.propose import ProposeSettings
from kit.stages.detection.train_classifier import ClassifierSettings
from kit.stages.detection.validity import ValiditySettings

SHIPPED = Path(__file__).parents[1] / "recipes" / "detection"
BASE = "paper"


class Recipe(Settings):
    detector: str
    propose: ProposeSettings
    merge: MergeSettings
    train_propose: ProposeSettings
    train_merge: MergeSettings
    classifier: ClassifierSettings
    classify: ClassifySettings
    validity: ValiditySettings
    fuse: FuseSettings
    from_run: str | None  # a run whose trained models are used in place of training
    tuned_on: dict[str, str]  # from a study: each view that chose these settings, and its split

    def changed(self, changes: Mapping[str, Any], source: object = "recipe") -> Self:
        """A copy with other values, given as nested mappings or under dotted keys."""
        return validate(type(self), overlay(self.model_dump(), changes), source)

    def changed_value(self, key: str, value: Any, source: object) -> Any:
        """A value as the setting under a dotted key reads it."""
        return flatten(self.changed({key: value}, source))[key]

    def to_yaml(self) -> str:
        text, yaml = StringIO(), YAML()
        yaml.width = 4096
        yaml.dump(self.model_dump(), text)
        return text.getvalue()


@dataclass(frozen=True)
class Request:
    """What a user typed, and the recipe that it comes to."""

    name: str
    recipe: Recipe
    overrides: dict[str, Any]


def load_recipe(words: Sequence[str]) -> Request:
    """From `paper`, through the named recipes from left to right, to the `key=value` pairs."""
    names = [word for word in words if "=" not in word or Path(word).is_file()]
    pairs = [word for word in words if word not in names]
    recipe = validate(Recipe, read_yaml(find_yaml(BASE, SHIPPED, "recipe")), BASE)
    for name in names:
        path = find_yaml(name, SHIPPED, "recipe")
        recipe = recipe.changed(read_yaml(path), name)
    overrides = dict(map(_parse_pair, pairs))
    title = " ".join([*([Path(name).stem for name in names] or [BASE]), *pairs])
    return Request(title, recipe.changed(overrides, "key=value"), overrides)


def overlay(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for dotted, value in changes.items():
        key, _, rest = str(dotted).partition(".")
        value = {rest: value} if rest else value
        nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = overlay(merged[key], value) if nested else value
    return merged


def _parse_pair(pair: str) -> tuple[str, Any]:
    key, _, text = (part.strip() for part in pair.partition("="))
    if not text:
        raise UserError(f"{pair} gives no value. Write {key}=VALUE, with no spaces around the =.")
    return key, parse_yaml(text, pair) if text == "null" or text[0] in "[{" else text
