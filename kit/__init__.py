"""A Kaggle competition kit: from photographs to a scored, tracked submission."""

import os

# The libraries read these when they are imported, so they are set before any of them is.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
