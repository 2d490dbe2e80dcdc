// Sets the blocks of document.py. They arrive as JSON strings, which Typst never reads as markup.
#let blocks = json(bytes(sys.inputs.blocks))
#let (ink, soft, rule) = (rgb("#1c2733"), rgb("#55626f"), rgb("#e6eaee"))
#let tones = (
  good: (rgb("#0f6b68"), rgb("#e9f4f3")),
  bad: (rgb("#b3382c"), rgb("#fbecea")),
  open: (rgb("#8a5a00"), rgb("#fdf4e0")),
)
#let mono(words) = text(font: "DejaVu Sans Mono", size: 6.8pt, words)

#set document(title: blocks.at(0).text, date: none)
#set page(paper: "a4", margin: (x: 2.2cm, y: 2cm), footer: context text(size: 8.5pt, fill: soft)[
  #blocks.at(0).text #h(1fr) #counter(page).display("1 of 1", both: true)
])
#set text(font: "Libertinus Serif", size: 11pt, fill: ink, lang: "en")
#show heading: set block(above: 1.5em, below: 0.8em)
#show heading.where(level: 1): set text(size: 14pt)
#show heading.where(level: 2): set text(size: 11.5pt)
#show regex("[0-9a-f]{64}"): digest => box(digest.text.slice(0, 32)) + box(digest.text.slice(32))

#let set-table(it) = {
  let is-id(index) = it.columns.at(index).starts-with("#")
  let widest(index) = calc.max(0, ..it.rows.map(row => row.at(index).len()))
  let stretching = range(it.columns.len()).filter(index => not is-id(index)).sorted(key: widest).last()
  let width(index) = if is-id(index) and it.columns.len() > 2 { 140pt } else if index == stretching { 1fr } else { auto }
  set text(size: 9.3pt)
  table(
    columns: range(it.columns.len()).map(width),
    inset: (left: 0pt, right: 7pt, y: 3.6pt),
    stroke: (_, y) => (bottom: if y == 0 { 0.8pt + ink } else { 0.5pt + rule }),
    table.header(..it.columns.map(name => strong(name.trim("#")))),
    ..it.rows
      .map(row => row.enumerate().map(((index, cell)) => table.cell(breakable: false, if is-id(index) { mono(cell) } else { cell })))
      .flatten(),
  )
}

#for it in blocks {
  if it.kind == "title" { block(below: 0.9em, text(size: 21pt, weight: "bold", it.text)) }
  else if it.kind == "heading" { heading(level: 1, it.text) }
  else if it.kind == "subheading" { heading(level: 2, it.text) }
  else if it.kind == "paragraph" { par(it.text) }
  else if it.kind == "note" { par(text(size: 9.5pt, fill: soft, it.text)) }
  else if it.kind == "command" { block(width: 100%, inset: 9pt, fill: rgb("#f2f4f6"), raw(it.text)) }
  else if it.kind == "break" { pagebreak(weak: true) }
  else if it.kind == "list" { list(..it.rows.map(row => row.at(0))) }
  else if it.kind == "table" { set-table(it) }
  else if it.kind == "facts" {
    grid(columns: (92pt, 1fr), gutter: 12pt, ..it.rows.map(row => (strong(row.at(0)), row.at(1))).flatten())
  } else if it.kind == "figure" {
    block(breakable: false, image(bytes(it.text), format: "svg", width: 100%, alt: it.label) + text(size: 9.5pt, fill: soft, it.label))
  } else if it.kind == "verdict" {
    let (tone, wash) = tones.at(it.tone)
    block(width: 100%, inset: 13pt, spacing: 1.5em, fill: wash, stroke: (left: 4.5pt + tone))[
      #block(below: 0.8em, text(size: 17pt, weight: "bold", fill: tone, it.label))
      #it.text
    ]
  }
}
