"""Takes results out of an output folder: as files, WebDataset, CSV or XMP sidecars."""
