// The tab's visit, and the line to the server. It runs with files.js as the script of one gr.HTML (see browser.py).
// The visit's random token is all that is stored in the browser.

const TOKEN_KEY = "medvqa-visit";
const API = new URL("gradio_api/", document.baseURI).href;
const RETRY_MS = [200, 500, 1000, 2000];
const plainFetch = (window.medvqaFetch ??= window.fetch.bind(window));
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const newKey = () => Array.from(crypto.getRandomValues(new Uint32Array(2)), (part) => part.toString(36)).join("");
const asJson = (body) => ({ method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

let token = stored((storage) => storage.getItem(TOKEN_KEY)) ?? "";
let active = false; // whether the user has done anything since the last pulse
let hasActed = false;
let hadWork = true; // at the last pulse; one who had none needs no warning
let ended = false; // whether the visit has gone, and waits for the user to come back
let renewal = null;
let lastEvent = Promise.resolve();

// A browser may forbid storage inside a frame. Then only a reload loses the visit.
function stored(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

// One notice shows at a time: the first of these that is set.
const notices = { offline: null, idle: null, refusal: null, news: null };
function notify(kind, text, button = "") {
  notices[kind] = text ? { kind, text, button } : null;
  const notice = Object.values(notices).find(Boolean);
  const box = element.querySelector("#notice");
  box.hidden = !notice;
  [box.firstChild.textContent, box.lastChild.textContent] = [notice?.text, notice?.button];
  box.lastChild.onclick = () => notify(notice.kind, "");
}

// Try until the server answers. A proxy answers 502 or 504 for a server that it can't reach.
async function persist(attempt) {
  for (let tries = 0; ; tries++) {
    const response = await attempt().catch(() => null);
    if (response?.status === 401) location.reload(); // to sign in again, after a restart
    if (response && ![502, 504].includes(response.status)) {
      notify("offline", "");
      return response;
    }
    if (tries > 0) notify("offline", "The server can't be reached. Trying again…");
    await sleep(RETRY_MS[tries] ?? RETRY_MS.at(-1));
  }
}

// Read whole, so that a reply that is cut off counts as a failure too.
async function fetchWhole(url, options) {
  const response = await plainFetch(url, options);
  return new Response(await response.blob(), response);
}

// Send a request of this visit. If the visit has gone, a new one is restored first.
async function send(url, options, headers = {}) {
  for (;;) {
    const sent = token;
    const all = new Headers(options.headers);
    for (const [name, value] of Object.entries({ ...headers, "X-Visit": sent })) all.set(name, value);
    const response = await persist(() => fetchWhole(url, { ...options, headers: all }));
    if (response.status !== 410) return response;
    if (token === sent) await renew();
  }
}

// Call a function of browser.py or intake.py. A refusal is thrown with its sentence.
async function call(name, ...data) {
  const response = await send(`${API}run/${name}`, asJson({ data, session_hash: "calls" }));
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error ?? "The server failed on that request.");
  return reply.data[0];
}

// The same through Gradio's queue. It resolves to undefined if the queue was full or the line broke.
async function callQueued(name, ...data) {
  const joined = await send(`${API}call/${name}`, asJson({ data }));
  if (!joined.ok) return undefined;
  const { event_id: id } = await joined.json();
  const events = await plainFetch(`${API}call/${name}/${id}`).then((response) => response.text()).catch(() => "");
  const [, outcome, text] = events.match(/^event: (complete|error)\ndata: (.*)$/m) ?? [];
  if (outcome === "error" && JSON.parse(text)?.error) throw new Error(JSON.parse(text).error);
  return outcome === "complete" ? JSON.parse(text)[0] : undefined;
}

async function pulse(loaded, isActive) {
  if (isActive) active = false;
  const body = asJson({ data: [token, loaded, isActive], session_hash: "calls" });
  const [reply] = (await (await persist(() => fetchWhole(`${API}run/pulse`, body))).json()).data;
  if (reply.about) document.querySelector("#about")?.replaceChildren(reply.about);
  if (reply.token) {
    if (!reply.gone) hadWork = reply.has_work;
    const left = Math.max(1, Math.round(reply.seconds_left / 60));
    const when = reply.seconds_left < 60 ? "in under a minute" : `in ${left} minute${left > 1 ? "s" : ""}`;
    const warning = `The page is idle, and the server will delete your photos and work ${when}.`;
    notify("idle", reply.has_work && reply.seconds_left < props.warning_seconds && warning, "Keep working");
  }
  return reply;
}

// Make sure of a visit, and put back what this tab still holds of a lost one.
function renew(loaded = false) {
  renewal ??= (async () => {
    const reply = await pulse(loaded, true);
    token = reply.token;
    ended = false;
    stored((storage) => storage.setItem(TOKEN_KEY, token));
    if (reply.gone && (hadWork || entries.size)) notify("news", `${reply.gone} ${await restoreFiles()}`, "Dismiss");
    if (reply.gone || loaded) trigger("opened");
  })().finally(() => (renewal = null));
  return renewal;
}

async function keepWatch() {
  for (let reply = {}; ; ) {
    await sleep(1000 * (reply.about || ended ? props.pulse_seconds : 1)); // often, until the model has loaded
    if (ended || renewal) continue;
    const asked = token;
    if (active) await renew().catch(() => {});
    reply = await pulse(false, false).catch(() => reply);
    if (reply.gone && asked === token) {
      ended = true; // to restore it unasked would undo the deletion
      if (hadWork || entries.size) notify("idle", `${reply.gone} This tab can restore what it still holds.`, "Restore");
    }
  }
}

// Until the user acts, the server knows better: a reloaded page starts on its first tab, and is sent to the last one.
function shownTab() {
  const tab = hasActed && document.querySelector("#tabs [role=tab][aria-selected=true]")?.dataset.tabId;
  return tab ? { "X-Tab": tab } : {};
}

// Gradio shows no message for an event that fails outside its queue. One that was refused has changed nothing.
async function showRefusal(response) {
  if (response.ok) return response;
  const { error, title } = await response.clone().json().catch(() => ({}));
  notify("refusal", error ?? "The server is busy, or failed on that request. Try it again.", "Dismiss");
  return title === props.refusal_title ? Response.json({ data: [] }) : response;
}

// Gradio's events get the token, go one at a time and in order, and are tried again over a cut.
window.fetch = (url, options = {}) => {
  if (!/\/gradio_api\/(run\/|queue\/join)/.test(String(url))) return plainFetch(url, options);
  const reply = lastEvent.then(() => renewal).then(() => send(url, options, { "X-Request": newKey(), ...shownTab() }));
  lastEvent = reply.catch(() => {});
  return reply.then(showRefusal);
};

for (const name of ["pointerdown", "click", "keydown", "wheel"]) {
  addEventListener(name, ({ target }) => {
    if (notices.refusal && name !== "wheel" && !target.closest?.("#notice")) notify("refusal", "");
    active = hasActed = true;
    if (notices.idle) renew();
  }, { capture: true, passive: true });
}
// The second click of a double click would ask twice, or land on whatever has taken the button's place.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button") && !event.target.closest(".repeats")) event.stopPropagation();
}, true);
addEventListener("pagehide", () => plainFetch(`${API}run/leave`, { ...asJson({ data: [token], session_hash: "calls" }), keepalive: true }));
addEventListener("pageshow", (event) => event.persisted && renew());
document.body.classList.toggle("framed", window.parent !== window);
renew(true).then(keepWatch);
