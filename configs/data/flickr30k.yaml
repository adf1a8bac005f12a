format: flickr30k
