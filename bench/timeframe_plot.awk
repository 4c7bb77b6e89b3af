# Draws the histograms of two samplers' JSON reports, the unstaggered and the staggered, as SVG.

function read_bins(panel, key,    text, words, count, i) {
  text = $0
  sub(".*\"" key "\": ", "", text)
  sub(/\]\].*/, "", text)
  gsub(/[^0-9]+/, " ", text)
  count = split(text, words, " ") / 2
  for (i = 1; i <= count; ++i) {
    from[panel, NR, i] = words[2 * i - 1] / 1000
    found[panel, NR, i] = words[2 * i]
  }
  bins[panel, NR] = count
  if (!(panel in least) || from[panel, NR, 1] < least[panel]) least[panel] = from[panel, NR, 1]
  if (from[panel, NR, count] > most[panel]) most[panel] = from[panel, NR, count]
}

function round_step(wanted,    step, i) {
  for (step = 1; step < wanted; ++i) step *= i % 3 == 1 ? 2.5 : 2
  return step
}

function label(x, y, anchor, text) {
  printf "<text x=\"%.0f\" y=\"%.0f\" text-anchor=\"%s\">%s</text>\n", x, y, anchor, text
}

# Both runs are counted again into the same bars.
function draw(panel, left, title,    step, first, span, width, bar, tallest, run, i, at, height) {
  step = round_step((most[panel] - least[panel]) / 6)
  first = int(least[panel] / step) * step
  span = (int((most[panel] - first) / step) + 1) * step
  width = step / 10
  for (run = 1; run <= 2; ++run) {
    for (i = 1; i <= bins[panel, run]; ++i) {
      at = int((from[panel, run, i] - first) / width)
      if ((bar[run, at] += found[panel, run, i]) > tallest) tallest = bar[run, at]
    }
  }
  for (run = 1; run <= 2; ++run) {
    for (at = 0; at < span / width; ++at) {
      if (height = 180 * bar[run, at] / tallest)
        printf "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" fill=\"%s\" opacity=\"0.7\"/>\n",
          left + 340 * at * width / span, 230 - height, 340 * width / span, height, colour[run]
    }
  }
  printf "<path d=\"M%d 50V230h340\" fill=\"none\" stroke=\"black\"/>\n", left
  for (at = 0; at <= span; at += step) label(left + 340 * at / span, 246, "middle", first + at)
  label(left - 5, 55, "end", tallest)
  label(left - 5, 232, "end", 0)
  label(left + 170, 268, "middle", title)
}

{
  read_bins(1, "build_times")
  read_bins(2, "intervals")
}

END {
  split("#d55e00 #0072b2", colour)
  split("unstaggered staggered", name)
  print "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 820 280\" font-family=\"sans-serif\" font-size=\"12\">"
  print "<rect width=\"820\" height=\"280\" fill=\"white\"/>"
  for (run = 1; run <= 2; ++run) {
    printf "<rect x=\"%d\" y=\"14\" width=\"12\" height=\"12\" fill=\"%s\" opacity=\"0.7\"/>\n", 190 + 120 * run, colour[run]
    label(208 + 120 * run, 25, "start", name[run])
  }
  draw(1, 45, "Frames by building time, ms")
  draw(2, 455, "Parts by interval from one sender at one builder, ms")
  print "</svg>"
}
