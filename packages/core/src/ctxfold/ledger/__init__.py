"""Keeps the record of what each call cost."""
