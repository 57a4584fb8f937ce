"""What users know of their markers and samples: manifests, sheets and GC content."""
