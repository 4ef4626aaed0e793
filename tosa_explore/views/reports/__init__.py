"""The whole story of a conversion, as one HTML page or as a notebook."""
