"""Finds the wrong line of a derivative, by trying edits of it until one passes the checker."""
