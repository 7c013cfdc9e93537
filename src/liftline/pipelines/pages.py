"""A project's MLflow and Prefect pages."""

import logging
import threading
import webbrowser
from contextlib import ExitStack

from liftline.data.credentials import without_passwords
from liftline.mlflow_config.connection import connect
from liftline.pipelines.campaign import Campaign
from liftline.pipelines.orchestration import prefect_api
from liftline.pipelines.servers import LOOPBACK, free_port, running

log = logging.getLogger(__name__)


def show_pages(campaign: Campaign, mlflow_port: int, prefect_port: int, *, browser: bool) -> None:
    """Start whichever of the two has no server of its own, and stay until interrupted."""
    tracking = campaign.tracking
    uri, server = tracking.tracking_uri(campaign.project), None
    with ExitStack() as stack:
        if not uri.startswith(("http", "databricks")):
            port = free_port(mlflow_port)
            with connect(tracking, campaign.project):
                pass  # creates a new project's database whole
            # By environment, since a command line shows its passwords to every user.
            settings = {
                "MLFLOW_BACKEND_STORE_URI": uri,
                "MLFLOW_REGISTRY_STORE_URI": tracking.registry_uri or uri,
                "MLFLOW_ARTIFACTS_DESTINATION": str(campaign.state / "artifacts"),
                "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            }
            arguments = ["server", "--host", LOOPBACK, "--port", str(port), "--workers", "1"]
            output = campaign.state / "mlflow.log"
            server = stack.enter_context(running("mlflow", arguments, port, settings, output))
        api = stack.enter_context(prefect_api(campaign.state, port=prefect_port))
        if server:
            server.wait("/health")
        pages = {"MLflow": server.url if server else uri, "Prefect": api.removesuffix("/api")}
        for name, url in pages.items():
            log.info("%s: %s", name, without_passwords(url))
            if browser:
                webbrowser.open(url)
        log.info("Ctrl-C stops.")
        threading.Event().wait()
