// Runs in the page of a program behind jupyter-server-proxy, such as code-server or RStudio.
// It reports a person's input to the server, and shows the notice of a stop.
(() => {
  const POLL_MS = 5000;
  const TIMEOUT_MS = 20000;
  const STATUS_URL = new URL('../../api/fracspawner/status', document.currentScript.src);
  const banner = document.createElement('div');
  banner.id = 'fracspawner-notice';
  banner.setAttribute('role', 'alert');
  banner.style.cssText = `position: fixed; top: 0; left: 20%; right: 20%; z-index: 2147483647;
    padding: 8px 16px; background: #ffd54f; color: #000; font: 14px/1.4 sans-serif;
    text-align: center; pointer-events: none`;
  let unreportedInputAt = null;
  let inputPutsStopOff = false;
  let asking = false;

  function describe(view) {
    const { stop, now } = view.lease;
    const leftS = (Date.parse(stop.at) - Date.parse(now)) / 1000 - view.lease_age_s;
    const left = leftS > 60 ? `${Math.round(leftS / 60)} min` : 'less than a minute';
    const advice = inputPutsStopOff ? 'Type or click to keep it running.' : 'Save your work.';
    return `Your server stops in ${left}. ${stop.message} ${advice}`;
  }

  function show(view) {
    const stop = view.lease?.stop;
    inputPutsStopOff = Boolean(stop?.warn && stop.can_keep_running);
    // Around a frame is Lab or another such page, which shows the notice itself.
    if (!stop?.warn || window !== window.top) {
      banner.remove();
    } else if (!banner.isConnected || banner.textContent !== describe(view)) {
      banner.textContent = describe(view);
      document.body.append(banner);
    }
  }

  async function ask() {
    if (asking) {
      return;
    }
    asking = true;
    const inputAt = unreportedInputAt;
    try {
      const token = document.cookie.match(/(?:^|; )_xsrf=([^;]*)/)?.[1] ?? '';
      const options = {
        headers: { 'X-XSRFToken': token },
        signal: AbortSignal.timeout(TIMEOUT_MS)
      };
      if (inputAt !== null) {
        const body = JSON.stringify({ input_age_s: Math.max(0, Date.now() - inputAt) / 1000 });
        Object.assign(options, { method: 'POST', body, keepalive: true });
      }
      const response = await fetch(STATUS_URL, options);
      if (response.ok) {
        unreportedInputAt = unreportedInputAt === inputAt ? null : unreportedInputAt;
        show(await response.json());
      }
    } catch {
      // The server is unreachable. The input is reported at the next poll.
    } finally {
      asking = false;
    }
  }

  function noteInput(event) {
    if (event.isTrusted) {
      unreportedInputAt = Date.now();
      if (inputPutsStopOff) {
        inputPutsStopOff = false;
        void ask();
      }
    }
  }

  function poll() {
    if (unreportedInputAt !== null || (!document.hidden && window === window.top)) {
      void ask();
    }
  }

  for (const type of ['keydown', 'pointerdown', 'wheel', 'input']) {
    window.addEventListener(type, noteInput, { capture: true, passive: true });
  }
  document.addEventListener('visibilitychange', poll);
  setInterval(poll, POLL_MS);
  poll();
})();
