_target_: grounding.data.readers.Odvg
