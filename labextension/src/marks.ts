/**
 * Marks a cell whose run was slowed by neighbours.
 *
 * The mark is an element on the page and nothing more, so it never reaches the notebook's file.
 */

import type { Cell, CodeCell } from '@jupyterlab/cells';
import { NotebookActions } from '@jupyterlab/notebook';
import type { Notebook, NotebookPanel } from '@jupyterlab/notebook';

import type { Point, Reading } from './api';
import type { Context } from './context';
import { HISTORY_S } from './model';

const SHORTEST_RUN_S = 0.5;
/** How long after the fact a sample or a reading can show it. */
const LAG_S = 2.5;
/** How far back a reading looks. */
const READING_S = 6;
/** The page's clock and the server's agree to about this. */
const SKEW_S = 0.5;
const DISTURBED_PART = 0.25;

interface Run {
  start: number;
  end: number;
  /** The `key` of its kernel as a holder, which takes in the programs that the kernel starts. */
  key: string;
}

export function addMarks(context: Context): void {
  const { model, preferences } = context;
  const scheduled = new WeakMap<Cell, number>();
  const lastEnd = new WeakMap<Notebook, number>();
  const unjudged = new Map<Cell, Run>();

  NotebookActions.executionScheduled.connect((_, { cell }) => {
    unmark(cell);
    unjudged.delete(cell);
    scheduled.set(cell, model.clock);
  });

  NotebookActions.executed.connect((_, { cell, notebook }) => {
    if (cell.model.type !== 'code') {
      return;
    }
    // A queued cell starts when the one before it ends.
    const end = model.clock;
    const start = Math.max(scheduled.get(cell) ?? end, lastEnd.get(notebook) ?? 0);
    lastEnd.set(notebook, end);
    if (model.lease?.vram_mib && end - start >= SHORTEST_RUN_S) {
      const kernel = (notebook.parent as NotebookPanel | null)?.sessionContext?.session?.kernel?.id;
      unjudged.set(cell, { start, end, key: `k${kernel?.slice(0, 8)}` });
    }
  });

  model.changed.connect(() => {
    document.body.classList.toggle('fs-mod-noMarks', !preferences.markCells);
    for (const [cell, run] of unjudged) {
      if (cell.isDisposed || model.clock - run.end > HISTORY_S) {
        unjudged.delete(cell);
      } else if ((model.readings.at(-1)?.[0] ?? 0) >= run.end + LAG_S) {
        unjudged.delete(cell);
        const disturbed = usedGpu(run, model.points) ? disturbances(run, model.readings) : [];
        if (disturbed.length) {
          mark(context, cell as CodeCell, disturbed);
        }
      }
    }
  });
}

/** Whether the run's own kernel, or a program that it started, did GPU work during the run. */
function usedGpu({ start, end, key }: Run, points: Point[]): boolean {
  const from = start + Math.min(SKEW_S, (end - start) / 2);
  const during = points.filter(([at]) => at > from && at <= end);
  const after = points.find(([at]) => at > end);
  const workedAt = (point?: Point) => point?.[5][key] ?? -Infinity;
  // A point has only the latest work, which may be the next cell's. A short run has no other.
  const latest = during.length ? end : Infinity;
  return [...during, after].some(point => workedAt(point) > from && workedAt(point) <= latest);
}

/** The readings that tell against a run: none, unless enough of them do. */
function disturbances({ start, end }: Run, readings: Reading[]): Reading[] {
  // The readings that say least about the cells before and after it.
  const last = readings.find(([at]) => at >= end)?.[0] ?? end;
  const spans = [
    [start + READING_S, end],
    [start + LAG_S, end],
    [last, last]
  ];
  const known =
    spans
      .map(([from, to]) =>
        readings.filter(([at, level]) => level !== 'unknown' && at >= from && at <= to)
      )
      .find(found => found.length) ?? [];
  const disturbed = known.filter(([, level]) => level !== 'steady');
  return disturbed.length >= DISTURBED_PART * known.length ? disturbed : [];
}

function mark({ trans }: Context, cell: CodeCell, disturbed: Reading[]): void {
  const node = document.createElement('div');
  node.className = 'fs-Mark';
  node.setAttribute('role', 'note');
  node.textContent = disturbed.every(([, , , cause]) => cause === 'throttled')
    ? trans.__('Slowed by a throttled card')
    : trans.__('Slowed by neighbours');
  node.title = trans.__("This run did not have its usual speed. Don't compare its timing.");
  cell.node.append(node);
  const { stateChanged } = cell.model;
  const clear = () => {
    if (cell.isDisposed || cell.model.executionCount === null) {
      node.remove();
      stateChanged.disconnect(clear);
    }
  };
  stateChanged.connect(clear);
}

function unmark(cell: Cell): void {
  cell.node.querySelector(':scope > .fs-Mark')?.remove();
}
