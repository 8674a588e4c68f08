"""Base models, which predict a rating from a user, an item and perhaps a time."""
