// Keeps the prices in step with the sliders, and the page in step with the service.
// fracspawner/units.js comes before this in the same script.
const root = document.getElementById("frac-spawn");
const form = root.closest("form");
const title = document.title;
const changed = new Map();
let shown = root.innerHTML;
let lastInput = 0;
let submitted = false;
let notification = null;

const percent = (share) => `${formatNumber(share, 1)}%`;
const cores = (count) => `${count} core${count === 1 ? "" : "s"}`;
const writers = { vram: formatSize, ram: formatSize, compute: percent, cpu: cores };

function show(card, what, text) {
  const element = card.querySelector(`[data-shows="${what}"]`);
  if (element) element.textContent = text;
}

function updateCard(card) {
  const offer = JSON.parse(card.dataset.offer);
  const amounts = {};
  for (const slider of card.querySelectorAll("[type=range]")) {
    const { option } = slider.dataset;
    const value = (amounts[option] = slider.valueAsNumber);
    slider.previousElementSibling.textContent = slider.ariaValueText = writers[option](value);
  }
  let computeShare = amounts.compute;
  if (amounts.vram && offer.card_mib) {
    const share = Math.min(100, (100 * amounts.vram) / offer.card_mib);
    card.querySelector(".frac-share i").style.width = percent(share);
    show(card, "share", percent(share));
    if (card.querySelector("[data-shows=share]")) computeShare = share;
  }
  if (offer.overcommit && computeShare) {
    show(card, "guaranteed", percent(guaranteedShare(computeShare, offer.overcommit)));
  }
  const priority = Boolean(card.querySelector("[name$='/priority']:checked"));
  const { price, lastsS } = previewPrice(offer, amounts, priority);
  show(card, "bound", priority && !offer.burst ? "At most " : "");
  show(card, "price", formatCredits(price));
  show(card, "lasts", formatDuration(lastsS));
}

function startLabel() {
  if (root.querySelector("#frac-seat")) return "Take your seat";
  if (root.querySelector("#frac-held :checked")) return "Start on your slice";
  const card = root.querySelector("[name=frac-choice]:checked")?.closest(".frac-card");
  if (!card) return "Start";
  if ("waits" in card.dataset) {
    const meanwhile = card.querySelector("[name$='/meanwhile']:checked");
    return meanwhile ? `Join the line and start ${meanwhile.dataset.name}` : "Join the line";
  }
  const name = card.querySelector(".frac-title span").textContent;
  const price = card.querySelector("[data-shows=price]")?.textContent;
  const { team } = card.closest(".frac-course").dataset;
  const payer = team ? ` · paid by ${team}` : "";
  if (price && JSON.parse(card.dataset.offer).on_demand) {
    return `Start · ${name} · free until you use the GPU${payer}`;
  }
  return `Start · ${name} · ${price ? `${price} credits an hour` : "free"}${payer}`;
}

// What became of the wait, if the page shows that.
function outcome() {
  const note = root.querySelector("#frac-held, #frac-missed");
  if (!note) return null;
  const heading = note.id === "frac-held" ? "Your turn" : "Turn missed";
  return { heading, text: note.querySelector("[role=status]").innerText };
}

const permission = () => window.Notification?.permission;

function notify(heading, text) {
  if (permission() !== "granted" || (!document.hidden && document.hasFocus())) return;
  try {
    notification = new Notification(heading, { body: text });
    notification.onclick = () => window.focus();
  } catch (error) {
    console.warn(error); // Phones let only a service worker notify. The title still tells.
  }
}

function update() {
  root.querySelectorAll(".frac-card").forEach(updateCard);
  const start = form.querySelector(".feedback-container [type=submit]");
  if (start) start.textContent = startLabel();
  const position = root.querySelector("#frac-line")?.dataset.position;
  const news = outcome()?.heading ?? (position && `Number ${position}`);
  root.querySelector("#frac-notify")?.toggleAttribute("hidden", permission() !== "default");
  // The hub tells a spawner of the last page that was opened, which may be another tab's.
  for (const leave of root.querySelectorAll("[name=frac-leave]")) leave.value = pageUrl.search.slice(1);
  document.title = news ? `${news} · ${title}` : title;
  for (const time of root.querySelectorAll("time")) time.textContent = formatMoment(time.dateTime);
}

function remember(input) {
  changed.set(input.name, input.type === "checkbox" ? input.checked : input.value);
  lastInput = Date.now();
}

function choose(card) {
  const radio = card.querySelector("[name=frac-choice]");
  radio.checked = true;
  remember(radio);
}

function restore() {
  for (const input of root.querySelectorAll("input:not([type=hidden]):enabled")) {
    if (!changed.has(input.name)) continue;
    const value = changed.get(input.name);
    if (input.type === "checkbox") input.checked = value;
    else if (input.type !== "radio") input.value = value;
    else if (input.value === value) input.checked = true;
  }
}

function replaceWith(fresh) {
  if (fresh.querySelector("#frac-held") && !root.querySelector("#frac-held")) {
    changed.delete("frac-choice");
  }
  const focused = root.contains(document.activeElement) ? document.activeElement.name : null;
  const before = outcome();
  root.innerHTML = shown = fresh.innerHTML;
  root.dataset.refreshS = fresh.dataset.refreshS;
  restore();
  update();
  const now = outcome();
  if (now?.heading !== before?.heading) {
    notification?.close();
    if (now) notify(now.heading, now.text);
  }
  const named = [...root.querySelectorAll("[name]")].filter((each) => each.name === focused);
  (named.find((each) => each.checked) ?? named[0])?.focus({ preventScroll: true });
}

// Any other part of a query would be taken as options, and start a server.
const pageUrl = new URL(location.pathname, location.origin);
for (const [key, value] of new URLSearchParams(location.search)) {
  if (key === "next" || key === "display_name") pageUrl.searchParams.set(key, value);
}

async function refresh() {
  const headers = { "X-XSRFToken": window.jhdata?.xsrf_token ?? "" };
  const response = await fetch(pageUrl, { headers, redirect: "manual", cache: "no-store" });
  if (submitted) return;
  // The server was started from elsewhere, as for a lab or from the line.
  if (response.type === "opaqueredirect") {
    if (root.querySelector("[data-starts]")) notify("Your turn", "Your server is starting.");
    return location.assign(pageUrl);
  }
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.getElementById("frac-spawn");
  if (fresh && fresh.innerHTML !== shown && Date.now() - lastInput > 1500) replaceWith(fresh);
}

async function keepFresh() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, 1000 * root.dataset.refreshS));
    // Asking is also what tells the service that the user is there to take their turn.
    const wanted = !document.hidden || root.querySelector("#frac-line, #frac-held");
    // A failure is the hub restarting, as a rule, and the next round will do.
    if (wanted && !submitted) await refresh().catch(console.warn);
  }
}

root.addEventListener("input", ({ target }) => {
  remember(target);
  const card = target.closest(".frac-card");
  if (card) choose(card);
  update();
});

root.addEventListener("click", ({ target }) => {
  if (target.id === "frac-notify") Notification.requestPermission().then(update);
  const { suggest, vram } = target.dataset;
  if (!suggest) return;
  const card = root.querySelector(`[value="${CSS.escape(suggest)}"]`).closest(".frac-card");
  const slider = card.querySelector("[data-option=vram]");
  if (slider) {
    slider.value = vram;
    remember(slider);
  }
  choose(card);
  update();
});

form.addEventListener("submit", () => (submitted = true));
window.addEventListener("pageshow", () => {
  submitted = false;
  update();
});
// So that a reload does not send the form again.
history.replaceState(null, "", pageUrl);
update();
keepFresh();
