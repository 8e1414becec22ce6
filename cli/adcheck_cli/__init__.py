"""The `adcheck` command."""
