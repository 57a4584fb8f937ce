"""Affymetrix's files: scans, chip designs and probe sequences."""
