_target_: grounding.regions.imported.source.ImportedRegions
