"""Phases, graph sizes and vLLM's own figures, from an unmodified vLLM."""
