// What lies under the pointer, as the cells of the tooltip.

const REACH = 2; // pixels within which a span counts as pointed at

function describePoint(scene, x, y) {
  if (y < OVERVIEW.bottom) return describeMoment(scene, x);
  const band = scene.layout.bands.find(({ top, height }) => top <= y && y < top + height);
  const span = band ? spanAt(scene, band, x, y) : undefined;
  return span === undefined ? [] : describeSpan(scene.trace, band, span);
}

// The nearest busy span on the pointer's track; failing that, the span whose wait is there.
function spanAt(scene, band, x, y) {
  const { trace } = scene;
  const time = timeAt(scene, x);
  const track = Math.floor((y - band.top) / band.trackHeight);
  let nearest = timeAt(scene, x + REACH) - time;
  let busy, waiting;
  const [first, stop] = spansBetween(trace, band.row, time - nearest, time + nearest);
  for (let span = first; span < stop; span++) {
    const start = trace.start[span];
    const distance = Math.max(start - time, time - start - trace.busy[span], 0);
    if (distance <= nearest && (!band.strip || trace.track[span] === track)) [busy, nearest] = [span, distance];
    if (time < start && time >= start - trace.first_wait[span] - trace.second_wait[span]) waiting ??= span;
  }
  return busy ?? waiting;
}

function describeSpan(trace, band, span) {
  const { operator, opcode, tensor } = trace.labels[trace.label[span]];
  const start = trace.start[span];
  const waits = [
    [trace.first_wait[span], trace.first_cause[span]],
    [trace.second_wait[span], trace.second_cause[span]],
  ].filter(([time]) => time > 0);
  const waitKey = ([time, cause]) => {
    const { name, colour } = trace.causes[cause];
    return keyElement({ name: `${formatTime(time)} for ${name}`, colour });
  };
  return cells(trace.operators[operator], [
    ["micro-op", `${opcode} (instruction ${trace.instruction[span]}, tile ${trace.tile[span]})`],
    ["core", `${trace.lanes[band.lane]} on SM ${band.sm}`],
    ["layer", trace.looped.has(operator) && `${trace.iteration[span]}`],
    ["moves", tensor && `${formatBytes(trace.bytes[span])} of ${tensor}`],
    ["busy", `${formatTime(trace.busy[span])}, from ${formatTime(start)} to ${formatTime(start + trace.busy[span])}`],
    ...(waits.length ? waits.map((wait) => ["waited", waitKey(wait)]) : [["waited", "for nothing"]]),
  ]);
}

function describeMoment(scene, x) {
  const { trace } = scene;
  const bins = binsOfPixel(scene, x - GUTTER);
  const bin = commonestLeader(trace, ...bins);
  return cells(trace.operators[trace.leader[bin]], [
    ["layer", trace.looped.has(trace.leader[bin]) && `${trace.leader_pass[bin]}`],
    ["time", formatTime(timeAt(scene, x))],
    ["loading", `${formatNumber(meanOf(trace.loading_gb_s, ...bins))} GB/s`],
    ["computing", `${formatNumber(meanOf(trace.computing_centi_sms, ...bins) / 100, 1)} of ${trace.sms} SMs`],
  ]);
}

function cells(title, rows) {
  const pair = ([name, value]) => [textElement(name, "name"), value instanceof Node ? value : textElement(value)];
  return [keyElement(title), ...rows.filter(([, value]) => value).flatMap(pair)];
}
