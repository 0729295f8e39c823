"""Bundles: writing, checking and publishing them."""
