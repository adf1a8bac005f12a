_target_: grounding.data.readers.Mdetr
