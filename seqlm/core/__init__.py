"""Errors, argument checks and files: what every other package needs. Internal."""
