_target_: grounding.data.readers.JsonLines
