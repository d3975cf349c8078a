"""The names that specs use for methods, and how every endpoint pairs with every rule."""

import importlib
import inspect
import marshal
import pkgutil
import sys
from collections.abc import Callable
from functools import cache
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from traceback import extract_tb

from awe_spec.core.errors import SpecError
from awe_spec.core.hashing import digest, file_digest
from awe_spec.methods.base import Endpoint, Method
from awe_spec.methods.rule import Rule

ENTRY_POINT_GROUP = "awe_spec.methods"

_methods: dict[str, type[Method]] = {}
_rules: dict[str, type[Rule]] = {}
_names: dict[type, str] = {}
_sources: dict[type, str] = {}
_files: dict[str, Path] = {}


def register[Registered: type[Method] | type[Rule]](name: str) -> Callable[[Registered], Registered]:
    """Make a Method or a Rule available to specs."""

    def decorate(cls: Registered) -> Registered:
        table: dict[str, type] = _rules if issubclass(cls, Rule) else _methods
        if table.get(name.lower(), cls).__module__ != cls.__module__:
            raise SpecError(
                f"{cls.__module__} registers '{name}', which {table[name.lower()].__module__} already has. "
                "Rename one."
            )
        table[name.lower()] = cls
        _names[cls] = name.lower()
        if not cls.__module__.startswith("awe_spec."):
            _sources[cls] = _source_digest(cls)
        return cls

    return decorate


def load_plugin(file: str | Path) -> None:
    """Run a Python file that registers methods or rules, so that specs can name them."""
    path = Path(file).resolve()
    name = f"awe_spec_plugin_{path.stem}"  # so that it hides no installed module
    if _files.get(name, path) != path:
        raise SpecError(f"{file}: has the same name as the plug-in {_files[name]}. Rename one.")
    if name in _files:
        return
    if not path.is_file() or path.suffix != ".py":
        raise SpecError(f"{file}: there is no such Python file. Name the .py file that registers the method.")
    _import_all()
    found = spec_from_file_location(name, path)
    assert found and found.loader
    sys.modules[name] = module = module_from_spec(found)
    try:
        found.loader.exec_module(module)
    except Exception as cause:
        lines = [frame.lineno for frame in extract_tb(cause.__traceback__) if frame.filename == str(path)]
        place = f"{file}:{lines[-1]}" if lines else file
        raise SpecError(
            f"{place}: the plug-in fails with {type(cause).__name__}: {cause}. Fix it."
        ) from cause
    if not any(cls.__module__ == name for cls in _names):
        raise SpecError(f"{file}: registers no method or rule. Decorate its class with @register('NAME').")
    _files[name] = path


def plugin_file(part: Method | Rule) -> Path | None:
    """The file that it was loaded from, if `load_plugin` did that."""
    return _files.get(type(part).__module__)


def _source_digest(cls: type) -> str:
    try:
        return file_digest(Path(inspect.getfile(cls)))
    except OSError, TypeError:  # typed into a notebook or a prompt
        functions = [value.__code__ for value in vars(cls).values() if inspect.isfunction(value)]
        return digest([marshal.dumps(code.replace(co_filename="")).hex() for code in functions])


def name_of(part: Method | Rule) -> str:
    """The name that it was registered under."""
    return _names[type(part)]


def code_of(part: Method | Rule) -> list[object]:
    """Identifies the code. Outside code is also hashed, so that an edit never meets a stale result."""
    return [name_of(part), part.version, _sources.get(type(part))]


def origin_of(part: Method | Rule) -> dict[str, str] | None:
    """A plug-in's file or module, and its package and version if it was installed as one."""
    if type(part) not in _sources:
        return None
    if file := plugin_file(part):
        return {"file": file.name}
    module = type(part).__module__
    for plugin in entry_points(group=ENTRY_POINT_GROUP):
        if plugin.dist and plugin.module.partition(".")[0] == module.partition(".")[0]:
            return {"module": module, "package": plugin.dist.name, "version": plugin.dist.version}
    return {"module": module}


def available() -> dict[str, tuple[type[Method], type[Rule] | None]]:
    """Every name a spec can use, with its method and its rule for alpha."""
    _import_all()
    names: dict[str, tuple[type[Method], type[Rule] | None]] = {}
    for name, method in _methods.items():
        for rule_name, rule in _rules.items() if issubclass(method, Endpoint) else ():
            names[f"wise-{name}-oracle" if rule_name == "oracle" else f"{rule_name}-{name}"] = method, rule
    return names | {name: (method, None) for name, method in _methods.items()}


@cache
def _import_all() -> None:
    for module in pkgutil.walk_packages([str(Path(__file__).parent)], f"{__package__}."):
        importlib.import_module(module.name)
    for plugin in entry_points(group=ENTRY_POINT_GROUP):
        try:
            plugin.load()
        except Exception as cause:
            raise SpecError(
                f"The method plug-in '{plugin.value}' does not import ({cause!r}). Fix or uninstall it."
            ) from cause
