"""Delimited text: opening it, finding its table, parsing its fields and writing it."""
