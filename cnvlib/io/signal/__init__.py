"""Signal files: recognising their layout, reading them, and gathering a cohort."""
