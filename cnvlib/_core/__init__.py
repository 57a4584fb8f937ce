"""The data model and the helpers that every stage uses. Nothing here is public by this path."""
