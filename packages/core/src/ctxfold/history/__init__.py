"""A history as the core reads it, and the record of what was sent for it."""
