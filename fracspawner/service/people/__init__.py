"""People across renames and deletions in the hub, and merging, exporting and erasing them."""
