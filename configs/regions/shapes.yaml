_target_: grounding.regions.shapes.ShapeExtractor
