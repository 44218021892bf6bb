// Wiring the controls to the server's actions. What an answer says, and how it is drawn, is decided in Python.

import { Panel } from "./panel.js";
import { refusalOf } from "./server.js";

const BRUSH_SHARE = 0.4; // of the size control, which is a circle's radius
const byId = (id) => document.getElementById(id);
const panels = Object.fromEntries(["ask", "many", "quiz", "sandbox"].map((name) => [name, new Panel(name)]));
const { ask, many, quiz, sandbox } = panels;

let source = null; // sent again for the full resolution, since the server keeps no original
let tool = "circle";
let circleCentre = null;
let painted = false;
let manyFiles = [];

function showTab(name) {
  for (const tab of document.querySelectorAll("[data-tab]")) {
    tab.ariaSelected = tab.dataset.tab === name;
    byId(tab.dataset.tab).hidden = tab.dataset.tab !== name;
  }
  if (name === "quiz" && quiz.viewer.empty) nextCase();
  if (name === "sandbox" && sandbox.viewer.empty) sandbox.send("sandbox", { text: "clear" });
}

async function openPhoto({ file, index }) {
  showTab("ask");
  ask.clear("Reading the photo…");
  source = { file, index };
  byId("case_label").value = "";
  if (byId("more_examples")) byId("more_examples").value = index ?? "";
  regionChanged("whole");
  chooseTool("circle");
  enableControls(true);
  if ((await ask.send(file ? "open" : "example", { index }, file)) === false) {
    ask.viewer.clear("No photo is open.");
    enableControls(false);
  }
}

function enableControls(on) {
  for (const group of document.querySelectorAll(".needs-photo")) group.disabled = !on;
}

function regionChanged(name, centre = null, byBrush = false) {
  byId("region_name").value = name;
  circleCentre = centre;
  painted = byBrush;
}

function chooseTool(name) {
  tool = name;
  for (const button of document.querySelectorAll("[data-tool]")) button.ariaPressed = button.dataset.tool === name;
  ask.viewer.painting = name === "brush";
  ask.viewer.pointerRadius = { circle: +byId("size").value, brush: BRUSH_SHARE * byId("size").value }[name] ?? 6;
}

function placeCircle(centre) {
  regionChanged("", centre);
  ask.send("circle", { points: [centre], radius: +byId("size").value });
}

function nextCase() {
  quiz.clear("Fetching a case…");
  quiz.send("quiz-next").then(() => quiz.viewer.svg.focus({ preventScroll: true }));
}

async function gradeMany(files) {
  const progress = byId("many_progress");
  const report = (done) => {
    Object.assign(progress.firstElementChild, { max: files.length, value: done });
    progress.lastElementChild.textContent = `${done} of ${files.length} read`;
  };
  manyFiles = files;
  many.clear();
  progress.hidden = false;
  report(0);
  for (const [index, file] of files.entries()) {
    const refusal = refusalOf(file) || (await file.slice(0, 1).arrayBuffer().then(() => "", () => "This can't be read as a file."));
    if (manyFiles !== files) return;
    if (!(await many.send("grade", { index, text: file.name, refusal }, refusal ? null : file))) return;
    report(index + 1);
    if (index % 5 === 0 || index === files.length - 1) await many.send("table");
  }
}

ask.viewer.onPick = (points) => {
  if (tool === "circle") return placeCircle(points[0]);
  if (tool !== "brush") return ask.send("correct", { text: tool, points });
  ask.send("brush", { points, radius: ask.viewer.pointerRadius, fresh: !painted });
  regionChanged("", null, true);
};
ask.viewer.onZoom = () => {
  if (source) ask.send("detail", { index: source.index }, source.file);
  source = null;
};
quiz.viewer.onPick = (points) => quiz.send("quiz-mark", { points });
sandbox.viewer.onPick = (points) => sandbox.send("sandbox", { text: "add", points });

document.addEventListener("click", (event) => {
  const data = event.target.closest("button")?.dataset ?? {};
  if (data.tab) showTab(data.tab);
  else if (data.tool) chooseTool(data.tool);
  else if (data.example) openPhoto({ index: +data.example });
  else if (data.row) openPhoto({ file: manyFiles[data.row] });
  else if (data.report) ask.send(data.report, { text: byId("case_label").value });
  else if (data.zoomTo) ask.viewer.zoomTo(data.zoomTo.split(",").map(Number));
  else if (data.do === "quiz-next") nextCase();
  else if (data.do) panels[event.target.closest("section").id].send(data.do, { text: data.text, index: data.index });
});

function onFiles(id, handle) {
  byId(id).addEventListener("change", ({ target }) => {
    const files = [...target.files];
    target.value = ""; // so that the same file can be chosen again
    if (files.length) handle(files);
  });
}
onFiles("photo_file", ([file]) => openPhoto({ file }));
onFiles("mask_file", async ([file]) => (await ask.send("mask", {}, file)) && regionChanged(""));
onFiles("many_files", gradeMany);

document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  const files = [...event.dataTransfer.files];
  if (!files.length || event.target.id === "mask_file") return;
  event.preventDefault();
  if (files.length === 1 && byId("many").hidden) return openPhoto({ file: files[0] });
  showTab("many");
  gradeMany(files);
});

byId("question_form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const text = byId("question").value;
  if ((await ask.send("ask", { text })) && byId("question").value === text) byId("question").value = "";
  byId("ask_history").scrollTop = 0;
});
byId("region_name").addEventListener("change", ({ target }) => {
  regionChanged(target.value);
  ask.send("region", { text: target.value });
});
byId("size").addEventListener("change", () => {
  chooseTool(tool);
  if (circleCentre && tool === "circle") placeCircle(circleCentre);
});
byId("more_examples")?.addEventListener("change", ({ target }) => target.value && openPhoto({ index: +target.value }));
