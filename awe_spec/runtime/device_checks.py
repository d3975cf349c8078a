"""Checking the fast paths before a device's first task, once for each device and library version."""

import logging
from collections.abc import Mapping
from pathlib import Path

import torch
from filelock import FileLock

import awe_spec
from awe_spec.core.hashing import digest
from awe_spec.core.notes import read_note, write_note
from awe_spec.core.workspace import Workspace
from awe_spec.models.acceleration.checks import Check, check_paths
from awe_spec.models.acceleration.fast_paths import FastPath, paths_on
from awe_spec.models.cuda_support import driver_version
from awe_spec.models.device import describe_device
from awe_spec.runtime.environment import library_versions

log = logging.getLogger(__name__)

_checked_in_this_process: set[tuple[FastPath, torch.device]] = set()


def switch_off_faulty_paths(device: torch.device, workspace: Workspace) -> None:
    paths = [path for path in paths_on(device) if (path, device) not in _checked_in_this_process]
    if not paths:
        return
    note = _note_of(device, workspace)
    note.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(note.with_suffix(".lock")):  # of several workers, one checks and the others read
        problems = read_note(note) or {}
        if unknown := [path for path in paths if path.name not in problems]:
            level = logging.DEBUG if device.type == "cpu" else logging.INFO  # a CPU's takes no time
            log.log(level, "Checking the fast paths on %s. This is done once.", device)
            checks = check_paths(unknown, device)
            remember(checks, device, workspace)
            problems |= {name: check.problem for name, check in checks.items()}
    for path in paths:
        _checked_in_this_process.add((path, device))
        if problem := problems[path.name]:
            path.switched_off.add(device)
            announce_switched_off(path, device, problem)


def announce_switched_off(path: FastPath, device: torch.device, problem: str) -> None:
    log.warning(
        "The fast path %s is off on %s: %s. Going on without it. `awe-spec doctor` checks it again.",
        path.name,
        device,
        problem,
    )


def remember(checks: Mapping[str, Check], device: torch.device, workspace: Workspace) -> None:
    """Store what the checks found, so that this device and these libraries are checked once."""
    note = _note_of(device, workspace)
    found = {name: check.problem for name, check in checks.items() if check.conclusive}
    write_note(note, (read_note(note) or {}) | found)


def _note_of(device: torch.device, workspace: Workspace) -> Path:
    # `verify` works in an empty cache inside the usual one. What is known of the machine still holds there.
    usual = Workspace(workspace.root).cache
    cache = usual if workspace.cache.is_relative_to(usual) else workspace.cache
    driver = [driver_version(), torch.version.cuda] if device.type == "cuda" else []
    machine = digest([awe_spec.__version__, library_versions(), describe_device(device), driver])
    return cache / "fast-paths" / f"{machine[:16]}.json"
