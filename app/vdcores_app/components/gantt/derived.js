// The two rows that are no virtual core's: an SM's overlap, and the critical path.

const ALONE = { name: "compute alone", colour: "#e0662b" };
const OVERLAPPED = { name: "compute overlapped", colour: "#22a884" };

// The times at which an SM starts and stops moving data, in turn. Starts and ends can be sorted apart.
function movingEdges(trace, sm) {
  const rows = [TILES, OPERANDS, STORE].map((lane) => rowOf(trace, sm, lane));
  const spans = rows.flatMap(({ first, stop }) => Array.from({ length: stop - first }, (_, index) => first + index));
  const starts = Float64Array.from(spans, (span) => trace.start[span]).sort();
  const ends = Float64Array.from(spans, (span) => endOf(trace, span)).sort();
  const edges = [];
  starts.forEach((start, index) => {
    if (start <= edges.at(-1)) edges[edges.length - 1] = ends[index];
    else edges.push(start, ends[index]);
  });
  return edges;
}

// `paint` takes two times and a colour.
function paintOverlap(trace, band, view, paint) {
  const edges = (band.row.moving ??= movingEdges(trace, band.sm));
  const colours = [ALONE, OVERLAPPED].map(toRgb);
  const [first, stop] = spansBetween(trace, band.row, view.from, view.to);
  for (let span = first, passed = 0; span < stop; span++) {
    if (!inBand(trace, band, span)) continue;
    for (let time = trace.start[span], end = endOf(trace, span); time < end; ) {
      while (edges[passed] <= time) passed++;
      const until = Math.min(end, edges[passed] ?? end);
      paint(time, until, colours[passed % 2]);
      time = until;
    }
  }
}

function paintPath(trace, path, palette, paint) {
  for (const [span, released, start, end, cause] of path) {
    if (released < start) paint(released, start, palette.causes[cause]);
    if (start < end) paint(start, end, palette.work(placeOf(trace, span).lane)[trace.label[span]]);
  }
}
