kind: owlvit
model: google/owlvit-base-patch32 # a hub name or a folder
keep: null # boxes to store for an image; null: all 576, at 0.9 MB an image
int8: false # faster on an x86 CPU, with slightly different features in a store of their own
