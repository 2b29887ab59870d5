/** Shortens the status bar's item until the bar has room for it and for all of Lab's own. */

import type { Widget } from '@lumino/widgets';

/** style/status.css says what each step leaves out. */
const STEPS = ['least-needed', 'figures', 'labels', 'gpu'];

export function squeezeToFit(item: Widget): void {
  const { node } = item;
  const resizes = new ResizeObserver(() => requestAnimationFrame(fit));

  function fit(): void {
    const side = node.parentElement;
    const bar = side?.parentElement;
    if (!side || !bar) {
      return;
    }
    // A box that is given too little room cuts its contents off, and does not spill over.
    const sides = Array.from(bar.children);
    const boxes = [bar, ...sides, ...sides.flatMap(each => Array.from(each.children))];
    boxes.forEach(box => resizes.observe(box));
    let count = 0;
    do {
      node.dataset.without = STEPS.slice(0, count).join(' ');
    } while (count++ < STEPS.length && boxes.some(box => box.scrollWidth > box.clientWidth + 1));
  }

  resizes.observe(node);
  new MutationObserver(fit).observe(node, { childList: true, characterData: true, subtree: true });
}
