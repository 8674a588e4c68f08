"""Bandits: policies, the worlds that they play in, and what a click log says of them."""
