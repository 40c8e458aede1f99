"""Runs every code block of the README and the manual. docs/install.md has the rules."""
