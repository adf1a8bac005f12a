"""The page on which people ground their own photos and correct the boxes."""
