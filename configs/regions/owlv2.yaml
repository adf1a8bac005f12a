kind: owlv2
model: google/owlv2-base-patch16-ensemble
