"""The one view of a conversion, for a notebook and for a report. Python writes it, and one script steers it."""
