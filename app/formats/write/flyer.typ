// A masthead, a grid of cards and a footer. pdf.py supplies the data.
#let data = json(bytes(sys.inputs.data))
#let (width, height) = data.size.map(side => side * 1mm)
#let bleed = data.bleed * 1mm
#let unit = calc.sqrt((width / 210mm) * (height / 297mm)) * 1mm // a millimetre on A4
#let (margin, gap) = (calc.max(10 * unit, 5mm), 3 * unit)
#let (masthead, footer) = ((if data.subline == "" { 34 } else { 40 }) * unit, calc.max(8 * unit, 6mm))
#let area = (width: width - 2 * margin, height: height - masthead - 6 * unit - footer - margin)
#let smallest = 5.5pt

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

#let price(card, room, size, fill) = text(weight: 800, fill: fill, tracking: -0.02em, single-line(card.price, room, size))

#let text-card(card, room, scale, featured) = {
  let top-space = 0pt
  if card.category != "" {
    let size = calc.max(0.052 * scale, smallest)
    top-space = 0.73 * size + 0.065 * scale
    let label = single-line(card.category, room.width, size)
    place(text(weight: 800, tracking: 0.07em, fill: if featured { on-colour } else { muted }, label))
  }
  let bottom-space = if card.price == "" { 0pt } else { 0.215 * scale }
  let rest = (width: room.width, height: room.height - top-space - bottom-space)
  set text(fill: on-colour) if featured
  let size = (if card.price == "" { 0.135 } else { 0.115 }) * scale
  place(dy: top-space, fitted(card.title, rest, size))
  place(bottom + left, price(card, room.width, 0.2 * scale, if featured { on-colour } else { accent }))
}

#let picture(card, ..size) = image(card.picture, fit: "contain", ..size)

#let picture-card(card, room, scale, has-prices) = {
  if room.width > 1.5 * room.height {
    let side = calc.min(room.height, 0.46 * room.width)
    let rest = (width: room.width - side - 0.08 * scale, height: room.height)
    place(picture(card, width: side, height: room.height))
    place(right, block(..rest, align(left, text-card(card, rest, calc.min(scale, 1.2 * rest.width), false))))
  } else {
    let size = calc.max(calc.min(0.075 * scale, 5 * unit), 6.5pt)
    let title = (width: room.width, height: 2.1 * size)
    let below = title.height + if has-prices { 2 * size } else { 0pt }
    place(picture(card, width: room.width, height: room.height - below - 0.7 * size))
    place(dy: room.height - below, fitted(card.title, title, size))
    place(bottom + left, price(card, room.width, 1.9 * size, accent))
  }
}

#let framed(card, size, scale, featured, has-prices) = {
  let inset = 0.075 * scale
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
  let (columns, rows, spare) = best-grid(shown.len(), if has-pictures { 0.85 } else { 1.2 })
  let share(whole, parts) = (whole - (parts - 1) * gap) / parts
  let cell = (width: share(area.width, columns), height: share(area.height, rows))
  let scale = calc.min(cell.width, 1.15 * cell.height)
  for (index, card) in shown.enumerate() {
    let is-first = index < columns - spare
    let slot = if is-first { index } else { index + spare }
    let size = (..cell, width: if is-first { share(area.width, columns - spare) } else { cell.width })
    place(
      dx: calc.rem(slot, columns) * (size.width + gap),
      dy: calc.quo(slot, columns) * (size.height + gap),
      framed(card, size, scale, index == 0 and not has-pictures, has-prices),
    )
  }
}

#let frame = {
  place(dx: -bleed, dy: -bleed, rect(width: width + 2 * bleed, height: masthead + bleed, fill: colour))
  place(dx: margin, block(height: masthead - 8 * unit, align(bottom, {
    set text(fill: on-colour)
    text(weight: 800, tracking: -0.025em, fitted(data.headline, (..area, height: 15 * unit), 16 * unit))
    if data.subline != "" { v(4.5 * unit) + fitted(data.subline, (..area, height: 5 * unit), 5 * unit) }
  })))
  let room = (width: area.width - calc.max(22 * unit, 16mm), height: footer - 2 * unit)
  place(bottom + left, dx: margin, dy: -margin, text(fill: muted, fitted(data.small_print, room, 2.6 * unit)))
}

#for sheet in data.pages {
  page({
    frame
    place(dx: margin, dy: masthead + 6 * unit, block(..area, cards(sheet.cards)))
    place(bottom + right, dx: -margin, dy: -margin, text(calc.max(2.8 * unit, 6pt), weight: 800, sheet.code))
  })
}
