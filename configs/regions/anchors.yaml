_target_: grounding.regions.anchors.Anchors
count: 100
