"""What we add to the paper. Until one is switched on, none of its code runs.

| Extension | Switched on by | It adds |
|---|---|---|
| null_label, presence | `null_label` | A label for "not in the photo", its loss, and a decoding step |
| negation, counting | `reasons` | A head each, with their loss terms |
| instances | `instances` | A head, its loss term, and a decoding step |
| voting | `voting`, `voting_weight` | A decoding step, and a loss term |
| entities | Captions that the linker has read | A decoding step |
| ensemble | `members` | Several networks, whose mean scores form the CRF |

A head takes the scores so far and gives them back with an entry in `Scores.extras`.
"""
