"""Questions about real photos whose answers follow from public annotations. They are asked through `Predictor`."""
