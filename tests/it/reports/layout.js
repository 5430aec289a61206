// What is wrong with the layout of the page in a browser, with every fold open.
(() => {
  document.querySelectorAll("details").forEach((fold) => (fold.open = true));
  const faults = [];
  const root = document.documentElement;
  if (root.scrollWidth > root.clientWidth) faults.push("the page scrolls sideways");
  for (const cell of document.querySelectorAll("td, th, pre, dd")) {
    const contents = document.createRange();
    contents.selectNodeContents(cell);
    const text = contents.getBoundingClientRect();
    if (text.width === 0) continue;
    // The text must fit its own cell, the screen, and every box around it that hides what sticks out.
    let edge = Math.min(cell.getBoundingClientRect().right, root.clientWidth);
    for (let outer = cell.parentElement; outer; outer = outer.parentElement) {
      if (getComputedStyle(outer).overflowX !== "visible") edge = Math.min(edge, outer.getBoundingClientRect().right);
    }
    // A space at which a line of code wraps may hang over its edge.
    if (text.right > edge + (cell.tagName === "PRE" ? 10 : 1)) faults.push(`the cell "${cell.textContent}" is hidden in part`);
  }
  for (const chart of document.querySelectorAll("svg")) {
    const frame = chart.getBoundingClientRect();
    if (frame.width === 0) continue;
    const labels = [...chart.querySelectorAll("text")].map((label) => ({
      text: label.textContent.trim(),
      box: label.getBoundingClientRect(),
    }));
    const shared = (a, b, from, to) => Math.min(a[to], b[to]) - Math.max(a[from], b[from]);
    labels.forEach(({ text, box }, index) => {
      const isInside =
        shared(box, frame, "left", "right") > box.width - 1 &&
        shared(box, frame, "top", "bottom") > box.height - 2;
      if (!isInside) faults.push(`"${text}" is cut off`);
      for (const other of labels.slice(0, index)) {
        if (shared(box, other.box, "left", "right") > 0 && shared(box, other.box, "top", "bottom") > 3) {
          faults.push(`"${text}" overlaps "${other.text}"`);
        }
      }
    });
  }
  return faults;
})();
