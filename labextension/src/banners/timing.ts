/** What the banners' countdowns share. */

import { useEffect, useReducer, useState } from 'react';

export const LAST_CALL_S = 60;

export function useTick(): void {
  const [, tick] = useReducer((count: number) => count + 1, 0);
  useEffect(() => {
    const timer = setInterval(tick, 500);
    return () => clearInterval(timer);
  }, []);
}

/** A countdown that is hidden early comes back for its last minute. */
export function useHiding(leftS: number): [hidden: boolean, hide: () => void] {
  const [hiddenAtS, hideAt] = useState<number | null>(null);
  const hidden = hiddenAtS !== null && (leftS > LAST_CALL_S || hiddenAtS <= LAST_CALL_S);
  return [hidden, () => hideAt(leftS)];
}
