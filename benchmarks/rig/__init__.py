"""What the benchmarks share: their photos and pages, a web server, and the timing of commands."""
