_target_: grounding.data.readers.RefCoco
