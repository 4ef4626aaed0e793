"""TOSA 1.0. `table.py` has its rows, and the other files hold the functions that those rows name."""
