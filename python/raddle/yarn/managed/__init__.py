"""A managed master: one that YARN starts in a container, and starts again if that is lost."""
