# Train on further data sets too, with +mix.NAME.format=FORMAT +mix.NAME.root=DIR. See docs/data.md.
{}
