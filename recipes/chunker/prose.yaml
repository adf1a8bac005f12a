# The sentences of the synthetic text that trains the chunker and the linker, in the form of the grounder's wordings.yaml.
# A bracket marks a phrase. It holds a role, which paragraphs.py fills, or words that name nothing to point at.

# What stands for {image}, {quality} and the like.
fillers:
  image:
    train: [the image, the image, this image, the photo, this photo, the picture, this picture, the photograph,
      this photograph, the scene, this scene, the shot, the frame, the view, the black-and-white photo, the close-up,
      this candid shot, the illustration, the video still, the portrait]
    held_out: [this snapshot, the still]
  quality:
    train: [mood, atmosphere, lighting, light, composition, tone, setting, focus, angle, perspective, color palette,
      contrast, exposure, style, feel, vibe, impression, depth of field, framing, weather, energy, effect, theme,
      resolution, texture, arrangement, interaction, activity, action, layout, balance, scale, quality, context,
      environment, pace, detail, sunlight, color scheme, appearance]
    held_out: [ambience, aesthetic, viewpoint, spirit]
  feeling:
    train: [joy, calm, peace, warmth, motion, movement, excitement, intimacy, fun, freedom, togetherness, tension,
      energy, concentration, interest, curiosity, nostalgia, adventure, depth, community, friendship, solitude,
      happiness, urgency, pride, care, attention, ease, enthusiasm, everyday life, culture]
    held_out: [serenity, wonder, drama]
  time:
    train: [day, afternoon, morning, evening, moment, summer day, winter morning, weekend, occasion, time, night,
      outing, season, spring afternoon, vacation, experience, winter scene, urban scene, outdoor setting]
    held_out: [autumn evening, holiday, instant]
  place:
    train: [the background, the foreground, the left, the right, the center, the middle, the distance, the far left,
      the left side, the right side, the left side of the image, the right side of the frame, the center of the frame,
      the top of the picture, the bottom right corner, the edge of the photo, the upper left, the lower half,
      the right edge of the picture, the back, the front]
    held_out: [the far right of the shot, the middle distance]
  adjective:
    train: [calm, warm, bright, soft, relaxed, lively, peaceful, quiet, happy, sunny, natural, dim, busy, casual,
      playful, serious, festive, vibrant, muted, shallow, sharp, balanced, dynamic, friendly, cloudy, hazy, beautiful,
      typical, cold, dramatic, simple, pleasant, overall, general]
    held_out: [lazy, cheerful, gloomy, tranquil]

# Before a caption.
openings:
  train: ["[{image}] shows", "[{image}] shows", "[{image}] depicts", "[{image}] captures", "[{image}] features",
    "in [{image}],", "in [{image}], we see", "in [{image}], [there] is", "[this] is [a photo] of",
    "[this] is [an image] of", "[it] is [a picture] of", "[there] is", "[I] can see", "here [we] have",
    "[{image}] appears to show", "on [a {adjective} {time}],", "[{image}] captures [a {adjective} {time}] with",
    "[a photograph] of", "[a close-up] of"]
  held_out: ["[{image}] portrays", pictured here is, "[{image}] presents"]

remarks:
  train: ["[the {quality}] is {adjective}", "[the overall {quality}] is {adjective} and {adjective}",
    "[the {quality}] of [{image}] is {adjective}", "[{image}] conveys [a sense of {feeling}]",
    "overall, [{image}] has [a {adjective} {quality}]", "[it] is [a {adjective} {time}]",
    "[it] appears to be [a {adjective} {time}]", "[the {adjective} {quality}] suggests [a {adjective} {time}]",
    "[there] is [a feeling of {feeling}]",
    "[the {quality}] is {adjective}, giving [{image}] [a {adjective} {quality}]",
    "[{image}] is full of [{feeling}] and [{feeling}]",
    "[the {adjective} {quality}] adds to [the {adjective} {quality}]", "[{image}] was taken on [a {adjective} {time}]",
    "[the {quality}] draws [the eye] to [{place}]", "[it] looks like [a {adjective}, {adjective} {time}]",
    "[{image}] captures [a moment of {feeling}]", "[the viewer] senses [{feeling}]", "[the colors] are {adjective}",
    "[it] is raining", "[{place}] is blurred", "[{feeling}] fills [{image}]", "[everything] seems {adjective}",
    "[nothing] else stands out", "[the {quality}] creates [a {adjective} {quality}], with [an air of {feeling}]",
    "[it] is hard to tell [the time of day]"]
  held_out: ["[{image}] evokes [{feeling}]", "[the {quality}] feels {adjective}",
    "[a {adjective} {quality}] pervades [{image}]"]

absences:
  train: ["[there] are no [absent] in [{image}]", "[there] are no [absent] or [absent] in [{image}]",
    "[there] are no [absent]", "no [absent] are visible", "no [absent] or [absent] can be seen",
    "[there] is no [absent one]", "no [absent] or [absent]", "[there] is no [absent one] or [absent one] in [sight]",
    "[{image}] does not show any [absent]", "no [absent one] is present", "[I] do not see any [absent]",
    "[there] aren't any [absent]", "[{image}] contains no [absent], [absent] or [absent]",
    "[there] is no [sign] of [absent]", "neither [absent] nor [absent] appear in [{image}]",
    "no other [absent] are around"]
  held_out: ["no [absent] are in [view]", "[{image}] has no [absent] or [absent]"]

# `subject` and `other` have been named before, and `new` has not. (a/b) agrees with the subject's number.
states:
  train: ["[subject] (is/are) smiling", "[subject] (looks/look) {adjective}", "[subject] (is/are) in [{place}]",
    "[subject] (appears/appear) to be resting", "[subject] (is/are) looking at [the camera]",
    "[subject] (seems/seem) {adjective}", "[subject] (is/are) turned away",
    "in [{place}], [subject] (stands/stand) still", "[subject] (is/are) [the focus] of [{image}]",
    "[subject] (waits/wait) with [{feeling}]", "[subject] (is/are) partly hidden", "[subject] (is/are) old and tall",
    "[subject] (pauses/pause), and [subject] (looks/look) down", "[subject] (moves/move) fast"]
  held_out: ["[subject] (has/have) stopped"]

meetings:
  train: ["[subject] (looks/look) at [other]", "[subject] (is/are) next to [other]",
    "[subject] (watches/watch) [other]", "[subject] (is/are) behind [other]", "[subject] (leans/lean) toward [other]",
    "beside [other], [subject] (waits/wait)", "[subject] (is/are) close to [other]",
    "[subject] (touches/touch) [other]", "[subject] (turns/turn) to [other] with [{feeling}]",
    "[subject] (is/are) in front of [other]"]
  held_out: ["[subject] (faces/face) [other]"]

# `item` is what the subject wears or has, and `own item` the same after "his" or "the man's".
belongings:
  train: ["[subject] (is/are) wearing [item]", "[subject] (wears/wear) [item]", "[subject] (has/have) [item]",
    "[subject] (wears/wear) [item] and [item]", "[subject] (has/have) [item], and [own item] can be seen",
    "[own item] stands out", "[own item] is clearly visible", "[own item] catches [the light]",
    "[subject] (is/are) dressed in [item], [item] and [item]", "[I] like [own item]", "[own item] looks {adjective}"]
  held_out: ["[subject] (sports/sport) [item]", "[own item] is in [view]"]

arrivals:
  train: ["[there] is [new] behind [other]", "next to [other] is [new]", "in [{place}], [there] is [new]",
    "on [{place}], [new] stands still", "[new] can be seen in [{place}]", "in front of [other], [new] is visible",
    "[new] is near [other]", "nearby, [new] waits", "[subject] (is/are) looking at [new]", "on [{place}] is [new]",
    "[new] is also there", "[there] is also [new]", "[new] watches [other]", "behind [other], [we] see [new]"]
  held_out: ["[new] appears beside [other]", "further back is [new]"]

joins:
  train: [", and", ", and", ", while", as, and, ", but"]
  held_out: [", whereas"]

# After each of several subjects.
predicates:
  train: [runs, sits, stands, waits, smiles, sleeps, is here, is walking, is playing, is outside, can be seen,
    looks up, is visible, is nearby, passes by, is small, is large, is resting, is talking, jumps, is there too,
    is old]
  held_out: [moves]

# What people type to a detector. A phrase stands in the {}.
commands:
  train: ["where is {}?", "find {}", "show me {}", "point to {}.", "a photo of {}", "can you see {}?", "locate {}",
    "where are {}?", "where's {}", "which one is {}?", "is there {}?", "are there {} here?", "detect {}", "mark {}",
    "find me {}", "give me {}", "could you find {}, please?", "draw a box around {}", "highlight {}", "look for {}",
    "what is {} doing?", "I want {}", "show {}", "tell me where {} is", "segment {}", "how many {} are there?",
    "do you see {}", "select {}", "search for {}.", "identify {}", "please show us {}", "count {}", "help me find {}",
    "where can I find {}?", "point out {}", "box {} for me", "what color is {}?", "is {} visible?", "circle {}",
    "I need {}", "I am trying to find {}", "I'm after {}", "we are searching for {}", "I would like to see {}"]

# Before a noun with no article, these pick one thing out.
picking:
  train: [left, right, left, right, leftmost, rightmost, far left, far right, left-hand, right most, middle, center,
    top left, bottom right, upper right, lower left, topmost, foreground, background, largest, biggest, smallest,
    tallest, shortest, nearest, closest, farthest, highest, lowest, oldest, youngest, darkest, brightest, widest,
    thinnest, fastest, prettiest, cleanest, tiniest, most colorful, least visible, first, second, third, fourth, last,
    second, third, 2nd, 3rd, fifth]
  held_out: [longest, heaviest, furthest, lightest, thickest, newest, fluffiest, dirtiest, ripest, outermost,
    bottommost, centre, sixth, 4th, most distant]

# Names of classes that only look as if they picked one out.
compounds:
  train: [top hat, first aid kit, second hand shop, middle school, right angle, center console, left turn sign, older man,
    forest fire, test tube, chest freezer, guest room, rest area, middle aged man, first responder, younger girl]
  held_out: [bottom bracket, harvest mouse, first class seat, third rail, bird nest box, right whale, west gate]
