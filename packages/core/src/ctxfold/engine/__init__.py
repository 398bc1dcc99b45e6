"""One model call: resume the last layout, advance it over the new messages, record it, and render the view."""
