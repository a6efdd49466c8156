"""Runs a node, the Go commands and rowcast for the tests."""
