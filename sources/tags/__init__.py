"""Takes tags out of cells, however they were typed, printed or stored."""
