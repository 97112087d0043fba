"""One writer a format. Each gives the bytes of its file."""
