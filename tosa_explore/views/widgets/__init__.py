"""The live views. Importing this package loads ipywidgets."""
