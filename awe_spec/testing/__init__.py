"""Checks that every method must pass, and the tiny models and images that they run on."""
