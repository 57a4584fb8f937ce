"""The ``cnvlib`` command."""
