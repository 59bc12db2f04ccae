"""Reads many runs as a history: their order, their steps and their creep. Prunes a store."""
