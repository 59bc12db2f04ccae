"""Reads a server's flags as argparse would, but without the engine. Unknown ones are passed on."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from harness.bounded_yaml import load_yaml
from harness.deployment.model import Deployment, Omission, holds_secret, names_secret
from harness.deployment.shell import unexpanded
from harness.errors import BadInput
from harness.matrix import values
from harness.matrix.parameters import PARAMETERS
from harness.text import read_text

#: A flag's whole name, with any `.KEY` parts, and the words after it.
Flag = tuple[str, list[str]]

_FLAG = re.compile(r"--?[A-Za-z]")


@dataclass(frozen=True)
class Dialect:
    """How one engine spells its flags. Names have underscores, and the model's is `model`."""

    title: str
    #: The flags that are parameters of a matrix, and the name that it has for each.
    parameters: Mapping[str, str]
    aliases: Mapping[str, str]
    omitted: Mapping[str, Omission]
    #: Values with which an omitted flag says what the harness does anyway.
    usual: Mapping[str, Collection[str]]
    #: Flags that are passed on, and are named here so that they can be abbreviated.
    others: Collection[str]
    #: The flags that take no value.
    switches: re.Pattern[str]
    #: Of the flags that are named above, those that take several values.
    lists: re.Pattern[str]
    #: For a flag's name and value, the number that a word such as `32k` stands for, if any.
    size: Callable[[str, str], int | None]

    def split(self, arguments: Sequence[str]) -> list[Flag]:
        """Words before any flag are the model."""
        flags: list[Flag] = []
        for word in arguments:
            if _FLAG.match(word):
                name, equals, value = word.partition("=")
                flags.append((self._whole_name(name), [value] if equals else []))
            elif word.startswith(("\N{EN DASH}", "\N{EM DASH}")):
                raise BadInput("--from: a flag starts with a typographic dash; write -- instead")
            elif flags:
                flags[-1][1].append(word)
            else:
                flags.append(("model", [word]))
        return flags

    def settings(self, flags: list[Flag], deployment: Deployment) -> dict[str, Any]:
        """The value of each flag that a matrix keeps. The deployment names the others."""
        settings: dict[str, Any] = {}
        for flag, words in self._with_model(self._with_config(flags)):
            self._take(flag, words, settings, deployment)
        if "model" not in settings:
            raise BadInput(f"--from: it names no model. Write one after `{deployment.kind} serve`.")
        return settings

    def checked(self, name: str, value: object) -> Any:
        """A flag's value, as its parameter reads it."""
        try:
            return PARAMETERS[self.parameters[name]].read(value)
        except ValueError as error:
            raise BadInput(f"--from: {spelt(name)}: {error}") from None

    def _whole_name(self, flag: str) -> str:
        """Underscores pass for dashes, and so does any start of a name that only one flag has."""
        head, dot, keys = flag.lstrip("-").partition(".")
        name = head.replace("-", "_")
        if not re.fullmatch(r"\w{1,60}", name, re.ASCII):
            raise BadInput(f"--from: a flag's name has characters that none of {self.title}'s has")
        if not flag.startswith("--") and name == head and name not in self.aliases:
            raise BadInput(
                f"--from: -{head[:4]} is no short flag that we know; write its long form"
            )
        known = [*self.parameters, *self.omitted, *self.others, "config", *self.aliases]
        starts = [name] if name in known else [each for each in known if each.startswith(name)]
        meant = list(dict.fromkeys(self.aliases.get(each, each) for each in starts)) or [name]
        if len(meant) > 1:
            raise BadInput(f"--from: --{head} could be {' or '.join(map(spelt, meant))}")
        return meant[0] + dot + keys

    def _with_config(self, flags: list[Flag]) -> list[Flag]:
        """The file's flags go first, so that the command line's outrank them."""
        files = [word for name, words in flags if name == "config" for word in words]
        return [
            *(flag for file in files for flag in self._config(Path(file).expanduser())),
            *(flag for flag in flags if flag[0] != "config"),
        ]

    def _config(self, file: Path) -> Iterator[Flag]:
        if not file.is_file():
            raise BadInput(
                f"--from: --config {file} is not here. Copy it here, or write its flags out."
            )
        try:
            table = load_yaml(read_text(file))
        except (yaml.YAMLError, ValueError):
            table = None  # The parser's message would quote the file, and perhaps a secret.
        if not isinstance(table, dict):
            raise BadInput(f"--from: --config {file} is not a YAML mapping of flags")
        for key, value in table.items():
            items = value if isinstance(value, list) else [value]
            words = [
                item if isinstance(item, str) else json.dumps(item, default=str) for item in items
            ]
            if value is not None:
                yield self._whole_name(f"--{key}"), words

    def _with_model(self, flags: list[Flag]) -> list[Flag]:
        """The model may also come after a flag that has no use for it."""
        if all(name != "model" for name, _ in flags):
            for name, words in flags:
                takes = 0 if self._is_switch(name) else 1
                if len(words) == takes + 1 and not self.lists.fullmatch(name):
                    return [("model", [words.pop()]), *flags]
        return flags

    def _take(
        self, flag: str, words: list[str], settings: dict[str, Any], deployment: Deployment
    ) -> None:
        name, *keys = flag.split(".")
        shown, negated = spelt(name), name.startswith("no_")
        self._check_count(name, words, dotted=bool(keys))
        name = name.removeprefix("no_")
        if name in self.omitted:
            if words and words[0] in self.usual.get(name, ()):
                return deployment.omit(shown, Omission.NO_EFFECT)
            return deployment.omit(shown, self.omitted[name])

        value = False if negated else self._value(name, keys, words)
        for key in reversed(keys):
            value = {key.removesuffix("+"): value}
        if isinstance(value, dict) and not names_secret(name):
            value = _without_secrets(value, shown, deployment)
        elif holds_secret(name, value):
            if name == "model":
                raise BadInput(
                    "--from: the model's address holds a secret; give a hub id or a folder"
                )
            return deployment.omit(shown, Omission.SECRET)
        if variable := unexpanded(json.dumps(value)):
            raise BadInput(
                f"--from: {shown} is {variable}, whose value the text does not settle; write it out"
            )
        settings[name] = _merged(settings.get(name), value)
        return None

    def _check_count(self, name: str, words: list[str], dotted: bool) -> None:
        """A stray word may be flags, or part of a value that lost its quotes."""
        if self._is_switch(name):
            stray = words[1:] if words and words[0].lower() in ("true", "false") else words
        elif self.lists.fullmatch(name) or not (
            dotted or name in self.parameters or name in self.omitted
        ):
            stray = [word for word in words[1:] if word.startswith("$") or words[0].startswith("{")]
        else:
            stray = words[1:]
        if stray:
            what = (stray[0].startswith("$") and unexpanded(stray[0])) or "a word"
            raise BadInput(
                f"--from: {spelt(name)} is followed by {what} that is not its value. Write "
                "variables out, and keep the quotes around JSON; --from - reads the command from "
                "standard input."
            )
        if not words and not self._is_switch(name) and (dotted or name in self.parameters):
            raise BadInput(
                f"--from: {spelt(name)} has no value. Was it a variable that is not set?"
            )

    def _value(self, name: str, keys: list[str], words: list[str]) -> Any:
        if not words:
            return True
        if name == "model":
            return words[0]
        if keys and keys[-1].endswith("+"):
            return words[0].split(",")
        items = [self._item(name, word) for word in words]
        return items if len(items) > 1 else items[0]

    def _item(self, name: str, word: str) -> Any:
        if (size := self.size(name, word)) is not None:
            return size
        if word.lower() in ("true", "false"):
            return values.flag(word)
        try:
            return json.loads(word)
        except (ValueError, RecursionError):
            if word.startswith(("{", "[")) and not unexpanded(word):
                raise BadInput(
                    f"--from: the value of {spelt(name)} is not JSON. If your shell removed its "
                    "quotes, use --from - and paste the command into standard input."
                ) from None
            return word

    def _is_switch(self, name: str) -> bool:
        return name.startswith("no_") or bool(self.switches.fullmatch(name))


def spelt(name: str) -> str:
    """As a message names the flag."""
    return "the model" if name == "model" else "--" + name.replace("_", "-")


def _without_secrets(table: dict[str, Any], path: str, deployment: Deployment) -> dict[str, Any]:
    kept = {}
    for key, value in table.items():
        if isinstance(value, dict) and not names_secret(key):
            kept[key] = _without_secrets(value, f"{path}.{key}", deployment)
        elif holds_secret(key, value):
            deployment.omit(f"{path}.{key}", Omission.SECRET)
        else:
            kept[key] = value
    return kept


def _merged(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    both = {key: old[key] + new[key] for key in new if _are_lists(old.get(key), new[key])}
    return old | {key: _merged(old.get(key), value) for key, value in new.items()} | both


def _are_lists(*items: object) -> bool:
    return all(isinstance(item, list) for item in items)
