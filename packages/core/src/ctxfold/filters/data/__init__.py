"""Filters for output that is one whole document: JSON, CSV, XML or HTML."""
