"""The public exception types."""


class TooLargeError(ValueError, MemoryError):
    """Raised if an operation would exceed a memory, disk or size limit, or fills a GPU's memory."""


class ModelFileError(ValueError):
    """Raised if a file is corrupt, is not an xorcube file, or has a newer format version."""
