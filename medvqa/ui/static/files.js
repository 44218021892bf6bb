
// The files that the user has added. The server never keeps one, so this tab holds on to them, in memory alone: to zoom,
// to try again, and to restore a visit that the server has lost.

const LIST_CHUNK = 20; // entries that carry notes; plain ones go all at once
const MAX_TRIES = 5;
const PROGRESS_MS = 700;
const LACKS_FILE = "This tab no longer holds the file. Add it again, and your work on it comes back.";

const entries = new Map(); // by key: intake.py's Entry, and its `file`
const waiting = []; // keys
let selected = null; // the key of the row in Ask
let reading = false;
let wantsSort = false; // until the user turns to the table: then its rows stay put
let detailed = null;

async function problemWith({ file, case: example }) {
  if (!file) return example == null ? LACKS_FILE : "";
  if (file.size > props.max_file_bytes) return `The photo file is over the limit of ${props.max_file_bytes / 1e6} MB.`;
  return file.slice(0, 1).arrayBuffer().then(() => "", () => "The file can't be opened. It may have been moved or changed.");
}

// Give each entry a row, and return the rows' keys. A system file gets none.
async function list(listed, select = "") {
  const sent = listed.map(({ file, ...entry }) => entry);
  const keys = await call("list_files", sent, select);
  for (const [index, key] of keys.entries()) {
    if (!key) continue;
    entries.set(key, { ...entries.get(key), ...listed[index], key });
    if (!listed[index].problem && !waiting.includes(key)) waiting.push(key);
  }
  return keys.filter(Boolean);
}

const checked = (some) => Promise.all(some.map(async (entry) => ({ ...entry, problem: await problemWith(entry) })));
const complain = (error) => notify("news", error.message, "Dismiss");

async function add(files) {
  await renewal;
  const listed = await checked(files.map(({ file, name }) => ({ key: newKey(), name, file })));
  listed.sort((one, other) => one.name.localeCompare(other.name, "en", { numeric: true }));
  const keys = await list(listed, listed.length === 1 ? listed[0].key : "");
  if (!keys.length) throw new Error("There is no photo in that, only hidden or system files, or none at all.");
  wantsSort = keys.length > 1 && keys.length === entries.size;
  trigger("listed", { count: keys.length });
  readWaiting();
}

async function upload(file) {
  const body = new FormData();
  body.append("files", file, "photo"); // its name stays out of the form
  const response = await plainFetch(`${API}upload`, { method: "POST", body }).catch(() => null);
  const [secret] = response?.ok ? await response.json().catch(() => []) : [];
  return secret === props.busy ? undefined : secret;
}

// Upload an entry's file and call `name` on it. Time without a line to the server doesn't use up the tries.
async function withUpload(name, entry) {
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    const secret = entry.file ? await upload(entry.file) : "";
    const reply = secret === undefined ? undefined : await callQueued(name, entry.key, secret);
    if (reply !== undefined) return reply;
    const problem = await problemWith(entry);
    if (problem) throw new Error(problem);
    await sleep(500 * 2 ** tries);
    await pulse(false, false);
  }
  throw new Error("The server was busy, or the upload was cut short. Press Retry.");
}

async function read(entry) {
  try {
    const { key, digest } = await withUpload("read_file", entry);
    if (key !== entry.key) entries.delete(entry.key); // closed, or another row has this file
    if (key) entries.set(key, Object.assign(entries.get(key) ?? { key, name: entry.name }, { file: entry.file, digest }));
  } catch (error) {
    await list([{ ...entry, problem: error.message.slice(0, 200) }]).catch(complain);
  }
}

async function readWaiting() {
  if (reading) return;
  reading = true;
  for (let shown = 0; waiting.length; ) {
    const [key] = waiting.splice(Math.max(0, waiting.indexOf(selected)), 1); // the one on screen goes first
    if (entries.has(key)) await read(entries.get(key));
    // A long table takes longer to draw, so it is drawn less often.
    if (key === selected || !waiting.length || performance.now() - shown > PROGRESS_MS + 10 * entries.size) {
      shown = performance.now();
      trigger("progress");
    }
  }
  reading = false;
  if (wantsSort && !document.querySelector("#worklist_table:hover")) trigger("settled");
  wantsSort = false;
}

// List everything again in a new visit. Returns a sentence on what came back.
async function restoreFiles() {
  const listed = await checked([...entries.values()]);
  if (!listed.length) return "Add your photos again.";
  for (let start = 0; start < listed.length; start += LIST_CHUNK) {
    await list(listed.slice(start, start + LIST_CHUNK), selected ?? "").catch(complain);
  }
  readWaiting();
  const lacking = listed.filter((entry) => entry.problem).length;
  if (!lacking) return "This tab is sending your photos again, with your questions and corrections.";
  return `This tab has restored the work that it held. Add ${lacking} of the ${listed.length} files again to see it.`;
}

async function retry(some) {
  const held = some.filter((entry) => entry.file || entry.case != null);
  if (!held.length) throw new Error("This tab no longer holds those files, so add them again.");
  await list(await checked(held));
  trigger("progress");
  readWaiting();
}

async function filesIn(entry) {
  const name = entry.fullPath.slice(1);
  if (entry.isFile) return [{ name, file: await new Promise((resolve) => entry.file(resolve, () => resolve(null))) }];
  const reader = entry.createReader();
  const found = [];
  for (;;) {
    const batch = await new Promise((resolve) => reader.readEntries(resolve, () => resolve(null))); // 100 at a time
    if (!batch) return [...found, { name, file: null }];
    if (!batch.length) return found;
    found.push(...(await Promise.all(batch.map(filesIn))).flat());
  }
}

function onChosen(id, handle) {
  element.querySelector(id).addEventListener("change", ({ target }) => {
    const files = [...target.files];
    target.value = ""; // so that the same file can be chosen again
    if (files.length) handle(files).catch(complain);
  });
}
const addChosen = (files) => add(files.map((file) => ({ file, name: file.webkitRelativePath || file.name })));
onChosen("#photo_files", addChosen);
onChosen("#folder_files", addChosen);
onChosen("#mask_file", async ([file]) => {
  const secret = file.size <= props.max_file_bytes && (await upload(file));
  if (!secret) throw new Error("The mask couldn't be sent: it is too large, or the server is busy or out of reach.");
  trigger("mask", { upload: secret });
});

addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
  if (!items.length) return;
  event.preventDefault();
  const dropped = items.map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry?.isDirectory ? filesIn(entry) : [{ name: file.name, file }];
  });
  Promise.all(dropped).then((files) => add(files.flat())).catch(complain);
});
addEventListener("pointerdown", ({ target }) => target.closest?.("#worklist_table, #ask") && (wantsSort = false), true);
// Gradio's own `input` misses a paste or a deletion, and its `change` also fires when another photo's label is shown.
addEventListener("input", ({ target }) => target.closest("#case_label") && trigger("labelled", { text: target.value }));
addEventListener("beforeunload", (event) => reading && waiting.length && event.preventDefault());
document.addEventListener("medvqa-retry", () => {
  const again = (keys) => retry(keys.map((key) => entries.get(key)).filter(Boolean));
  call("lacking").then(again).catch(complain);
});

document.addEventListener("viewer-zoom", async ({ target }) => {
  const entry = entries.get(selected);
  if (!target.closest("#ask_viewer") || !entry || detailed === selected) return;
  detailed = selected;
  if (await problemWith(entry)) return;
  const picture = await withUpload("detail", entry).catch(() => null);
  if (picture && selected === entry.key) target.viewer.showDetail(picture);
});

// What the server's events hand to this tab: see `keeping` and `saving` in browser.py.
watch("value", () => {
  const { file, entry, evicted, keys } = props.value;
  if (file) {
    const href = URL.createObjectURL(new Blob([file.content]));
    Object.assign(document.createElement("a"), { href, download: file.name }).click();
    return setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
  selected = entry?.key ?? null;
  if (detailed !== selected) detailed = null;
  if (entry) entries.set(entry.key, Object.assign(entries.get(entry.key) ?? {}, entry));
  for (const key of keys ? [...entries.keys()] : []) if (!keys.includes(key)) entries.delete(key);
  if (evicted && !waiting.includes(selected)) retry([entries.get(selected)]).catch(() => {});
});
