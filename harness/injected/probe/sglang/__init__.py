"""Phases, graph sizes and SGLang's own figures, from an unmodified SGLang."""
