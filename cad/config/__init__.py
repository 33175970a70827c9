"""Typed settings. Their values live in configs/, and a user's file overrides single keys."""
