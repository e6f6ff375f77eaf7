"""Taking samples, and reporting and comparing what they show."""
