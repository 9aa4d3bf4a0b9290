"""Typed settings: a YAML file, then `key.sub=value` overrides, checked by pydantic.

YAML's own guesses at types are switched off, so the schema alone decides what a value
means: `1e-4` is a number, `no` can be a folder's name and `010` is ten.
"""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from utils.errors import UserError, first_line, suggestion
from utils.formats.text import read_text

MAX_CONFIG_BYTES = 1 << 20
_NULLS = ("", "~", "null", "Null", "NULL", "None")


def _exponent_form(value: Any) -> Any:
    written_so = isinstance(value, str) and re.fullmatch(r"\d+\.?\d*[eE]\+?\d+", value)
    return float(value) if written_so else value


def _absolute(text: str) -> str:
    return os.path.abspath(os.path.expanduser(text))


Natural = Annotated[int, Field(ge=0, lt=1 << 63), BeforeValidator(_exponent_form)]
Positive = Annotated[int, Field(ge=1, lt=1 << 63), BeforeValidator(_exponent_form)]
Interval = Annotated[int, BeforeValidator(_exponent_form)]  # 0 or less means never.
NonNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Location = Annotated[str, Field(min_length=1), AfterValidator(_absolute)]


class Section(BaseModel):
    """A frozen group of settings that accepts no unknown key."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", serialize_as_any=True)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_key(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                context = {"key": str(key), "known": list(cls.model_fields)}
                raise PydanticCustomError("unknown_key", "unknown key", context)
        return given


def one_of(choices: Mapping[str, type[Section]], tag: str) -> BeforeValidator:
    """Check a section against the class that its `tag` key names. `choices` may grow later."""

    def choose(given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        name = given.get(tag)
        if not isinstance(name, str) or name not in choices:
            context = {"key": tag, "given": str(name or ""), "known": sorted(choices)}
            raise PydanticCustomError("unknown_choice", "unknown choice", context)
        return choices[name].model_validate(given)

    return BeforeValidator(choose)


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text, and refuses a key that is given twice."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"{key.value} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(f"({'|'.join(_NULLS)})$"), None)
_Loader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile("<<$"), ["<"])


def _parse(text: str, origin: str) -> Any:
    try:
        documents = [d for d in yaml.load_all(text, _Loader) if d is not None]
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        remedy = "Indent with spaces, not tabs." if "\\t" in str(error.problem) else "Fix the YAML."
        raise UserError(f"{origin}{line}: {error.problem}. {remedy}") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise UserError(f"{origin} is not YAML: {first_line(error)}.") from None
    if len(documents) > 1:
        raise UserError(f"{origin} holds several YAML documents. Remove the `---` between them.")
    return documents[0] if documents else None


def read_settings(path: Path) -> dict[str, Any]:
    """The unchecked contents of a config file."""
    if not path.is_file():
        others = sorted(file.name for file in path.parent.glob("*.y*ml"))
        hint = suggestion(path.name, others, f"{path.parent}{os.sep}") if others else ""
        raise UserError(f"There is no config file {path}. {hint or 'Check the path.'}")
    if path.stat().st_size > MAX_CONFIG_BYTES:
        raise UserError(f"{path} is over 1 MB, too large for a config. Check the path.")
    # Text pasted from a web page has no-break spaces where YAML needs plain ones.
    text = re.sub(r"(?m)(^|:)[ \xa0]+", lambda gap: gap[0].replace("\xa0", " "), read_text(path))
    settings = _parse(text, str(path))
    if not isinstance(settings, dict):
        raise UserError(f"{path} holds no `key: value` lines. See configs/demo.yaml for the form.")
    return settings


def apply_overrides(settings: dict[str, Any], overrides: Sequence[str]) -> None:
    """Set each `key.sub=value`. Lists, mappings and quoted text are read as YAML."""
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals or not all(key.split(".")):
            raise UserError(
                f"{override!r} is not of the form key.sub=value. Put a value with spaces in quotes."
            )
        *parents, name = key.split(".")
        section = settings
        for parent in parents:
            inner = section.get(parent) or {}
            if not isinstance(inner, dict):
                raise UserError(f"Cannot set {key}: {parent} is a value. Set {parent} itself.")
            section[parent] = dict(inner)  # A copy, since a YAML alias may share it.
            section = section[parent]
        structured = text.startswith(("[", "{", "'", '"')) or text in _NULLS
        section[name] = _parse(text, key) if structured else text


def _dotted_key(error: ErrorDetails, settings: Any) -> str:
    """The error's place in the user's terms, without pydantic's names for union members."""
    parts = []
    for part in error["loc"]:
        if isinstance(settings, dict) and part in settings:
            parts.append(str(part))
            settings = settings[part]
    if error["type"] == "missing" and isinstance(error["loc"][-1], str):
        parts.append(error["loc"][-1])
    return ".".join(parts)


def _describe(error: ErrorDetails, settings: Any) -> str:
    key, context = _dotted_key(error, settings), error.get("ctx", {})
    prefix = f"{key}." if key else ""
    match error["type"]:
        case "unknown_key":
            hint = suggestion(context["key"], context["known"], prefix)
            return f"Unknown key {prefix}{context['key']}. {hint}"
        case "unknown_choice":
            problem = f"cannot be {context['given']!r:.60}" if context["given"] else "is missing"
            hint = suggestion(context["given"], context["known"])
            return f"{prefix}{context['key']} {problem}. {hint} For one of your own, pass --plugin."
        case "missing":
            return f"{key} lacks a value. Add it to the config, or pass {key}=VALUE."
        case "value_error":
            return str(context["error"])
    given = error["input"]
    shown = f"a {type(given).__name__}" if isinstance(given, dict | list) else f"{given!r:.60}"
    expected = re.sub(r", unable to .*| or instance of \w+", "", error["msg"])
    return f"{key} cannot be {shown}: {expected.replace('Input should', 'it should')}."


SectionT = TypeVar("SectionT", bound=Section)


def validate(schema: type[SectionT], settings: Mapping[str, Any]) -> SectionT:
    try:
        return schema.model_validate(settings)
    except ValidationError as error:
        raise UserError(_describe(error.errors()[0], settings)) from None


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"a": {"b": 1}} as {"a.b": 1}."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def to_yaml(config: Section) -> str:
    return yaml.safe_dump(config.to_dict(), sort_keys=False, allow_unicode=True)
