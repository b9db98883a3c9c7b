"""From a tensor graph to verified bytes: fuse, lower, place, encode, verify."""
