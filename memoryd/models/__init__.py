"""The models that memoryd runs or calls."""

import os

# Each library reads its variable as it is imported, which only this package's modules do.
# ONNX Runtime would save an id for this machine and report to Microsoft. Hugging Face's libraries
# would report their use, and name torch and the coding agent that runs them in each download.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
