// Talking to the server. The visit's secret lives only in this page's memory, so nothing is stored in the browser.

const secret = Array.from(crypto.getRandomValues(new Uint8Array(20)), (byte) => byte.toString(16).padStart(2, "0"));
const visit = { "X-Visit": secret.join("") };
const maxBytes = Number(document.body.dataset.maxFileBytes);

export function refusalOf(file) {
  return file.size > maxBytes ? `The file is over the limit of ${maxBytes / 1e6} MB.` : "";
}

export async function call(action, given = {}, file = null) {
  if (file && refusalOf(file)) throw new Error(refusalOf(file));
  const text = JSON.stringify(given);
  const headers = file ? { ...visit, "X-Arguments": encodeURIComponent(text) } : visit;
  // Built from the origin, since fetch refuses an address that holds a password.
  const address = `${location.origin}${location.pathname}page/do/${action}`;
  const response = await fetch(address, { method: "POST", headers, body: file ?? text }).catch(() => {
    throw new Error(file ? "The file can't be read, or the server can't be reached." : "The server can't be reached.");
  });
  const reply = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(reply.error ?? "The server failed on that request.");
  return reply;
}

addEventListener("pagehide", () => {
  fetch(`${location.origin}${location.pathname}page/leave`, { method: "POST", headers: visit, keepalive: true });
});
addEventListener("pageshow", (event) => event.persisted && location.reload());
