"""The page on which people label their own photos, while the model learns from them."""
