// Draws the shapes of shapes.py. layout.py says where they go, and pdf.py supplies them.
#let data = json("data.json")
#let smallest = data.smallest * 1mm
// Smaller type is in black ink alone, since it would blur if the plates were slightly out of register.
#let smallest-in-colour = 9pt
#let palette = data.palette.pairs().map(((name, parts)) => {
  (name, if parts.len() == 4 { cmyk(..parts.map(ink => ink / 255 * 100%)) } else { rgb(..parts) })
}).to-dict()
#let alignments = (left: left, right: right, top: top, horizon: horizon, bottom: bottom)

#set document(date: none)
#set page(width: data.size.at(0) * 1mm, height: data.size.at(1) * 1mm, bleed: data.surround * 1mm, margin: 0pt)
// Contextual alternates would turn 2x3 into 2×3, and -> into an arrow.
#set text(font: data.fonts, fallback: false, fill: palette.black, features: (calt: 0), overhang: false)
#set par(leading: 0.45em, linebreaks: "simple")
#set block(spacing: 0pt)

// What stands between two places at which a line may end. Some scripts need no space for that.
#let unspaced = "\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\u{3000}-\u{30ff}\u{ff00}-\u{ffef}"
#let word = regex("[^ \n" + unspaced + "]+")
#let after-hyphen = regex("-\p{L}")
#let pieces(words) = words.replace(after-hyphen, found => "- " + found.text.slice(1)).matches(word).map(each => each.text)

// A word that is wider than the room may be hyphenated anywhere.
#let breakable(words, is-too-wide) = words.replace(word, found => {
  if pieces(found.text).any(is-too-wide) { found.text.clusters().join("\u{ad}") } else { found.text }
})

#let flag-if-small(words, size) = if size < 0.99 * smallest { [#metadata(("small", words)) <fault>] }

// The largest size, down to `least`, at which the words fit. Also those words, cut if `may-cut` and they must be.
#let fitted(words, width, height, size, weight, may-cut) = {
  let text = text.with(weight: weight)
  let widest = calc.max(1pt, ..pieces(words).map(piece => measure(text(10pt, piece)).width))
  let unbroken = 9.9pt * (width / widest)
  let must-break = unbroken < smallest
  size = calc.min(size, if must-break { 2 * smallest } else { unbroken })
  let body(words, size) = if must-break { breakable(words, piece => measure(text(size, piece)).width > width) } else { words }
  // The measured height ends at the last baseline.
  let overflows(words, size) = measure(text(size, body(words, size)), width: width).height + 0.15 * size > height
  let least = if may-cut { smallest } else { 1pt }
  while size > least and overflows(words, size) {
    size = calc.max(0.92 * size, if size > smallest { smallest } else { least })
  }
  let (shown, kept) = (words, words.clusters())
  while may-cut and size <= least and kept.len() > 1 and overflows(shown, size) {
    kept = kept.slice(0, int(0.9 * kept.len()))
    shown = kept.join().trim() + "…"
  }
  (size: size, body: body(shown, size), is-cut: shown != words)
}

#let Panel(width, height, shape) = rect(
  width: width, height: height, fill: palette.at(shape.fill), radius: shape.radius * 1mm,
)

#let Picture(width, height, shape) = image(shape.file + data.picture_ending, width: width, height: height, fit: "contain")

#let Words(width, height, shape) = {
  set text(weight: shape.weight)
  context {
    let (size, body, is-cut) = fitted(shape.text, width, height, shape.size * 1mm, shape.weight, shape.item != none)
    let fill = if size < smallest-in-colour { "black" } else { shape.fill }
    if is-cut { [#metadata(("cut", shape.item)) <fault>] }
    flag-if-small(shape.text, size)
    let placed = align(alignments.at(shape.across) + alignments.at(shape.down), text(size, palette.at(fill), body))
    // Black in place of white needs a ground that it can be read on.
    block(width: width, height: height, fill: if fill != shape.fill { palette.white }, outset: 0.2 * size, placed)
  }
}

#let Tag(width, height, shape) = context {
  // One line, made smaller until it fits with its padding.
  let fitting(body, size) = calc.min(size, size * (width / (measure(text(size, body)).width + 0.7 * size)))
  // Wording takes several lines if that gives larger type.
  let lettered(words, weight, size, height) = {
    let line = (size: fitting(text(weight: weight, words), size), body: words)
    if line.size == size or pieces(words) == (words,) { return line }
    let wrapped = fitted(words, width - 0.6 * size, height - 0.4 * size, size, weight, false)
    if wrapped.size > line.size { (size: wrapped.size, body: wrapped.body) } else { line }
  }
  let (size, body) = lettered(shape.price, 800, shape.size * 1mm, shape.price_height * 1mm)
  let price = text(weight: 800, body)
  flag-if-small(shape.price, size)
  let (ground, ink) = if shape.on_brand or size < smallest-in-colour { ("highlight", "black") } else {
    ("brand", "on-brand")
  }
  let radius = 0.18 * size
  let tag = box(
    fill: palette.at(ground), radius: (rest: radius, top-right: if shape.was == "" { radius } else { 0pt }),
    inset: (x: 0.3 * size, y: 0.28 * size), text(size, palette.at(ink), price),
  )
  let offer = if shape.was != "" {
    let struck(words) = text(weight: 500, strike(stroke: 0.07em, words))
    let (saving, size) = (text(weight: 800, shape.saving), shape.was_size * 1mm)
    let words = struck(shape.was) + h(0.45em) + saving
    if shape.saving == "" or shape.is_stacked {
      let room = height - shape.price_height * 1mm - if shape.is_stacked { 1.2 * size } else { 0pt }
      let was = lettered(shape.was, 500, size, room)
      size = fitting(saving, was.size)
      words = if shape.is_stacked { saving + linebreak() } + struck(was.body)
    } else { size = fitting(words, size) }
    box(
      fill: palette.at(if ground == "brand" { "highlight" } else { "ground" }), radius: (top: radius),
      inset: (x: 0.3 * size, y: 0.28 * size), flag-if-small(shape.was, size) + text(size, words),
    )
  }
  block(width: width, height: height, align(right + bottom, stack(offer, tag)))
}

#let draw = (Panel: Panel, Picture: Picture, Words: Words, Tag: Tag)
// A shape that several pages share is made once.
#let drawn = data.shapes.map(((kind, width, height, shape)) => draw.at(kind)(width * 1mm, height * 1mm, shape))

#for shapes in data.pages {
  page(for (x, y, index) in shapes { place(dx: x * 1mm, dy: y * 1mm, drawn.at(index)) })
}
