"""Calls, regions and genes, in the formats of other tools."""
