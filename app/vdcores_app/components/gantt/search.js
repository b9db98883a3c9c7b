// Finding micro-ops by operator, opcode or tensor.

// By label, whether it holds every word.
function matchingLabels(trace, search) {
  const words = search.toLowerCase().split(/\s+/);
  return trace.labels.map(({ operator, opcode, tensor }) => {
    const text = `${trace.operators[operator].name} ${opcode} ${tensor}`.toLowerCase();
    return words.every((word) => text.includes(word));
  });
}

function countMatches(trace, search) {
  const matching = matchingLabels(trace, search);
  return trace.labelled.reduce((sum, count, label) => sum + count * matching[label], 0);
}

// The match that starts next after the span `after`, going round at the end. The SMs shown come first.
function nextMatch(trace, options, after) {
  const matching = matchingLabels(trace, options.search);
  const earlier = (one, other) => (trace.start[one] - trace.start[other] || one - other) < 0;
  const earliest = (rows, wanted) => {
    let found;
    for (const { first, stop } of rows) {
      for (let span = first; span < stop; span++) {
        if (matching[trace.label[span]] && wanted(span) && (found === undefined || earlier(span, found))) found = span;
      }
    }
    return found;
  };
  const among = (rows) => earliest(rows, (span) => earlier(after, span)) ?? earliest(rows, () => true);
  const shown = smsShown(trace, options).flatMap((sm) => trace.lanes.map((_, lane) => rowOf(trace, sm, lane)));
  return among(shown) ?? among(trace.rows);
}
