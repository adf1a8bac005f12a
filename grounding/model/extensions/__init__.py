"""What we add to the paper. `model=paper` switches them all off.

| Extension | Switched on by | It adds |
|---|---|---|
| null_label, presence | `null_label` | A label for "not in the photo", its loss, and a decoding step |
| negation, counting | `reasons` | A head each, with their loss terms |
| relations, numbers | `relations` | A head that adds to τ, and one that adds to the instances |
| instances | `instances` | A head, its loss term, and a decoding step |
| voting | `voting`, `voting_weight` | A decoding step, and a loss term |
| entities | `entities` | A decoding step, for pronouns and "another" |

A head takes the scores so far and gives them back with an entry in `Scores.extras`.
"""
