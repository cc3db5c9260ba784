// The table of sites.

function drawTable(rows, { key, descending, limit }) {
  const compare = (a, b) => (typeof a[key] === "string" ? a[key].localeCompare(b[key]) : a[key] - b[key]);
  const sorted = [...rows].sort((a, b) => (descending ? compare(b, a) : compare(a, b)));
  byId("rows").replaceChildren(...sorted.slice(0, limit).map(tableRow));
  byId("more").hidden = rows.length <= limit;
  byId("more").textContent = `Show more (${number(rows.length - limit)} left)`;
  for (const heading of document.querySelectorAll("th")) {
    heading.setAttribute("aria-sort", heading.dataset.key !== key ? "none" : descending ? "descending" : "ascending");
  }
}

function tableRow(row) {
  const callers = row.stack.slice(row.stack.findIndex((frame) => row.site.startsWith(frame.text)) + 1);
  const context = callers.slice(0, 2).map((frame) => ` \u2190 ${frame.name}`).join("");
  const lines = [...row.stack.map((frame, depth) => `#${depth} ${frame.text}`), ...row.notes];
  const details = element("details", "", element("summary", "", row.site, element("span", "caller", context)));
  details.append(element("pre", "", lines.join("\n") || "No stack was recorded."));
  const amounts = [row.bytes, row.blocks, row.average].map((value) => element("td", "number", number(value)));
  const kind = element("td", "", element("span", `kind ${row.kind}`, row.kind));
  return element("tr", "", kind, ...amounts, element("td", "", details));
}
