// Marks what two answers do not share: all that is outside their longest common subsequence.

const MOST_CELLS = 4e6; // of the table below, which then fills in a few hundredths of a second
const WORD_WEIGHT = 4; // so that a shared word is never given up for a few shared spaces

function piecesOf(text, granularity) {
  return Array.from(new Intl.Segmenter("en", { granularity }).segment(text), (one) => one.segment);
}

// For each of two lists, which of its pieces the other lacks.
function unshared(a, b) {
  const lacks = [a.map(() => false), b.map(() => false)];
  let [start, endA, endB] = [0, a.length, b.length];
  while (start < Math.min(endA, endB) && a[start] === b[start]) start++;
  while (start < Math.min(endA, endB) && a[endA - 1] === b[endB - 1]) [endA, endB] = [endA - 1, endB - 1];
  const [rows, width] = [endA - start, endB - start + 1];
  if (rows * width > MOST_CELLS) return null;
  lacks[0].fill(true, start, endA);
  lacks[1].fill(true, start, endB);

  const best = new Uint16Array((rows + 1) * width);
  for (let i = rows - 1; i >= 0; i--) {
    const weight = a[start + i].trim() ? WORD_WEIGHT : 1;
    for (let j = width - 2, at = i * width + j; j >= 0; j--, at--) {
      const same = a[start + i] === b[start + j];
      best[at] = same ? best[at + width + 1] + weight : Math.max(best[at + width], best[at + 1]);
    }
  }
  for (let i = 0, j = 0; i < rows && j < width - 1; ) {
    if (a[start + i] === b[start + j]) lacks[0][start + i++] = lacks[1][start + j++] = false;
    else if (best[(i + 1) * width + j] >= best[i * width + j + 1]) i++;
    else j++;
  }
  return lacks;
}

function showMarked(element, pieces, lacks) {
  const runs = [];
  pieces.forEach((piece, n) => {
    const marked = lacks[n] || (piece === " " && lacks[n - 1] === true && lacks[n + 1] === true);
    if (runs.at(-1)?.marked === marked) runs.at(-1).text += piece;
    else runs.push({ marked, text: piece });
  });
  element.replaceChildren();
  for (const { marked, text } of runs) {
    element.append(marked ? Object.assign(document.createElement("mark"), { textContent: text }) : text);
  }
}

// Word by word, or by sentences and lines if the answers are very long. A blank one has an <i>.
function markDifferences(elements) {
  if (elements.length < 2 || elements.some((element) => element.querySelector("i"))) return;
  for (const granularity of ["word", "sentence"]) {
    const pieces = elements.map((element) => piecesOf(element.textContent, granularity));
    const lacks = unshared(...pieces);
    if (lacks) return elements.forEach((element, n) => showMarked(element, pieces[n], lacks[n]));
  }
}
