"""Bernoulli bandits: arms, policies and the simulation loop."""
