"""Image packing, unpacking and augmentation."""
