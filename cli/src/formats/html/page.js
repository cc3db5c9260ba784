// The page's state, and what changes it.

const byId = (id) => document.getElementById(id);
const number = (value) => Math.round(value).toLocaleString("en-US");
const blocks = (count) => `${number(count)} block${count === 1 ? "" : "s"}`;
const sum = (rows, key) => rows.reduce((total, row) => total + row[key], 0);

// The only way that content gets onto the page: `append` makes text of a string, never markup.
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function size(bytes) {
  if (bytes < 0) return `-${size(-bytes)}`;
  const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
  return power ? `${(bytes / 1024 ** power).toFixed(1)} ${" KMGT"[power]}iB` : `${bytes} B`;
}

const report = JSON.parse(byId("data").textContent);
const isProfile = "sites" in report;
// Each view's name, and the kinds of row that it shows.
const VIEWS = isProfile
  ? { peak: ["At the peak", "peak"], live: ["Live", "live"], allocated: ["Allocated", "allocated"] }
  : { leaked: ["Leaked", "direct", "indirect"], live: ["Live", "live"], all: ["Both", "direct", "indirect", "live"] };
report.rows ??= report.sites
  .flatMap(({ site, stack, figures }) => Object.keys(VIEWS).map((kind) => ({ kind, site, stack, ...figures[kind] })))
  .filter((row) => row.bytes || row.blocks);
for (const frame of report.frames) frame.words = `${frame.text}\n${frame.path}`.toLowerCase();
for (const row of report.rows) {
  row.stack = row.stack.map((id) => report.frames[id]);
  row.notes ??= [];
  row.average = row.bytes / (row.blocks || 1);
  row.words = [row.site, ...row.notes].join("\n").toLowerCase();
}

const FIRST_ROWS = 200;
const state = { rows: [], focus: null, key: "bytes", descending: true, limit: FIRST_ROWS };

function show(view) {
  state.rows = report.rows.filter((row) => VIEWS[view].includes(row.kind, 1));
  byId("flame").className = isProfile ? view : "";
  state.focus = callTree(state.rows);
  state.limit = FIRST_ROWS;
  for (const button of byId("views").children) button.setAttribute("aria-pressed", button.dataset.view === view);
  update({});
}

function update(change) {
  Object.assign(state, change);
  const query = byId("search").value.trim().toLowerCase();
  const matches = (item) => item.words.includes(query);
  const rows = state.rows.filter((row) => matches(row) || row.stack.some(matches));
  byId("matched").textContent =
    `${number(rows.length)} of ${number(state.rows.length)} sites, ${size(sum(rows, "bytes"))}`;
  drawFlame(state.focus, query, (focus) => update({ focus }));
  drawTable(rows, state);
}

function aboutCheck() {
  const occasion = { exit: "at exit", call: "on request", live: "while running" }[report.occasion] ?? "";
  const others = report.processes > 1 ? ` and ${report.processes - 1} more` : "";
  const time = new Date(report.time * 1000).toUTCString();
  return `Process ${report.pid}${others}, checked ${occasion} with stacks=${report.stacks} on ${time}`;
}

function drawHeader() {
  document.title = `hunkgc: ${report.program}`;
  byId("program").textContent = `${report.difference ? "Change in the memory" : "Memory"} of ${report.program}`;
  byId("about").textContent = report.about ?? aboutCheck();
  const total = (kind, title, { bytes, blocks: count }) =>
    byId("totals").append(element("div", kind, title, element("strong", "", size(bytes)), blocks(count)));
  const titles = isProfile
    ? { peak: "Live at the peak", live: report.running ? "Live now" : "Live at the end", allocated: "Allocated in all" }
    : { direct: "Direct leaks", indirect: "Indirect leaks", live: "Live (reachable)" };
  for (const [kind, title] of Object.entries(titles)) {
    const rows = report.rows.filter((row) => row.kind === kind);
    total(kind, title, { bytes: sum(rows, "bytes"), blocks: sum(rows, "blocks") });
  }
  if (report.suppressed?.blocks) total("", "Suppressed", report.suppressed);
}

for (const [view, [name]] of Object.entries(VIEWS)) {
  const button = byId("views").appendChild(element("button", "", name));
  button.dataset.view = view;
  button.onclick = () => show(view);
}
for (const heading of document.querySelectorAll("th")) {
  const key = heading.dataset.key;
  heading.onclick = () =>
    update({ key, descending: key === state.key ? !state.descending : heading.matches(".number") });
}
byId("search").oninput = () => update({ limit: FIRST_ROWS });
byId("more").onclick = () => update({ limit: state.limit * 4 });
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target === byId("search")) return;
  event.preventDefault();
  byId("search").focus();
};

drawHeader();
if (report.timeline?.length) drawChart(report.timeline);
if (isProfile) show(report.difference ? "live" : "peak");
else show(report.rows.some((row) => row.kind !== "live") ? "leaked" : "live");
