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

// A word that is wider than the room may break anywhere.
#let breakable(words, size, width) = words.split(" ").map(word => {
  if measure(text(size, word)).width > width { word.clusters().join(h(0pt) + box()) } else { word }
}).join(" ")

// The largest size, down to `least`, at which the words fit. Also those words, cut if `may-cut` and they must be.
#let fitted(words, width, height, size, may-cut) = {
  let widest = calc.max(1pt, ..words.split(" ").map(word => measure(text(10pt, word)).width))
  let unbroken = 9.9pt * (width / widest)
  let must-break = unbroken < calc.max(0.65 * size, smallest)
  if not must-break { size = calc.min(size, unbroken) }
  let body(words, size) = if must-break { breakable(words, size, width) } else { words }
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
    let (size, body, is-cut) = fitted(shape.text, width, height, shape.size * 1mm, shape.item != none)
    let fill = if size < smallest-in-colour { "black" } else { shape.fill }
    if is-cut { [#metadata(shape.item) <cut>] }
    let placed = align(alignments.at(shape.across) + alignments.at(shape.down), text(size, palette.at(fill), body))
    // Black in place of white needs a ground that it can be read on.
    block(width: width, height: height, fill: if fill != shape.fill { palette.white }, outset: 0.2 * size, placed)
  }
}

#let Tag(width, height, shape) = context {
  // One line, made smaller until it fits with its padding.
  let fitting(body, size) = calc.min(size, size * (width / (measure(text(size, body)).width + 0.7 * size)))
  let price = text(weight: 800, shape.price)
  let size = fitting(price, shape.size * 1mm)
  let (ground, ink) = if shape.on_brand or size < smallest-in-colour { ("highlight", "black") } else {
    ("brand", "on-brand")
  }
  let radius = 0.18 * size
  let tag = box(
    fill: palette.at(ground), radius: (rest: radius, top-right: if shape.was == "" { radius } else { 0pt }),
    inset: (x: 0.3 * size, y: 0.28 * size), text(size, palette.at(ink), price),
  )
  let offer = if shape.was != "" {
    let words = text(weight: 500, strike(stroke: 0.07em, shape.was))
    let with-saving = words + h(0.45em) + text(weight: 800, shape.saving)
    if shape.saving != "" and fitting(with-saving, shape.was_size * 1mm) >= smallest { words = with-saving }
    let size = fitting(words, shape.was_size * 1mm)
    box(
      fill: palette.at(if ground == "brand" { "highlight" } else { "ground" }), radius: (top: radius),
      inset: (x: 0.3 * size, y: 0.28 * size), text(size, words),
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
