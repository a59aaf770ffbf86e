"""A page on which a small network learns live. `server` serves it, and `export` makes it static."""
