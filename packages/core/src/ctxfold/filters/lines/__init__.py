"""Filters that work line by line. Several may act on one output, as one command may run several tools."""
