// Keeps the library buildable until it has sources.
