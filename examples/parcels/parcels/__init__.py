"""Prices for parcels. An example project with three deliberate faults."""
