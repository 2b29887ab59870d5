/**
 * Reaches someone who is looking elsewhere, by the tab's title and a browser notification.
 *
 * Each piece of news is told once. It is taken back when they return, or it stops being true.
 */

import type { Context } from './context';

/** Someone who has waited this long for the GPU may have turned to something else. */
export const LONG_WAIT_S = 5;

interface News {
  /** Short enough for a tab. */
  title: string;
  body: string;
}

/** False where the user has answered, or the browser has no notifications for this page. */
export function canAskToNotify(): boolean {
  return 'Notification' in window && Notification.permission === 'default';
}

/** Browsers ask only in answer to a click or a key. */
export function askToNotify(): Promise<unknown> {
  return canAskToNotify() ? Notification.requestPermission() : Promise.resolve();
}

export function addAttention(context: Context): void {
  const { model } = context;
  const title = new TitlePrefix();
  const endOfWait = watchWaits(context);
  let told = new Map<string, Notification | null>();
  const unseen = new Set<string>();

  function update(): void {
    const news = standingNews(context, endOfWait());
    const looking = !document.hidden && document.hasFocus();
    for (const [key, notification] of told) {
      if (looking || !news.has(key)) {
        notification?.close();
        unseen.delete(key);
      }
    }
    for (const [key, item] of news) {
      if (!told.has(key)) {
        told.set(key, looking ? null : notify(`${model.server.baseUrl} ${key}`, item));
        if (!looking) {
          unseen.add(key);
        }
      }
    }
    told = new Map([...told].filter(([key]) => news.has(key)));
    title.set(news.get([...unseen].at(-1) ?? '')?.title ?? null);
  }

  model.changed.connect(update);
  document.addEventListener('visibilitychange', update);
  window.addEventListener('focus', update);
}

/** By a key that is the same in every tab, so that the browser shows one notification for all. */
function standingNews(context: Context, endOfWait: News | null): Map<string, News> {
  const { model, trans, words } = context;
  const news = new Map<string, News>();
  const { line, missed_turn: missed } = model.lease ?? {};
  const release = model.onDemand?.release;
  if (line?.position === 0) {
    const body = trans.__('%1 is ready for you.', line.profile_name);
    news.set(`turn ${line.lease_id}`, { title: trans.__('Your turn'), body });
  }
  if (missed && !line) {
    const title = trans.__('You missed your turn');
    news.set(`missed ${missed.at}`, { title, body: words.missedTurn(missed) });
  }
  if (endOfWait) {
    news.set('wait', endOfWait);
  }
  if (release?.warn && !release.parks) {
    const title = trans.__('Your GPU work will be ended');
    news.set('release', { title, body: release.message });
  }
  return news;
}

/** The function that it gives says how the last wait for the GPU ended, if that was a long one. */
function watchWaits({ model, trans }: Context): () => News | null {
  let since: number | null = null;
  let end: News | null = null;
  return () => {
    const { state, message } = model.onDemand ?? {};
    if (state === 'waiting') {
      since ??= model.clock;
      end = null;
    } else if (since !== null) {
      if (model.clock - since >= LONG_WAIT_S) {
        end =
          state === 'attached'
            ? { title: trans.__('Your turn'), body: trans.__('Your code has the GPU now.') }
            : { title: trans.__('Your wait for the GPU is over'), body: message ?? '' };
      }
      since = null;
    }
    return end;
  };
}

function notify(tag: string, { title, body }: News): Notification | null {
  if (!('Notification' in window) || Notification.permission !== 'granted') {
    return null;
  }
  try {
    const notification = new Notification(title, { body, tag });
    notification.onclick = () => window.focus();
    return notification;
  } catch {
    // Chrome on Android lets only a service worker make one. The title still tells.
    return null;
  }
}

/** Keeps words in front of the tab's title, which Lab rewrites whenever it likes. */
class TitlePrefix {
  private _prefix = '';
  private _observer = new MutationObserver(() => this._apply());

  set(words: string | null): void {
    const prefix = words ? `● ${words} · ` : '';
    if (prefix === this._prefix) {
      return;
    }
    this._observer.disconnect();
    if (this._prefix && document.title.startsWith(this._prefix)) {
      document.title = document.title.slice(this._prefix.length);
    }
    this._prefix = prefix;
    if (prefix) {
      this._apply();
      this._observer.observe(document.querySelector('title')!, { childList: true });
    }
  }

  private _apply(): void {
    // The browser trims a title, so the prefix's last space is lost in front of an empty one.
    if (!document.title.startsWith(this._prefix.trimEnd())) {
      document.title = this._prefix + document.title;
    }
  }
}
