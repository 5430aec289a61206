// What a printout of the page would lack, with every fold left as it was loaded.
(() => {
  const faults = [];
  for (const part of document.querySelectorAll("table, pre, li")) {
    const name = part.textContent.trim().slice(0, 40);
    if (!part.checkVisibility()) faults.push(`"${name}" is left out`);
    if (part.getBoundingClientRect().right > document.documentElement.clientWidth + 1) {
      faults.push(`"${name}" runs off the paper`);
    }
  }
  return faults;
})();
