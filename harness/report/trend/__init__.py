"""A trend in words: for the terminal, and as Markdown. Its page is in `formats/html`."""
