"""YAML as plain values, with the line that each came from.

Every scalar stays text until a field's type says otherwise. So `1e-5` is a number where one is
expected, while a name such as `no` or `007` is never changed.
"""

from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from awe_spec.core.errors import SpecError

MAX_DEPTH, MAX_VALUES = 20, 100_000
NO_BREAK = "\N{NO-BREAK SPACE}".encode()
Place = tuple[str | int, ...]


class YamlTree:
    """A YAML document as plain values, with the line on which each stands."""

    def __init__(self, content: bytes | str, origin: str) -> None:
        self.origin = origin
        self._content = content if isinstance(content, bytes) else content.encode()
        self.lines: dict[Place, int] = {}
        self._count = 0
        parser = YAML(typ="safe", pure=True)
        parser.max_depth = MAX_DEPTH
        try:
            root = parser.compose(content)
        except MarkedYAMLError as cause:
            raise SpecError(self._syntax_message(cause)) from None
        except AssertionError:  # how the parser refuses a version
            raise SpecError(f"{origin}:1: not a known version of YAML. Remove the %YAML line.") from None
        except YAMLError:
            raise SpecError(f"{origin}: not UTF-8 text. Save it as UTF-8.") from None
        self.value = None if root is None else self._plain(root, ())

    def _syntax_message(self, cause: MarkedYAMLError) -> str:
        problem = str(cause.problem).partition("\n")[0]
        if "\\t" in problem:
            problem, remedy = "a tab", "YAML is indented with spaces. Replace the tab."
        elif "'`'" in problem:
            problem, remedy = "a Markdown code fence", "Remove the lines with ```."
        elif spaces := [
            number for number, line in enumerate(self._content.splitlines(), 1) if NO_BREAK in line
        ]:
            return (
                f"{self.origin}:{spaces[0]}: not valid YAML (a non-breaking space). Retype the line's spaces."
            )
        elif "depth" in problem:
            problem, remedy = f"nested over {MAX_DEPTH} deep", "Flatten it."
        else:
            remedy = (
                "Check the indentation, and put single quotes around text with {}, colons or backslashes."
            )
        line = f":{cause.problem_mark.line + 1}" if cause.problem_mark else ""
        return f"{self.origin}{line}: not valid YAML ({problem}). {remedy}"

    def _plain(self, node: Node, place: Place) -> Any:
        self._count += 1
        self.lines.setdefault(place, node.start_mark.line + 1)
        if self._count > MAX_VALUES or len(place) > MAX_DEPTH:
            raise self._error(
                node,
                f"over {MAX_VALUES:,} values or {MAX_DEPTH} levels, once any aliases expand. Split the spec.",
            )
        if isinstance(node, ScalarNode):
            return None if str(node.tag).endswith(":null") else node.value
        if isinstance(node, MappingNode):
            return self._mapping(node, place)
        return [self._plain(item, (*place, index)) for index, item in enumerate(node.value)]

    def _mapping(self, node: MappingNode, place: Place) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise self._error(key, "a key must be plain text. Put quotes around text with {}.")
            if key.value in own:
                raise self._error(
                    key, f"'{key.value}' is already set on line {self.lines[(*place, key.value)]}. Keep one."
                )
            self.lines[(*place, key.value)] = key.start_mark.line + 1
            own[key.value] = self._plain(value, (*place, key.value))
        bases = own.pop("<<", [])
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                raise self._error(node, "<< must name a mapping.")
            merged = base | merged
        return merged | own

    def _error(self, node: Node, message: str) -> SpecError:
        return SpecError(f"{self.origin}:{node.start_mark.line + 1}: {message}")
