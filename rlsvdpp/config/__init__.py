"""YAML files and overrides become one frozen, typed Config."""

from rlsvdpp.config.loading import config_yaml, load_config, with_overrides
from rlsvdpp.config.schema import Config

__all__ = ["Config", "config_yaml", "load_config", "with_overrides"]
