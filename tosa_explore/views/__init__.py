"""Stills and widgets. They show what the other layers worked out, and decide nothing themselves."""
