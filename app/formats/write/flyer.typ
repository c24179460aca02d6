// A masthead, a grid of cards and a footer. pdf.py supplies the data.
#let data = json("data.json")
#let (width, height) = data.size.map(side => side * 1mm)
#let bleed = data.bleed * 1mm
#let unit = calc.sqrt((width / 210mm) * (height / 297mm)) * 1mm // a millimetre on A4
#let (margin, gap) = (calc.max(10 * unit, 5mm), 3 * unit)
#let smallest = 5.5pt
#let masthead = (if data.subline == "" { 34 } else { 40 }) * unit
#let small-print = (size: calc.max(2.6 * unit, smallest), width: width - 2 * margin - calc.max(24 * unit, 16mm))
// Terms must not be cut, so the footer has room for them even in capitals.
#let footer-lines = calc.max(1, calc.ceil(0.8 * data.small_print.len() * small-print.size / small-print.width))
#let footer = 4 * unit + 1.25 * footer-lines * small-print.size
#let area = (width: width - 2 * margin, height: height - masthead - 6 * unit - footer - margin)

#let colour = rgb(data.colour)
#let (ink, muted) = (luma(0), luma(90))
#let is-pale = oklab(colour).components().first() > 68%
#let on-colour = if is-pale { ink } else { white }
#let accent = if is-pale { ink } else { colour }
#let tint = colour.lighten(if is-pale { 82% } else { 92% })

#set document(title: data.headline, date: none)
#set page(width: width, height: height, bleed: bleed, margin: 0pt)
// Contextual alternates would turn 2x3 into 2×3, and -> into an arrow.
#set text(font: data.fonts, weight: 500, fill: ink, features: (calt: 0), overhang: false)
#set par(leading: 0.48em, linebreaks: "simple")
#set block(spacing: 0pt)

// Text as large as fits, up to `size`. Only what is still too long at the smallest size is cut.
#let fitted(words, room, size) = context {
  let parts = words.split(" ")
  let size = calc.max(size, smallest)
  let widest = calc.max(1pt, ..parts.map(word => measure(text(10pt, word)).width))
  let unbroken = 9.9pt * (room.width / widest)
  let body(words) = words
  if unbroken >= calc.max(0.65 * size, smallest) { size = calc.min(size, unbroken) } else {
    body = words => words.split(" ").map(word => {
      if measure(text(size, word)).width > room.width { word.clusters().join(h(0pt) + box()) } else { word }
    }).join(" ")
  }
  let overflows(words, size) = measure(text(size, body(words)), width: room.width).height > room.height
  while size > smallest and overflows(words, size) { size = calc.max(0.9 * size, smallest) }
  let (shown, kept) = (words, words.clusters())
  while kept.len() > 1 and overflows(shown, size) {
    kept = kept.slice(0, int(0.9 * kept.len()))
    shown = kept.join().trim() + "…"
  }
  block(width: room.width, text(size, body(shown)))
}

// One line, made smaller until it fits. Nothing is ever cut.
#let single-line(words, room, size) = context {
  let natural = calc.max(1pt, measure(text(size, words)).width)
  box(text(size * calc.min(1, 0.99 * (room / natural)), words))
}

#let price(card, room, size, fill) = text(weight: 800, fill: fill, single-line(card.price, room, size))

#let text-card(card, room, scale, featured) = {
  let top-space = 0pt
  if card.category != "" {
    let size = calc.max(0.052 * scale, smallest)
    top-space = 0.73 * size + 0.065 * scale
    let label = single-line(card.category, room.width, size)
    place(text(weight: 800, tracking: 0.07em, fill: if featured { on-colour } else { muted }, label))
  }
  let bottom-space = if card.price == "" { 0pt } else { 0.23 * scale }
  let rest = (width: room.width, height: room.height - top-space - bottom-space)
  let strong = if featured { on-colour } else { accent }
  set text(fill: on-colour) if featured
  if card.price == "" {
    let title = text(weight: 800, fill: strong, fitted(card.title, rest, 0.14 * scale))
    place(if card.category == "" { horizon } else { bottom } + left, title)
  } else {
    place(dy: top-space, fitted(card.title, rest, 0.115 * scale))
    place(bottom + left, price(card, room.width, 0.2 * scale, strong))
  }
}

#let picture(card, ..size) = image(card.picture, fit: "contain", ..size)

#let picture-card(card, room, scale, has-prices) = {
  if room.width > 1.35 * room.height {
    let side = calc.min(room.height, 0.46 * room.width)
    let rest = (width: room.width - side - 0.08 * scale, height: room.height)
    place(picture(card, width: side, height: room.height))
    place(right, block(..rest, align(left, text-card(card, rest, calc.min(scale, 1.2 * rest.width), false))))
  } else {
    let size = calc.max(calc.min(0.08 * scale, 0.07 * room.height, 5.5 * unit), 6.5pt)
    let title = fitted(card.title, (width: room.width, height: calc.min(4.4 * size, 0.33 * room.height)), size)
    let tag = block(height: 1.45 * size, align(bottom, price(card, room.width, 2 * size, accent)))
    let picture = picture(card, width: 100%, height: 100%)
    block(..room, grid(rows: (1fr, auto), row-gutter: 0.7 * size, picture, title, ..if has-prices { (tag,) }))
  }
}

#let framed(card, size, inset, featured, has-prices) = {
  let scale = calc.min(size.width, calc.min(1.4, 0.75 + 0.3 * size.width / size.height) * size.height)
  let room = (width: size.width - 2 * inset, height: size.height - 2 * inset)
  let frame = block.with(..size, inset: inset, radius: 1.6 * unit)
  if card.picture == "" {
    frame(fill: if featured { colour } else { tint }, text-card(card, room, scale, featured))
  } else {
    frame(stroke: 0.5pt + luma(205), picture-card(card, room, scale, has-prices))
  }
}

// The grid whose cells come nearest to the wanted shape, with few to spare.
#let best-grid(count, shape) = range(1, count + 1).map(columns => {
  let rows = calc.ceil(count / columns)
  let spare = columns * rows - count
  let off = calc.abs(calc.ln((area.width / columns) / (area.height / rows) / shape))
  (columns: columns, rows: rows, spare: spare, cost: off + 0.8 * spare / count)
}).sorted(key: grid => grid.cost).first()

// Spare cells widen the first row's cards, which are the group's best.
#let cards(shown) = {
  let has-pictures = shown.any(card => card.picture != "")
  let has-prices = shown.any(card => card.price != "")
  let shape = if has-pictures { 0.74 } else if has-prices { 1.3 } else { 1.7 }
  let (columns, rows, spare) = best-grid(shown.len(), shape)
  let share(whole, parts) = (whole - (parts - 1) * gap) / parts
  let cell = (width: share(area.width, columns), height: share(area.height, rows))
  let inset = 0.075 * calc.min(cell.width, 1.15 * cell.height)
  for (index, card) in shown.enumerate() {
    let is-first = index < columns - spare
    let slot = if is-first { index } else { index + spare }
    let size = (..cell, width: if is-first { share(area.width, columns - spare) } else { cell.width })
    place(
      dx: calc.rem(slot, columns) * (size.width + gap),
      dy: calc.quo(slot, columns) * (size.height + gap),
      framed(card, size, inset, index == 0 and not has-pictures, has-prices),
    )
  }
}

#let surround = {
  place(dx: -bleed, dy: -bleed, rect(width: width + 2 * bleed, height: masthead + bleed, fill: colour))
  place(dx: margin, block(height: masthead - 8 * unit, align(bottom, {
    set text(fill: on-colour)
    text(weight: 800, tracking: -0.025em, fitted(data.headline, (..area, height: 15 * unit), 16 * unit))
    if data.subline != "" { v(4.5 * unit) + fitted(data.subline, (..area, height: 5 * unit), 5 * unit) }
  })))
  let room = (width: small-print.width, height: footer - 3 * unit)
  place(bottom + left, dx: margin, dy: -margin, text(fill: muted, fitted(data.small_print, room, small-print.size)))
}

#for flyer-page in data.pages {
  page({
    surround
    place(dx: margin, dy: masthead + 6 * unit, block(..area, cards(flyer-page.cards)))
    place(bottom + right, dx: -margin, dy: -margin, text(calc.max(2.8 * unit, 6pt), weight: 800, flyer-page.code))
  })
}
