"""What `ctxfold inspect` shows: each call's history beside its view."""
