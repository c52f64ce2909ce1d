"""Pollination service from source maps."""
