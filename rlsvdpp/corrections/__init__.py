"""Corrections, which add a value learned on a user's past to a base prediction."""
