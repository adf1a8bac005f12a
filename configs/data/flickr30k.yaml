_target_: grounding.data.readers.Flickr30k
