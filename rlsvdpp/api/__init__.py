"""The one place that orchestrates. The command line and the Python functions both call it."""
