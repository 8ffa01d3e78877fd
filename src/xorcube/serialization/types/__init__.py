"""The stored types of each package. These names and fields are the file format."""
