"""`kit ui`."""

import os
import socket
import sys
from typing import Annotated
from urllib.parse import quote, urlencode

from cyclopts import Parameter, validators

from kit.cli.console import out
from kit.errors import UserError
from kit.runtime import store
from kit.runtime.tracking import COMPETITION, KIND

HOST = "127.0.0.1"
# The page loads 100 runs, nested ones included, so one study's trials would hide every other run.
RUNS_PAGE = {"workflowType": "machine_learning", "searchFilter": f"tags.`{KIND}` != 'trial'"}


def ui(
    *,
    port: Annotated[
        int, Parameter(help="The local port.", validator=validators.Number(gte=1, lte=65535))
    ] = 5000,
) -> None:
    uri = store.shared_uri()
    if uri and uri.startswith("http"):
        out.print("MLFLOW_TRACKING_URI names a server. Open that address in a browser.")
        return
    if not uri and not (store.folder() / "mlflow.db").exists():
        raise UserError("There are no runs in this folder yet. `kit demo` or `kit run` makes some.")
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise UserError(
            f"Port {port}: {os.strerror(error.errno or 0)}. Try another --port."
        ) from None
    out.print(f"The MLflow UI is starting at http://{HOST}:{port}. Ctrl-C stops it.")
    query = urlencode(RUNS_PAGE, quote_via=quote)
    for experiment in store.connect().search_experiments():
        if COMPETITION in experiment.tags:
            page = f"#/experiments/{experiment.experiment_id}/runs?{query}"
            out.print(f"Runs of {experiment.name}: http://{HOST}:{port}/{page}")
    settings = {
        "MLFLOW_BACKEND_STORE_URI": uri or store.local_uri(),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # Its workers would take a gigabyte.
        "PYTHONWARNINGS": "ignore",
    }
    options = ["--host", HOST, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    options += ["--default-artifact-root", store.artifact_root()]
    options += ["--uvicorn-opts", "--log-level warning"]
    command = [sys.executable, "-m", "mlflow", "server", *options]
    os.execve(sys.executable, command, os.environ | settings)
