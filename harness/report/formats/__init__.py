"""What `report` writes. Each module has `SUFFIXES`, and `render(run, **options)` for the text."""
