# A detection set leaves nothing out, so it teaches absence and order best. Its photos get more captions than others.
coco:
  format: coco
  root: ???
  images: null
  name: null
  compose:
    captions: 24
    absent: 10
    logic: 30
    owners: 4
    relations: 36
