"""Saved models, and their predictions and lists."""
