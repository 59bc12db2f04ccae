"""One module per output. All work from results alone, with no GPU, torch or Ray."""
