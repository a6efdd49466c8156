"""Tests that share one run of the story."""
