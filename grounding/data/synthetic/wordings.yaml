# The wordings of the synthetic captions. A bracket marks a phrase, and a {name} is filled in.
# Each list is drawn from evenly, so a repeated entry is more common. No run trains on `held_out`, which checks the rest.

# For each way to single one out: the words that go before its noun, and those that go after.
singling_out:
  side:
    adjective:
      train: ["{side}", "{side}", "{side}", "{side}most", "{side}most", "{side}most", "{side}-hand", "far {side}",
        "{side} side", "extreme {side}", "{side} most", "very {side}"]
      held_out: ["{side}-most"]
    tail:
      train: ["on the {side}", "on the {side}", "to the {side}", "at the {side}", "on {side}", "on the {side} side",
        "on the far {side}", "furthest to the {side}", "on the {side} of the picture",
        "at the {side} edge of the photo", "first from the {side}", "that is on the {side}", "standing on the {side}",
        "in the {side} half of the image", "farthest {side}", "at {side}", "further {side}", "more to the {side}",
        "closest to the {side} edge", "in the {side} part of the frame", "located on the {side} side of the photo",
        "on our {side}", "on the {side}", "on {side}", "{side}", "far {side}", "to {side}", "on far {side}"]
      held_out: ["toward the {side}-hand side", "who is over to the {side}", "seen at far {side}"]
  ranked:
    adjective:
      train: ["{ordinal} {side}most", "{ordinal}-from-{side}", "{figure} {side}"]
      held_out: ["{ordinal}-to-{side}"]
    tail:
      train: ["{ordinal} from the {side}", "{ordinal} from the {side}", "{ordinal} from {side}",
        "{figure} from {side}", "that is {ordinal} from the {side}", "who is {ordinal} from the {side}",
        "standing {ordinal} from the {side}", "in {ordinal} place from the {side}", "{figure} from the {side}",
        "{ordinal} counting from the {side}"]
      held_out: ["{ordinal} in line from the {side}"]
  top corner:
    adjective:
      train: ["top {side}", "top {side}", "upper {side}"]
      held_out: ["top-{side}"]
    tail:
      train: ["top {side}", "on top {side}", "in the top {side} corner", "at the upper {side}"]
      held_out: ["toward the top {side}"]
  bottom corner:
    adjective:
      train: ["bottom {side}", "bottom {side}", "lower {side}"]
      held_out: ["bottom-{side}"]
    tail:
      train: ["bottom {side}", "on bottom {side}", "in the bottom {side} corner", "at the lower {side}"]
      held_out: ["toward the bottom {side}"]
  middle:
    adjective:
      train: [middle, middle, center, central]
      held_out: [centre]
    tail:
      train: [in the middle, in the center, in middle, in center, between the others, at the center]
      held_out: [in between]
  top:
    adjective:
      train: [top, upper, highest, topmost, higher]
      held_out: [uppermost]
    tail:
      train: [at the top, on top, higher up, at the top of the picture]
      held_out: [near the top]
  bottom:
    adjective:
      train: [bottom, lower, lowest, bottommost]
      held_out: [lowermost]
    tail:
      train: [at the bottom, on the bottom, lower down, at the bottom of the picture]
      held_out: [near the bottom]
  large:
    adjective:
      train: [larger, larger, larger, largest, bigger, bigger, biggest, big, large, massive, bigger-looking]
      held_out: [huge]
    tail:
      train: [that is larger, that looks biggest, that takes up the most space, which is the largest,
        who appears bigger, that is bigger in size, that fills more of the picture, with the larger size]
      held_out: [of greater size]
  small:
    adjective:
      train: [smaller, smaller, smaller, smallest, smallest, littlest, tiniest, small, littler, smaller-looking]
      held_out: [tiny]
    tail:
      train: [that is smaller, that looks smallest, that takes up the least space, which is the smallest,
        who appears smaller, that is smaller in size, that fills less of the picture, with the smaller size]
      held_out: [of lesser size]
  tall:
    adjective:
      train: [taller, tallest, tall]
      held_out: [towering]
    tail:
      train: [that is taller, who is tallest]
      held_out: [of greater height]
  short:
    adjective:
      train: [shorter, shortest, short]
      held_out: [least tall]
    tail:
      train: [that is shorter, who is shortest]
      held_out: [of lesser height]
  near:
    adjective:
      train: [nearest, closest, closest, closer, nearer, front, front, foreground]
      held_out: [frontmost]
    tail:
      train: [in front, in the foreground, closest to the camera, at the front, up front, closest to us]
      held_out: [nearest to us]
  far:
    adjective:
      train: [farthest, furthest, distant, farther, rear, back]
      held_out: [most distant]
    tail:
      train: [in the back, in back, in the background, farthest from the camera, in the distance]
      held_out: [far away]

singled_out:
  train: ["[the {adjective} {noun}]", "[the {adjective} {noun}]", "[the {adjective} {noun}]",
    "[the {adjective} {noun}]", "[the {adjective} {noun}]", "[the {noun}] {tail}", "[the {noun}] {tail}",
    "[the {noun}] {tail}", "[the {noun}] {tail}", "[{adjective} {noun}]", "[{noun}] {tail}", "[{adjective} {noun}]",
    "[{noun}] {tail}", "[{adjective} {noun}]", "[{noun}] {tail}", "[the {noun} {tail}]", "[{noun} {tail}]",
    "[{a_noun}] {tail}"]
  held_out: ["[the {adjective} {noun}]", "[the {noun}] {tail}", "[that {noun} {tail}]"]

counted:
  train: ["[the {ordinal} {noun}] from the {side}", "[the {ordinal} {noun}] from the {side}",
    "[the {ordinal} {noun}] from the {side}", "[{ordinal} {noun}] from {side}", "[{ordinal} {noun}] from the {side}",
    "[the {ordinal} {noun}] on the {side}", "[the {ordinal} {noun} from the {side}]",
    "from the {side}, [the {ordinal} {noun}]", "[the {ordinal} {noun}] counting from the {side}",
    "[{ordinal} {noun}] on {side}"]
  held_out: ["[the {ordinal} {noun}] starting at the {side}", "going from the {side}, [the {ordinal} {noun}]"]

# For an adjective that compares, such as "larger". The plural in it must not be taken for the answer.
picked_from:
  train: ["[the {adjective} of the {count} {nouns}]", "[the {adjective} of the {nouns}]",
    "[the {adjective} {noun}] of the {count}", "[the {adjective} one of the {nouns}]",
    "of the {count} {nouns}, [the {adjective} {noun}]"]
  held_out: ["[the {adjective} of these {nouns}]"]

place_first:
  train: ["on the {side} is [{a_noun}]", "on the {side}, [the {noun}]", "to the {side} there is [{a_noun}]"]
  held_out: ["at the {side} we see [{a_noun}]"]

contrasted:
  train: ["[the {noun}] {tail} and [the {noun}] {other_tail}", "[{a_noun}] {tail} looks at [{a_noun}] {other_tail}",
    "[the {adjective} {noun}] is next to [the {other_adjective} {noun}]",
    "[the {adjective} {noun}] and [the other one]"]
  held_out: ["[one {noun}] {tail}, with [another] {other_tail}"]

beside:
  train: ["[{a_noun}] to the {side} of [another {noun}]", "[the {noun}] {side} of [the other {noun}]"]
  held_out: ["[one {noun}] on the {side} side of [a second {noun}]"]

# The words that lead from a thing to what it wears, holds, has or looks like.
links:
  wears:
    affirmed:
      train: [with, with, with, that has, who has, having, in, in, in, wearing, wearing, dressed in, who is wearing,
        who wears]
      held_out: [clad in, that has on]
    denied:
      train: [without, without, without, with no, with no, that has no, who has no, that does not have,
        who doesn't have, lacking, missing, not with, having no, minus, but no, w/o, not wearing, not wearing, not in,
        who is not wearing, who isn't wearing, wearing no, who doesn't wear, who wears no, not dressed in]
      held_out: [who lacks, that hasn't got, not clad in]
  holds:
    affirmed:
      train: [with, with, with, that has, who has, having, holding, carrying, who is holding, using]
      held_out: [who has got, together with]
    denied:
      train: [without, without, without, with no, with no, that has no, who has no, that does not have,
        who doesn't have, lacking, missing, not with, having no, minus, but no, w/o, not holding, not carrying,
        who is not holding, who isn't carrying, holding no, not using]
      held_out: [who lacks, that hasn't got, who carries no]
  has:
    affirmed:
      train: [with, with, with, that has, who has, having]
      held_out: [who has got]
    denied:
      train: [without, without, without, with no, with no, that has no, who has no, that does not have,
        who doesn't have, lacking, missing, not with, having no, minus, but no, w/o]
      held_out: [who lacks, that hasn't got]
  looks:
    affirmed:
      train: [that is, which is, that's, colored]
      held_out: [that looks]
    denied:
      train: [that is not, that is not, which is not, that isn't, that's not, not]
      held_out: [which doesn't look]

described:
  train: ["[{a_noun}] {link} [{item}]", "[the {noun}] {link} [{item}]", "[{a_noun}] {link} [{item}]",
    "[the {noun}] {link} [{item}]", "[{a_noun}] {link} [{item}]", "[the {noun}] {link} [{item}]",
    "[{noun}] {link} [{item}]", "[{noun}] {link} [{bare_item}]", "[the {noun}] {link} [{bare_item}]"]
  held_out: ["[that {noun}] {link} [{item}]", "[one {noun}] {link} [{item}]"]

# As one phrase, as a data set of referring expressions gives it.
described_whole:
  train: ["[{a_noun} {link} {item}]", "[the {noun} {link} {item}]", "[{noun} {link} {bare_item}]"]
  held_out: ["[one {noun} {link} {item}]"]

# A garment stands for its wearer.
by_garment:
  train: ["[{bare_item}]", "[{bare_item}]", "[{bare_item}]", "[{bare_item} {noun}]", "[{noun} {bare_item}]"]
  held_out: ["[{noun}, {bare_item}]"]

# After a pronoun.
verbs:
  wears:
    train: [wears, is wearing, is wearing, has, is dressed in, is in, also wears, has on]
    held_out: [sports]
  holds:
    train: [holds, is holding, has, carries, is carrying, is using]
    held_out: [clutches]
  has:
    train: [has]
    held_out: [shows]

another:
  train: ["another {noun}", "another {noun}", "the other {noun}", "a second {noun}", "{a_noun}"]
  held_out: ["a different {noun}"]

meets:
  train: [beside, next to, and, near, with, stands by, looks at, is close to, plays with, watches, works near]
  held_out: [alongside, faces]

one:
  train: ["[{a_noun}]", "[{a_noun}]", "[one {noun}]", "[one of the {nouns}]", "[a single {noun}]"]
  held_out: ["[any one {noun}]"]

all:
  train: ["[every {noun}]", "[all the {nouns}]", "[all {nouns}]", "[each {noun}]", "[the {nouns}]", "[{nouns}]",
    "[{noun}]", "[{noun}]", "[{count} {nouns}]"]
  held_out: ["[all of the {nouns}]", "[every single {noun}]", "[these {count} {nouns}]"]

so_many:
  train: ["[{count} {nouns}]", "[{count} {nouns}]", "[the {count} {nouns}]", "[all {count} {nouns}]"]
  held_out: ["[those {count} {nouns}]"]

some_of:
  train: ["[the {count} {nouns}] {tail}", "[the {count} {nouns}] {tail}", "[{count} {nouns}] {tail}",
    "[the {count} {adjective} {nouns}]", "[the {adjective} {count} {nouns}]", "[the {count} {nouns} {tail}]"]
  held_out: ["[those {count} {nouns}] {tail}"]

# The words that lead from a thing to the landmark that it is picked out by.
relations:
  nearest:
    train: [nearest, nearest, nearest to, closest to, closest to, closer to, nearer to, next to, right next to, beside,
      near, close to, by, that is closest to, who is nearest, which is nearer to, standing closest to]
    held_out: [right by, that is the least far from]
  farthest:
    train: [farthest from, farthest from, furthest from, furthest from, farther from, further from, far from, away from,
      farthest away from, furthest away from, that is farthest from, who is further away from, far away from]
    held_out: [most distant from, that is a long way from]
  side:
    train: ["to the {side} of", "to the {side} of", "to the {side} of", "{side} of", "on the {side} of",
      "just to the {side} of", "directly {side} of", "that is to the {side} of", "standing to the {side} of",
      "on the {side} side of", "at the {side} of"]
    held_out: ["immediately {side} of", "who is off to the {side} of"]
  above:
    train: [above, above, over, just above, that is above, higher than]
    held_out: [directly over]
  below:
    train: [below, below, under, beneath, just below, that is below, lower than]
    held_out: [underneath]

related:
  train: ["[the {noun}] {link} [{item}]", "[the {noun}] {link} [{item}]", "[the {noun}] {link} [{item}]",
    "[{a_noun}] {link} [{item}]", "[{noun}] {link} [{bare_item}]", "[{noun}] {link} [{item}]"]
  held_out: ["[that {noun}] {link} [{item}]"]

part_of:
  train: ["[the {item}] of [the {noun}]", "[the {item}] of [the {noun}]", "[the {item}] of [{a_noun}]"]
  held_out: ["[the {item}] of [this {noun}]"]

# Before a real caption's clause, by the form of its verb: "blows a whistle" or "blowing a whistle".
acting:
  finite:
    train: ["[The {noun}]", "[The {noun}]", "[the {noun}] who", "[the {noun}] that", "[{a_noun}]", "[One {noun}]"]
    held_out: ["[This {noun}]"]
  participle:
    train: ["[The {noun}]", "[the {noun}]", "[The {noun}] is", "[the {noun}] who is", "[the {noun}] that is", "[{noun}]",
      "[{a_noun}]"]
    held_out: ["[This {noun}] is"]

# A caption may stand in the {} of these two.
requests:
  train: ["where is {}?", "find {}", "show me {}", "point to {}.", "a photo of {}", "can you see {}?", "locate {}"]
  held_out: ["please mark {}", "I am looking for {}."]

statements:
  train: ["{} .", "{}.", "{} is looking away.", "{} can be seen here .", "there is {}", "{} is standing outside .",
    "{} waits."]
  held_out: ["{} caught my eye."]
