# The short names of our own parts. A group's _target_ may name any other class in their place: see docs/extending.md.
builtin:
  data: # by data.format
    scenes: grounding.data.scenes.Scenes
    flickr30k: grounding.data.readers.Flickr30k
    jsonl: grounding.data.readers.JsonLines
    mdetr: grounding.data.readers.Mdetr
    refcoco: grounding.data.readers.RefCoco
    coco: grounding.data.readers.Coco
    yolo: grounding.data.readers.Yolo
    voc: grounding.data.readers.Voc
  regions: # by regions.kind
    owlvit: grounding.regions.owl.Owl
    owlv2: grounding.regions.owl.Owl
    shapes: grounding.regions.shapes.ShapeExtractor
    imported: grounding.regions.imported.source.ImportedRegions
  network: # by model.architecture
    default: grounding.model.ours.grounder.Grounder
    paper: grounding.model.network.PaperGrounder
    zero_shot: grounding.model.ours.grounder.ZeroShot
  targets: # by model.labels
    soft: grounding.model.targets.SoftTargets
    hard: grounding.model.targets.HardTargets
