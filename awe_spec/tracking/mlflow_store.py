"""Opening the MLflow store: the one that MLFLOW_TRACKING_URI names, or else the workspace's own."""

import logging
import os
import re
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from awe_spec.core.errors import AweSpecError, root_cause
from awe_spec.core.files import replacing
from awe_spec.core.workspace import Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient


def external_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def experiment_name(name: str) -> str:
    """Databricks takes only a path in its workspace, and every workspace there has the folder /Shared."""
    on_databricks = (external_uri() or "").partition("://")[0] == "databricks"
    return os.environ.get("AWE_SPEC_EXPERIMENT_PREFIX", "/Shared/awe-spec-" if on_databricks else "") + name


def database_uri(path: Path) -> str:
    """SQLAlchemy decodes the path, so a `%20` or a `?` in a folder's name would lead it elsewhere."""
    return f"sqlite:///{quote(path.as_posix(), safe='/: ')}"


@contextmanager
def writing(workspace: Workspace) -> Iterator[None]:
    """One writer at a time, and MLflow's failures as advice."""
    from mlflow.exceptions import MlflowException
    from sqlalchemy.exc import SQLAlchemyError

    try:
        with workspace.mutex("mlflow"):
            yield
    except (MlflowException, SQLAlchemyError) as cause:
        uri = external_uri()
        remedy = (
            "Check the server, unset MLFLOW_TRACKING_URI, or add --no-mlflow."
            if uri
            else "Check the disk, then run `awe-spec rebuild-mlflow`."
        )
        message = (
            f"Cannot log to MLflow at {uri or workspace.mlflow_database} ({root_cause(cause)}). {remedy}"
        )
        raise AweSpecError(re.sub(r"//[^/@\s]+@", "//", message)) from None  # no passwords


def open_client(workspace: Workspace) -> MlflowClient:
    # MLflow's seven retries would take minutes to report a server that is down.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    from mlflow import MlflowClient

    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.WARNING)
    if uri := external_uri():
        return MlflowClient(uri)
    if not workspace.mlflow_database.is_file():
        _create_database(workspace)
    elif not os.access(workspace.mlflow_database, os.W_OK):
        raise AweSpecError(
            f"{workspace.mlflow_database}: is read-only. Make it writable, or add --no-mlflow."
        )
    return MlflowClient(database_uri(workspace.mlflow_database))


def _create_database(workspace: Workspace) -> None:
    """Built aside and then renamed, since MLflow cannot open one that was killed half made."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
    from sqlalchemy import Engine, event

    def without_syncing(connection: object, _: object) -> None:
        """Its migrations would wait for the disk hundreds of times. Once at the end is as safe."""
        if not isinstance(connection, sqlite3.Connection):  # the listener hears the whole program's engines
            return
        if connection.execute("pragma database_list").fetchone()[2].endswith(scratch.name):
            connection.execute("pragma synchronous = off")

    with replacing(workspace.mlflow_database) as scratch, ExitStack() as undo:
        event.listen(Engine, "connect", without_syncing)
        undo.callback(event.remove, Engine, "connect", without_syncing)
        SqlAlchemyStore(database_uri(scratch), "mlflow-artifacts:/").engine.dispose()
        with scratch.open("rb+") as file:
            os.fsync(file)


def set_aside_if_damaged(workspace: Workspace) -> Path | None:
    """Rename a database that no longer opens, and return its new path."""
    database = workspace.mlflow_database
    with workspace.mutex("mlflow"):
        if external_uri() or not database.is_file():
            return None
        with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(database)) as connection:
            if connection.execute("pragma quick_check").fetchone() == ("ok",):
                return None
        return database.rename(database.with_name(f"{database.name}.damaged-{uuid.uuid4().hex[:6]}"))
