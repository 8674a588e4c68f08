"""From a config to typed results: search, cached fits, executors and run folders."""
