"""For each package, how its objects of format 1 become those of format 2."""
