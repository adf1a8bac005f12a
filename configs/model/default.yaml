architecture: default # a short name for network._target_
width: 128
dropout: 0.2
attention_layers: 1 # among one phrase's candidates
members: 1 # networks that train side by side, and answer with their mean scores
reads_caption: false # each phrase attends to the rest of its caption
instances: true # also find each single thing that a phrase names
reasons: false # also learn denials, descriptions and order, from compose.logic and compose.captions
labels: soft # soft | hard: a short name for targets._target_
chain: true # false: no τ
context: mlr # the text that τ reads: none | m | mlr | mlrg
regression: true
regression_weight: 10
regression_beta: 0.1 # the offset error at which smooth L1 turns from square to linear
regressed: hits # which candidates learn offsets: hits | best | targets, those that q gives mass
decoder: viterbi # viterbi | smoothing
voting: true # average the decoded box with its near-duplicates, by marginal
voting_iou: 0.5 # lower: boxes that overlap it this much join that average too
voting_weight: 0 # of a loss on that average, which teaches the candidates to vote well
absent_below: 0.19 # a phrase that is less likely to be there is decoded as nowhere, and moves no other
pin_inertia: 0 # the log odds by which a pin must favour another box before a phrase leaves the one that it had
